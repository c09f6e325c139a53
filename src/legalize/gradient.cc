#include "legalize/gradient.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>
#include <vector>

#include "base/attribute_names.h"
#include "legalize/gradient_rules.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

bool IsOpen(const Node& node) {
  return node.form().has_callees && node.op() == "SymbolicGradient" &&
         node.find_attr(kGradientAttr) == nullptr;
}

bool IsDifferentiable(DType type) { return IsFloat(type) || IsComplex(type); }

// Reverse mode: each node, last first, turns the weights of its outputs into those of its inputs.
const Function& Differentiate(Graph& graph, const Function& forward) {
  Function& backward = graph.CopyFunction(forward, Format("{}_gradient", forward.name));
  Graph& body = backward.body;
  const std::vector<NodeId> order = TopologicalOrder(body);
  for (const NodeId node : order) VerifyNode(body, node);
  PortTable<Port> weights(body);
  const auto add = [&](Port to, Flow weight) {
    if (!weight || !IsDifferentiable(body.type(to))) return;
    weights[to] = (weights[to] ? Flow(body, weights[to]) + weight : weight).port();
  };
  const auto weight_of = [&](Port port) {
    return weights[port] ? Flow(body, weights[port]) : Flow(body, port).Apply("ZerosLike");
  };

  for (size_t i = 0; i < forward.results.size(); ++i) {
    add(backward.result(i), {body, backward.AddArgument("weight", forward.result_type(i))});
    body.RemoveNode(backward.results[i].node);
  }
  backward.results.clear();
  for (const NodeId node : std::views::reverse(order)) {
    if (body[node].removed() || body[node].num_inputs() == 0 ||
        std::ranges::none_of(weights[node],
                             [](Port weight) { return static_cast<bool>(weight); })) {
      continue;
    }
    std::vector<Flow> given;
    for (int i = 0; i < body[node].num_outputs(); ++i) given.push_back(weight_of({node, i}));
    const std::vector<Flow> found = InputWeights(body, node, given);
    for (int i = 0; i < std::ssize(found); ++i) add(body.input(node, i), found[i]);
  }
  for (size_t i = 0; i < forward.arguments.size(); ++i) {
    backward.AddResult("gradient", weight_of({backward.arguments[i]}).port(),
                       forward.argument_type(i));
  }
  return backward;
}

}  // namespace

bool HasOpenGradients(const Graph& body) {
  for (const NodeId node : body.nodes()) {
    if (IsOpen(body[node])) return true;
  }
  return false;
}

void BuildGradients(Graph& graph) {
  std::map<std::string_view, std::string_view> gradients;
  std::vector<Graph*> bodies;
  for (const Function* function : ReachableFunctions(graph)) {
    if (HasOpenGradients(function->body))
      bodies.push_back(&graph.EditFunction(function->name).body);
  }
  bodies.push_back(&graph);
  for (size_t next = 0; next < bodies.size(); ++next) {
    Graph& body = *bodies[next];
    for (const NodeId node : body.nodes()) {
      if (!IsOpen(body[node])) continue;
      try {
        const std::string_view name = body[node].attr("f").function().name;
        std::string_view& gradient =
            gradients.try_emplace(name, graph.GradientOf(name)).first->second;
        if (gradient.empty()) {
          gradient = Differentiate(graph, graph.GetFunction(name)).name;
          bodies.push_back(&graph.EditFunction(gradient).body);
        }
        body.SetAttr(node, kGradientAttr, AttrValue::Function(gradient));
      } catch (Error& error) {
        body.Blame(node, error);
        throw;
      }
    }
  }
}

}  // namespace trestle

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/sources.h"
#include "graph/specialize.h"
#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

void CheckInputs(const Graph& graph, NodeId id) {
  const Form& form = graph[id].form();
  Require(form.problem.empty(), "{}", form.problem);
  Require(!form.typed() || graph[id].num_inputs() == std::ssize(form.input_types),
          "it has {} inputs, but needs {}", graph[id].num_inputs(), form.input_types.size());
  for (const Edge edge : graph.data_inputs(id)) {
    RequireSource(graph, edge);
    const Node& source = graph[edge.from];
    if (!source.form().typed()) continue;
    if (form.typed() && source.output_type(edge.output) != form.input_types[edge.input]) {
      Fail("input {} must be {}, but {} is {}", edge.input, form.input_types[edge.input],
           graph.TensorName(edge.source()), source.output_type(edge.output));
    }
  }
}

// An op without a signature states no types, but those who read one output of it must agree.
void CheckOtherReaders(const Graph& graph, NodeId id, absl::flat_hash_map<Port, Edge>& first_uses) {
  if (!graph[id].form().typed()) return;
  const auto taken = [&](const Edge& edge) {
    return graph[edge.to].form().input_types[edge.input];
  };
  for (const Edge edge : graph.data_inputs(id)) {
    if (graph[edge.from].form().typed()) continue;
    const Edge first = first_uses.try_emplace(edge.source(), edge).first->second;
    if (taken(edge) != taken(first)) {
      Fail("input {} must be {}, but {} takes {} as {}", edge.input, taken(edge),
           graph[first.to].name(), graph.TensorName(edge.source()), taken(first));
    }
  }
}

void VerifyBody(const Graph& graph, std::vector<Diagnostic>& found) {
  const auto attempt = [&](NodeId node, const auto& check) {
    try {
      check();
    } catch (Error& error) {
      if (node != kNoNode) graph.Blame(node, error);
      found.append_range(error.diagnostics());
    }
  };
  absl::flat_hash_map<Port, Edge> first_uses;
  for (const NodeId node : graph.nodes()) {
    attempt(node, [&] {
      CheckInputs(graph, node);
      CheckOtherReaders(graph, node, first_uses);
      // SymbolicGradient may name an op where others name a function.
      if (graph[node].op() == "SymbolicGradient") return;
      ForEachCallee(graph[node].form(), [&](std::string_view name) {
        if (!TakesAttributes(graph, name)) graph.GetFunction(name);
      });
    });
  }
  attempt(kNoNode, [&] { TopologicalOrder(graph); });
}

}  // namespace

void VerifyNode(const Graph& graph, NodeId node) {
  try {
    CheckInputs(graph, node);
  } catch (Error& error) {
    graph.Blame(node, error);
    throw;
  }
}

absl::Status Verify(const Graph& graph) {
  return Guarded([&] {
    std::vector<Diagnostic> found;
    VerifyBody(graph, found);
    for (const Function* function : ReachableFunctions(graph)) VerifyBody(function->body, found);
    if (!found.empty()) throw Error(std::move(found));
  });
}

}  // namespace trestle

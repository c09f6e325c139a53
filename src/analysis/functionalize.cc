#include "analysis/functionalize.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "analysis/functionalize_parts.h"
#include "base/attribute_names.h"
#include "graph/sources.h"
#include "trestle/base/limits.h"

namespace trestle {
namespace analysis {
namespace {

constexpr std::array kClusterAttrs = {kTpuReplicateAttr, kReplicationInfoAttr,
                                      kCompileDeviceTypeAttr, kCompileIdAttr};

std::vector<const Attr*> Markers(const Form& form, std::string_view marker) {
  std::vector<const Attr*> markers;
  for (const Attr* attr : form.attrs) {
    if (attr->key() == marker || attr->key() == kOutsideCompilationAttr ||
        std::ranges::contains(kClusterAttrs, attr->key())) {
      markers.push_back(attr);
    }
  }
  return markers;
}

void RequireConnected(const Graph& graph) {
  for (const NodeId node : graph.nodes()) {
    for (const Edge edge : graph.data_inputs(node)) RequireSource(graph, edge);
  }
}

void Convert(Graph& graph, std::string_view marker, std::vector<Function*>& new_functions,
             int64_t& budget) {
  Conversion conversion{graph, marker, new_functions, budget, NodeSet(graph)};
  RequireConnected(graph);
  ConvertLoops(conversion);
  RequireConnected(graph);
  conversion.copied.Grow(graph);
  ConvertConditionals(conversion);
}

}  // namespace

bool IsOp(const Node& node, std::string_view name) {
  std::string_view op = node.op();
  if (op.starts_with("Ref")) op.remove_prefix(3);
  return op == name && node.form().typed() && node.num_inputs() > 0;
}

void Conversion::Become(NodeId node, std::string_view op, DType type) const {
  std::vector<const Attr*> attrs = Markers(graph[node].form(), marker);
  if (type != DType::kInvalid) attrs.push_back(&graph.MakeAttr("T", AttrValue::Type(type)));
  graph.SetForm(node, graph.MakeForm(op, attrs, graph[node].device()));
}

NodeId Conversion::AddBeside(NodeId like, std::string_view suffix, std::string_view op,
                             absl::Span<const Port> inputs,
                             std::initializer_list<NamedValue> attrs) const {
  std::vector<const Attr*> all = Markers(graph[like].form(), marker);
  for (const auto& [key, value] : attrs) all.push_back(&graph.MakeAttr(key, value));
  return graph.AddNode(Format("{}/{}", graph[like].name(), suffix),
                       graph.MakeForm(op, all, graph[like].device()), inputs);
}

int Outliner::AddArgument(NodeId gate) {
  if (graph_[gate].op().starts_with("Ref")) {
    conversion_.Refuse(gate, Cause::kUnsupported,
                       "a reference variable cannot be passed to a function; use a resource");
  }
  gates_.push_back(gate);
  for (const Edge edge : graph_.control_inputs(gate)) WaitFor(edge.from);
  arguments_.push_back(graph_.input(gate, 0));
  types_.push_back(graph_[gate].output_type(0));
  return static_cast<int>(arguments_.size()) - 1;
}

void Outliner::Capture(Port port, DType wanted) {
  if (argument_of_.contains(port)) return;
  const Side side = side_of_(port.node);
  if (side == Side::kBound) {
    conversion_.Refuse(port.node, Cause::kUnsupported,
                       Format("output {} is used where it has no value", port.index));
  }
  if (side == Side::kGate) {
    const int argument = AddArgument(port.node);
    for (int i = 0; i < graph_[port.node].num_outputs(); ++i) Bind({port.node, i}, argument);
    return;
  }
  const DType type = graph_.type(port) == DType::kInvalid ? wanted : graph_.type(port);
  if (type == DType::kInvalid) {
    conversion_.Refuse(port.node, Cause::kUnsupported, "the types of its outputs are not known");
  }
  Bind(port, static_cast<int>(arguments_.size()));
  arguments_.push_back(locate_(port));
  types_.push_back(type);
}

void Outliner::Claim(NodeId node) {
  if (!graph_[node].form().stateful()) return;
  stateful_ = true;
  // Both a loop's condition and its body may read a variable; so may a branch and its gradient.
  if (graph_[node].op() == "ReadVariableOp") return;
  if (std::exchange(conversion_.copied[node], true)) {
    conversion_.Refuse(node, Cause::kUnsupported,
                       "it is stateful, and two separate functions would each have to run it");
  }
}

void Outliner::Collect(Part& part) {
  absl::flat_hash_set<NodeId> seen;
  const auto reach = [&](NodeId node) {
    if (seen.insert(node).second) part.nodes.push_back(node);
  };
  const auto need_value = [&](Port port, DType type) {
    side_of_(port.node) == Side::kInside ? reach(port.node) : Capture(port, type);
  };
  const auto need_run = [&](NodeId node) {
    const Side side = side_of_(node);
    if (side == Side::kInside) reach(node);
    if (side == Side::kGate) Capture({node, 0}, DType::kInvalid);
    if (side == Side::kOutside) WaitFor(locate_({node, kControl}).node);
  };
  for (const Port result : part.results) need_value(result, DType::kInvalid);
  for (const NodeId node : part.control_results) need_run(node);
  size_t next = 0;
  while (next < part.nodes.size()) {  // It grows meanwhile.
    const NodeId node = part.nodes[next++];
    Claim(node);
    Require(--conversion_.budget >= 0, Cause::kLimit, "the branches expand to more than {} nodes",
            kMaxExpandedNodes);
    const absl::Span<const DType> types = graph_[node].form().input_types;
    for (const Edge edge : graph_.data_inputs(node)) {
      need_value(edge.source(),
                 std::cmp_less(edge.input, types.size()) ? types[edge.input] : DType::kInvalid);
    }
    for (const Edge edge : graph_.control_inputs(node)) need_run(edge.from);
  }
  std::ranges::sort(part.nodes);
}

Function& Outliner::Build(Part& part, absl::Span<const DType> result_types) {
  std::string name = part.name;
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  Function& function = graph_.AddFunction(name);
  conversion_.new_functions.push_back(&function);
  function.stateful = stateful_;
  Graph& body = function.body;
  for (size_t i = 0; i < types_.size(); ++i) function.AddArgument(Format("arg{}", i), types_[i]);

  absl::flat_hash_map<NodeId, NodeId>& copies = part.copies;
  for (const NodeId node : part.nodes) {
    const NodeId copy = copies[node] = body.CopyNode(graph_, node);
    // Whatever runs the function decides its cluster, and its place.
    body.RemoveAttr(copy, kColocationAttr);
    for (const Attr* attr : Markers(graph_[node].form(), conversion_.marker)) {
      if (attr->key() != kOutsideCompilationAttr) body.RemoveAttr(copy, attr->key());
    }
  }
  const auto mapped = [&](Port port) {
    const auto copy = copies.find(port.node);
    return copy != copies.end() ? Port{copy->second, port.index}
                                : Port{function.arguments[argument_of_.at(port)], 0};
  };
  for (const NodeId node : part.nodes) {
    for (const Edge edge : graph_.inputs(node)) {
      if (!edge.is_control()) {
        body.SetInput(copies[node], edge.input, mapped(edge.source()));
      } else if (copies.contains(edge.from)) {
        body.AddControlEdge(copies[edge.from], copies[node]);
      }
    }
  }
  for (size_t i = 0; i < part.results.size(); ++i) {
    function.AddResult(Format("result{}", i), mapped(part.results[i]), result_types[i]);
  }
  // A control result may lie in an inner conditional, and then be dead.
  NodeId done = kNoNode;
  for (const NodeId node : part.control_results) {
    if (!copies.contains(node)) continue;
    if (done == kNoNode) done = body.AddNode("done", "ControlTrigger", {});
    body.AddControlEdge(copies[node], done);
  }
  if (done != kNoNode) function.AddControlResult(done);
  return function;
}

void Outliner::AddWaits(NodeId node) {
  for (const NodeId wait : waits_) graph_.AddControlEdge(wait, node);
  graph_.RemoveRepeatedControlInputs(node);
}

}  // namespace analysis

bool IsV1ControlFlow(std::string_view op) {
  if (op.starts_with("Ref")) op.remove_prefix(3);
  constexpr std::string_view kOps[] = {"Switch",        "_SwitchN", "Merge",
                                       "_XlaMerge",     "Enter",    "Exit",
                                       "NextIteration", "LoopCond", "ControlTrigger"};
  return std::ranges::find(kOps, op) != std::end(kOps);
}

// Flattened, since every compile asks it of every node.
[[gnu::flatten]] bool HasV1ControlFlow(const Graph& graph, std::string_view marker) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if ((analysis::IsOp(node, "Switch") || analysis::IsOp(node, "Merge") ||
         analysis::IsOp(node, "Enter")) &&
        (marker.empty() || FindAttr(node.form().attrs, marker) != nullptr)) {
      return true;
    }
  }
  return false;
}

void Functionalize(Graph& graph, std::string_view marker) {
  std::vector<Function*> functions;
  int64_t budget = kMaxExpandedNodes + static_cast<int64_t>(graph.num_nodes());
  analysis::Convert(graph, marker, functions, budget);
  if (const Function* own = graph.FindFunction(graph.function_name());
      own && &own->body == &graph) {
    for (const auto& [name, node] : own->results) {
      Require(!graph[node].removed() && static_cast<bool>(graph.input(node, 0)),
              "result {} of {} is inside a loop or a conditional, with no Exit or Merge", name,
              own->name);
    }
  }
  for (int depth = 1; !functions.empty(); ++depth) {
    Require(depth <= kMaxNesting, Cause::kLimit, "control flow is nested more than {} deep",
            kMaxNesting);
    for (Function* function : std::exchange(functions, {})) {
      analysis::Convert(function->body, {}, functions, budget);
    }
  }
}

}  // namespace trestle

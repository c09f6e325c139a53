#include "passes/edit.h"

#include <algorithm>

#include "base/attribute_names.h"
#include "trestle/graph/walk.h"

namespace trestle {

const Form& FormWithout(Graph& graph, const Form& form, absl::Span<const std::string_view> dropped,
                        std::string_view device) {
  absl::InlinedVector<const Attr*, 8> kept;
  for (const Attr* attr : form.attrs) {
    if (!std::ranges::contains(dropped, attr->key())) kept.push_back(attr);
  }
  if (kept.size() == form.attrs.size() && device == form.device) return form;
  return graph.MakeForm(form.op, kept, device);
}

NodeId AddJoin(Graph& graph, std::string_view name, absl::Span<const NodeId> after,
               std::string_view device) {
  const NodeId join = graph.AddNode(name, "NoOp", {}, {}, device);
  for (const NodeId node : after) {
    if (node != kNoNode) graph.AddControlEdge(node, join);
  }
  graph.RemoveRepeatedControlInputs(join);
  return join;
}

Port AddConstant(Graph& graph, std::string_view name, const Tensor& value,
                 std::string_view device) {
  return {graph.AddNode(
      name, "Const", {},
      {{"dtype", AttrValue::Type(value.type())}, {"value", AttrValue::OfTensor(value)}}, device)};
}

void TurnIntoIdentity(Graph& graph, NodeId node, Port value, DType type) {
  graph.SetForm(node, graph.MakeForm("Identity", {{"T", AttrValue::Type(type)}}));
  graph.SetInputs(node, {value});
}

void TurnIntoJoin(Graph& graph, NodeId node) {
  for (const Port source : DataInputs(graph, node)) graph.AddControlEdge(source.node, node);
  graph.SetForm(node, graph.MakeForm("NoOp", Attrs()));
  graph.SetInputs(node, {});
  graph.RemoveRepeatedControlInputs(node);
}

NodeId FetchedNode(const Graph& graph, std::string_view fetch) {
  return graph.FindTensor(fetch.substr(fetch.starts_with('^') ? 1 : 0)).node;
}

DType TypeOf(const Graph& graph, const Edge& edge) {
  const DType produced = graph.type(edge.source());
  const absl::Span<const DType> taken = graph[edge.to].form().input_types;
  return produced == DType::kInvalid && std::cmp_less(edge.input, taken.size()) ? taken[edge.input]
                                                                                : produced;
}

std::vector<Port> DataInputs(const Graph& graph, NodeId node) {
  std::vector<Port> sources;
  sources.reserve(graph[node].num_inputs());
  for (const Edge edge : graph.data_inputs(node)) sources.push_back(edge.source());
  return sources;
}

Port BehindIdentities(const Graph& graph, Port port) {
  // Bounded, since many callers may ask about one long chain.
  constexpr int kMaxSteps = 64;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Node& node = graph[port.node];
    if (node.op() != "Identity" || node.num_inputs() != 1) break;
    port = graph.input(port.node, 0);
  }
  return port;
}

void DropDanglingColocations(Graph& graph) {
  for (const NodeId node : graph.nodes()) {
    const Attr* attr = FindAttr(graph[node].form().attrs, kColocationAttr);
    if (attr == nullptr || !attr->is_list() || attr->kind() != Attr::Kind::kString) continue;
    const auto dangles = [&](std::string_view entry) {
      if (!entry.starts_with(kColocationPrefix)) return false;
      entry.remove_prefix(kColocationPrefix.size());
      return entry != graph[node].name() && graph.Find(entry) == kNoNode;
    };
    if (std::ranges::none_of(attr->strings(), dangles)) continue;
    std::vector<std::string_view> entries(attr->strings().begin(), attr->strings().end());
    std::erase_if(entries, dangles);
    if (entries.empty()) {
      graph.RemoveAttr(node, kColocationAttr);
    } else {
      graph.SetAttr(node, kColocationAttr, AttrValue::Strings(entries));
    }
  }
}

void ListControlResults(Function& function) {
  if (!function.control_results.empty()) return;
  for (const NodeId root : FunctionRoots(function)) {
    const std::string_view op = function.body[root].op();
    if (op != "_Retval" && op != "_Arg") function.AddControlResult(root);
  }
}

void TidyBoundary(Function& function) {
  Graph& body = function.body;
  for (const NodeId argument : function.arguments) {
    for (const Edge use : body.uses(argument)) {
      if (use.is_control()) body.RemoveEdge(use.id);
    }
  }
  NodeSet listed(body, false);
  for (const Function::Result& result : function.control_results) listed[result.node] = true;
  for (const Function::Result& result : function.results) {
    for (const Edge edge : body.control_inputs(result.node)) {
      if (!std::exchange(listed[edge.from], true)) function.AddControlResult(edge.from);
      body.RemoveEdge(edge.id);
    }
  }
}

void PruneFunction(Function& function) {
  ListControlResults(function);
  TidyBoundary(function);
  std::vector<NodeId> roots = FunctionRoots(function);
  roots.append_range(function.arguments);
  Prune(function.body, roots);
}

void DropRemovedControlResults(Function& function) {
  std::erase_if(function.control_results, [&](const Function::Result& result) {
    return function.body[result.node].removed();
  });
}

void KeepArguments(Function& function, const std::vector<bool>& keep) {
  for (size_t i = 0; i < keep.size(); ++i) {
    if (!keep[i]) function.body.RemoveNode(function.arguments[i]);
  }
  KeepFlagged(function.arguments, keep);
}

void KeepResults(Function& function, const std::vector<bool>& keep) {
  for (size_t i = 0; i < keep.size(); ++i) {
    const NodeId node = function.results[i].node;
    if (!keep[i] && !function.body[node].removed()) function.body.RemoveNode(node);
  }
  KeepFlagged(function.results, keep);
}

std::vector<DType> ArgumentTypes(const Function& function) {
  std::vector<DType> types(function.arguments.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = function.argument_type(i);
  return types;
}

std::vector<DType> ResultTypes(const Function& function) {
  std::vector<DType> types(function.results.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = function.result_type(i);
  return types;
}

}  // namespace trestle

#include "passes/launch.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/resources.h"
#include "base/hash.h"
#include "passes/edit.h"
#include "passes/markers.h"
#include "trestle/attributes.h"
#include "trestle/base/status.h"
#include "trestle/encapsulate.h"
#include "trestle/graph/io.h"

namespace trestle {
namespace {

// Makes the boundary of each cluster one that the launch ops accept.
class Boundary {
 public:
  Boundary(Graph& graph, std::string_view attribute) : graph_(graph), attribute_(attribute) {}

  const Attr* MarkOf(NodeId node) {
    return marks_.Get(graph_[node].form(),
                      [&](const Form& form) { return FindAttr(form.attrs, attribute_); });
  }

  void KeepName(NodeId node) {
    if (MarkOf(node) == nullptr) return;
    const std::string_view name = graph_[node].name();
    const absl::Span<const DType> types = graph_[node].form().output_types;
    const std::string_view device = graph_[node].device();
    graph_.Rename(node, Format("{}/compiled", name));
    std::vector<Port> outputs;
    for (int i = 0; std::cmp_less(i, types.size()); ++i) outputs.push_back({node, i});
    if (types.empty()) {
      AddJoin(graph_, name, {node}, device);
    } else if (types.size() == 1) {
      graph_.AddNode(name, "Identity", outputs, {{"T", AttrValue::Type(types[0])}}, device);
    } else {
      graph_.AddNode(name, "IdentityN", outputs, {{"T", AttrValue::Types(types)}}, device);
    }
  }

  // `pinned` constants are not removed when nothing uses them any more.
  void Tidy(const absl::flat_hash_set<NodeId>& fed, const absl::flat_hash_set<NodeId>& pinned) {
    for (const NodeId node : graph_.nodes()) {
      const Attr* mark = MarkOf(node);
      if (mark == nullptr) continue;
      for (const Edge edge : graph_.data_inputs(node)) {
        const Attr* other = MarkOf(edge.from);
        if ((other != nullptr && other->bytes() == mark->bytes()) || fed.contains(edge.from))
          continue;
        if (graph_.type(edge.source()) == DType::kResource) {
          MergeAlias(edge, *mark);
        } else if (IsSmallConstant(edge.from)) {
          CopyConstant(edge, *mark);
          if (graph_.uses(edge.from).empty() && !pinned.contains(edge.from)) {
            graph_.RemoveNode(edge.from);
          }
        }
      }
    }
  }

 private:
  bool IsSmallConstant(NodeId node) const {
    constexpr int64_t kMaxCopiedElements = 256;
    if (graph_[node].op() != "Const" || !graph_[node].form().typed() ||
        !graph_.inputs(node).empty() || IsOutsideCompiled(graph_[node].form())) {
      return false;
    }
    return graph_[node].attr("value").tensor_shape().size() <= kMaxCopiedElements;
  }

  void CopyConstant(const Edge& edge, const Attr& mark) {
    const auto [copy, is_new] = copies_.try_emplace({mark.bytes(), edge.from});
    if (is_new) {
      copy->second = graph_.CopyNode(graph_, edge.from,
                                     Format("{}/copy{}", graph_[edge.from].name(), copies_.size()));
      graph_.SetAttr(copy->second, mark);
      // Its own device must not become that of an unplaced cluster.
      if (!graph_[edge.from].device().empty()) {
        graph_.SetDevice(copy->second, graph_[edge.to].device());
      }
    }
    graph_.MoveSource(edge.id, {copy->second});
  }

  // The launch ops refuse a variable that they are given twice.
  void MergeAlias(const Edge& edge, const Attr& mark) {
    const Port handle = edge.source();
    const Port first =
        handles_.try_emplace({mark.bytes(), VariableKey(graph_, handle)}, handle).first->second;
    if (first == handle) return;
    graph_.MoveSource(edge.id, first);
    // Through an Identity, which is dead whenever this output of a Switch is.
    const NodeId ready = graph_.AddNode(
        Format("{}/alias{}", graph_[edge.to].name(), edge.input), "Identity", {handle},
        {{"T", AttrValue::Type(DType::kResource)}}, graph_[edge.to].device());
    graph_.AddControlEdge(ready, edge.to);
  }

  Graph& graph_;
  std::string_view attribute_;
  FormTable<const Attr*> marks_;
  absl::flat_hash_map<std::pair<std::string_view, NodeId>, NodeId> copies_;
  absl::flat_hash_map<std::pair<std::string_view, std::string>, Port> handles_;
};

ClusterCall OrderArguments(Encapsulated& cluster, ConstantInputs& constants) {
  const Function& function = *cluster.function;
  const std::vector<bool> demanded = constants.DemandedArguments(function);
  const auto is_resource = [&](size_t i) { return function.argument_type(i) == DType::kResource; };
  std::vector<size_t> order(demanded.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return std::pair(is_resource(i), !demanded[i]); });
  const ClusterCall call{
      .name = cluster.group,
      .function = &function,
      .constants = static_cast<int>(std::ranges::count(demanded, true)),
      .resources = static_cast<int>(std::ranges::count_if(order, is_resource)),
      .members = static_cast<int64_t>(function.body.num_nodes() - function.arguments.size() -
                                      function.results.size())};
  cluster.ReorderArguments(order);
  return call;
}

// A marked constant may be on another device, so it counts only if no other node has one.
std::string_view FirstDevice(const Function& function) {
  std::string_view device;
  for (const NodeId node : function.body.nodes()) {
    const Node& member = function.body[node];
    if (member.device().empty()) continue;
    device = member.device();
    if (member.op() != "Const") break;
  }
  return device;
}

// TensorFlow caches executables under their functions' names, across all graphs of a process.
const Function& NameAfterContents(Graph& graph, const Function& function) {
  const uint64_t hash = Fingerprint(SerializeFunction(function));
  const Function& named = graph.CopyFunction(function, Format("{}_{:016x}", function.name, hash));
  graph.RemoveFunction(function.name);
  return named;
}

}  // namespace

std::vector<ClusterCall> CallClusters(Graph& graph, std::string_view attribute,
                                      absl::Span<const NodeId> named, absl::Span<const NodeId> fed,
                                      ConstantInputs& constants) {
  Boundary boundary(graph, attribute);
  absl::flat_hash_set<NodeId> pinned;
  for (const NodeId node : named) {
    if (pinned.insert(node).second) boundary.KeepName(node);
  }
  if (!graph.function_name().empty()) {
    for (const auto& result : graph.GetFunction(graph.function_name()).control_results) {
      pinned.insert(result.node);
    }
  }
  boundary.Tidy({fed.begin(), fed.end()}, pinned);

  std::vector<ClusterCall> calls;
  const std::vector<Encapsulated> clusters =
      OrThrow(Encapsulate(graph, {.attribute = attribute, .rewrite = [&](Encapsulated& cluster) {
                                    calls.push_back(OrderArguments(cluster, constants));
                                  }}));
  for (size_t i = 0; i < calls.size(); ++i) {
    ClusterCall& call = calls[i];
    call.graph = &graph;
    call.node = clusters[i].call;
    call.function = &NameAfterContents(graph, *call.function);
    graph.SetForm(call.node, FormWithout(graph, graph[call.node].form(), {attribute},
                                         FirstDevice(*call.function)));
    graph.SetAttr(call.node, "f", AttrValue::Function(call.function->name));
    graph.SetAttr(call.node, kClusterAttr, AttrValue::String(call.name));
  }
  return calls;
}

void EmitLaunch(const ClusterCall& call, Launch launch) {
  Graph& graph = *call.graph;
  const std::string_view device = graph[call.node].device();
  const std::vector<DType> all = ArgumentTypes(*call.function);
  const absl::Span<const DType> variable = absl::MakeSpan(all).subspan(call.constants);
  const auto types = [&](std::string_view key, absl::Span<const DType> list) {
    return &graph.MakeAttr(key, AttrValue::Types(list));
  };
  std::vector<const Attr*> attrs = {
      &graph.MakeAttr("Nresources", AttrValue::Int(call.resources)),
      types("Targs", variable.first(variable.size() - call.resources)),
      types("Tconstants", absl::MakeSpan(all).first(call.constants)),
      &graph.MakeAttr("function", AttrValue::Function(call.function->name))};
  const Attr* results = types("Tresults", ResultTypes(*call.function));
  if (launch != Launch::kCompileAndRun) {
    attrs.push_back(results);
    if (launch == Launch::kPlugin)
      attrs.push_back(&graph.MakeAttr("_trestle", AttrValue::Bool(true)));
    graph.SetForm(call.node, graph.MakeForm("XlaLaunch", attrs, device));
    return;
  }

  attrs.push_back(&graph.MakeAttr("must_compile", AttrValue::Bool(true)));
  std::vector<Port> inputs = DataInputs(graph, call.node);
  const NodeId compile = graph.AddNode(Format("{}/compile", graph[call.node].name()),
                                       graph.MakeForm("_XlaCompile", attrs, device), inputs);
  // It is _XlaCompile that reads the variables.
  for (const Edge edge : graph.control_inputs(call.node)) {
    graph.AddControlEdge(edge.from, compile);
    graph.RemoveEdge(edge.id);
  }
  inputs.erase(inputs.begin(), inputs.begin() + call.constants);
  inputs.push_back({compile});
  const Attr* const run_attrs[] = {types("Targs", variable), results};
  graph.SetForm(call.node, graph.MakeForm("_XlaRun", run_attrs, device));
  graph.SetInputs(call.node, inputs);
}

}  // namespace trestle

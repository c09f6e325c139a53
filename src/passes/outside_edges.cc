// The edges between host groups: cutting them, restoring them, and listing them.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/edit.h"
#include "trestle/base/limits.h"
#include "trestle/base/status.h"
#include "trestle/graph/tables.h"
#include "trestle/passes.h"

namespace trestle {
namespace {

// Runs `work` for each node, and names the node in what it throws.
template <typename Work>
void ForEachNode(const Graph& graph, Work work) {
  for (const NodeId node : graph.nodes()) {
    try {
      work(node);
    } catch (Error& error) {
      graph.Blame(node, error);
      throw;
    }
  }
}

// Each node's group attribute, one object for each group; null on the device.
NodeTable<const Attr*> GroupsOf(const Graph& graph, std::string_view group_attr) {
  NodeTable<const Attr*> groups(graph, nullptr);
  FormTable<const Attr*> by_form;
  absl::flat_hash_map<std::string_view, const Attr*> by_name;
  ForEachNode(graph, [&](NodeId node) {
    groups[node] = by_form.Get(graph[node].form(), [&](const Form& form) {
      const Attr* attr = FindAttr(form.attrs, group_attr);
      return attr == nullptr ? attr : by_name.emplace(attr->string(), attr).first->second;
    });
  });
  return groups;
}

absl::Span<const std::string_view> CutControlInputs(const Node& node) {
  const Attr* names = FindAttr(node.form().attrs, kControlDependenciesAttr);
  return names == nullptr ? absl::Span<const std::string_view>() : names->strings();
}

bool IsStandIn(const Node& node) {
  return node.op() == "Placeholder" && FindAttr(node.form().attrs, kOriginalNodeAttr) != nullptr;
}

NodeId FindOriginal(const Graph& graph, std::string_view name) {
  const NodeId original = graph.Find(name);
  Require(original != kNoNode, "its edge from '{}' cannot be restored: there is no such node",
          name);
  return original;
}

class EdgeCutter {
 public:
  EdgeCutter(Graph& graph, std::string_view group_attr)
      : graph_(graph),
        groups_(GroupsOf(graph, group_attr)),
        to_device_(graph.MakeAttr(kConnectedToDeviceAttr, AttrValue::Bool(true))),
        from_device_(graph.MakeAttr(kConnectedFromDeviceAttr, AttrValue::Bool(true))) {}

  void CutInputsOf(NodeId node) {
    const Attr* group = groups_[node];
    std::vector<std::string_view> cut;
    for (const Edge edge : group == nullptr ? graph_.control_inputs(node) : graph_.inputs(node)) {
      if (edge.from == kNoNode || groups_[edge.from] == group) continue;
      if (group == nullptr) {
        graph_.SetAttr(edge.from, to_device_);
      } else if (groups_[edge.from] == nullptr) {
        if (edge.is_control()) graph_.SetAttr(node, from_device_);
      } else if (edge.is_control()) {
        cut.push_back(graph_[edge.from].name());
        graph_.RemoveEdge(edge.id);
      } else {
        graph_.MoveSource(edge.id, StandIn(edge, *group));
      }
    }
    if (cut.empty()) return;
    const absl::Span<const std::string_view> earlier = CutControlInputs(graph_[node]);
    cut.insert(cut.begin(), earlier.begin(), earlier.end());
    graph_.SetAttr(node, kControlDependenciesAttr, AttrValue::Strings(cut));
  }

 private:
  DType KnownType(const Edge& edge) const {
    const DType type = TypeOf(graph_, edge);
    Require(type != DType::kInvalid, Cause::kUnsupported,
            "the type of {} is not known, since the op at neither end has a signature",
            graph_.TensorName(edge.source()));
    return type;
  }

  Port StandIn(const Edge& edge, const Attr& group) {
    Port& stand_in = stand_ins_[{edge.source(), &group}];
    if (stand_in) return stand_in;
    const std::string_view source = graph_[edge.from].name();
    const Form& form = graph_.MakeForm(
        "Placeholder", {&graph_.MakeAttr("dtype", AttrValue::Type(KnownType(edge))), &group,
                        &graph_.MakeAttr(kOriginalNodeAttr, AttrValue::String(source)),
                        &graph_.MakeAttr(kOriginalOutputAttr, AttrValue::Int(edge.output))});
    stand_in = {graph_.AddNode(Format("{}_oc_to_oc_placeholder_{}", source, edge.output), form)};
    return stand_in;
  }

  Graph& graph_;
  NodeTable<const Attr*> groups_;
  const Attr& to_device_;
  const Attr& from_device_;
  absl::flat_hash_map<std::pair<Port, const Attr*>, Port> stand_ins_;
};

Port OriginalOf(const Graph& graph, NodeId stand_in) {
  const Node& node = graph[stand_in];
  const NodeId original = FindOriginal(graph, node.attr(kOriginalNodeAttr).string());
  const int64_t output = node.attr(kOriginalOutputAttr).integer();
  const Node& source = graph[original];
  Require(output >= 0 && output < (source.form().typed() ? source.num_outputs() : kMaxPorts),
          "it stands for output {} of '{}', which has no such output", output, source.name());
  return {original, static_cast<int>(output)};
}

// A graph that was cut twice has stand-ins for stand-ins.
void FollowChains(const Graph& graph, absl::Span<const NodeId> stand_ins,
                  NodeTable<Port>& original) {
  for (const NodeId stand_in : stand_ins) {
    std::vector<NodeId> chain = {stand_in};
    while (original[original[chain.back()].node]) {
      chain.push_back(original[chain.back()].node);
      if (chain.size() > stand_ins.size()) {
        throw Error(graph.Blame(stand_in, Cause::kInvalid, "it stands for itself"));
      }
    }
    for (const NodeId link : chain) original[link] = original[chain.back()];
  }
}

}  // namespace

namespace passes {

void PreprocessOutside(Graph& graph, const PassOptions& options) {
  EdgeCutter cutter(graph, options.group_attr);
  ForEachNode(graph, [&](NodeId node) { cutter.CutInputsOf(node); });
}

void PostprocessOutside(Graph& graph, const PassOptions& /*options*/) {
  std::vector<NodeId> stand_ins;
  NodeTable<Port> original(graph);
  NodeSet gained_control(graph);
  FormTable<const Form*> unmarked;
  ForEachNode(graph, [&](NodeId node) {
    if (IsStandIn(graph[node])) {
      stand_ins.push_back(node);
      original[node] = OriginalOf(graph, node);
    }
    const Form* form = unmarked.Get(graph[node].form(), [&](const Form& own) {
      return &FormWithout(
          graph, own, {kControlDependenciesAttr, kConnectedToDeviceAttr, kConnectedFromDeviceAttr},
          own.device);
    });
    if (form == &graph[node].form()) return;
    for (const std::string_view name : CutControlInputs(graph[node])) {
      graph.AddControlEdge(FindOriginal(graph, name), node);
      gained_control[node] = true;
    }
    graph.SetForm(node, *form);
  });

  FollowChains(graph, stand_ins, original);
  for (const NodeId stand_in : stand_ins) {
    for (const Edge use : graph.uses(stand_in)) {
      graph.MoveSource(use.id, original[stand_in]);
      gained_control[use.to] |= use.is_control();
    }
    graph.RemoveNode(stand_in);
  }
  for (const NodeId node : graph.nodes()) {
    if (gained_control[node]) graph.RemoveRepeatedControlInputs(node);
  }
}

}  // namespace passes

absl::Status PreprocessOutside(Graph& graph, std::string_view group_attr) {
  return Atomically(graph, [&](Graph& copy) {
    passes::PreprocessOutside(copy, {.group_attr = std::string(group_attr)});
  });
}

absl::Status PostprocessOutside(Graph& graph) {
  return Atomically(graph, [](Graph& copy) { passes::PostprocessOutside(copy, {}); });
}

absl::StatusOr<GroupDependencyMap> GroupDependencies(const Graph& graph,
                                                     std::string_view group_attr) {
  return Guarded([&] {
    const NodeTable<const Attr*> groups = GroupsOf(graph, group_attr);
    GroupDependencyMap dependencies;
    absl::flat_hash_set<std::pair<const Attr*, const Attr*>> seen;
    ForEachNode(graph, [&](NodeId node) {
      const Attr* group = groups[node];
      if (group == nullptr) return;
      std::vector<std::string>& list = dependencies[std::string(group->string())];
      const auto depend_on = [&](NodeId source) {
        const Attr* other = source == kNoNode ? nullptr : groups[source];
        if (other != nullptr && other != group && seen.emplace(group, other).second) {
          list.emplace_back(other->string());
        }
      };
      for (const Edge edge : graph.inputs(node)) depend_on(edge.from);
      for (const std::string_view name : CutControlInputs(graph[node])) {
        depend_on(FindOriginal(graph, name));
      }
      if (IsStandIn(graph[node])) depend_on(OriginalOf(graph, node).node);
    });
    for (auto& [group, list] : dependencies) std::ranges::sort(list);
    return dependencies;
  });
}

}  // namespace trestle

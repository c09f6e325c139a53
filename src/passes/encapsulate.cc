#include "trestle/encapsulate.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "graph/graph_tables.h"
#include "graph/sources.h"
#include "passes/edit.h"
#include "trestle/base/status.h"
#include "trestle/graph/tables.h"
#include "trestle/pipeline.h"

namespace trestle {
namespace {

constexpr uint32_t kNoGroup = UINT32_MAX;

// A name that TensorFlow takes for a function and for a node.
std::string NameFor(std::string_view group) {
  std::string name(group);
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return !name.empty() && absl::ascii_islower(name[0]) ? name : "cluster_" + name;
}

bool TakesReference(const Form& form, int input) {
  if (!form.typed()) return false;
  for (const Signature::Arg& arg : form.signature->inputs) {
    input -= form.count(arg);
    if (input < 0) return arg.is_ref;
  }
  return false;
}

class Encapsulator {
 public:
  Encapsulator(Graph& graph, const EncapsulateOptions& options)
      : graph_(graph), options_(options), group_of_(graph, kNoGroup), copy_of_(graph, kNoNode) {}

  std::vector<Encapsulated> Run() {
    FindGroups();
    if (groups_.empty()) return {};
    FindCrossings();
    RefuseCycles();
    try {
      MakeFunctions();
      if (options_.rewrite) Rewrite();
    } catch (...) {
      for (const Group& group : groups_) {
        if (group.function != nullptr) graph_.RemoveFunction(group.function->name);
      }
      throw;
    }
    Commit();
    return {std::make_move_iterator(groups_.begin()), std::make_move_iterator(groups_.end())};
  }

 private:
  struct Group : Encapsulated {
    std::vector<NodeId> members;
    std::vector<NodeId> awaited;    // By a control edge from outside.
    std::vector<NodeId> producers;  // Of its results.
  };
  struct Membership {
    uint32_t group = kNoGroup;
    const Form* unmarked = nullptr;
  };

  const Membership& MembershipOf(NodeId node) {
    return memberships_.Get(graph_[node].form(), [&](const Form& form) -> Membership {
      const Attr* mark = FindAttr(form.attrs, options_.attribute);
      if (mark == nullptr || form.op == "_Arg" || form.op == "_Retval") return {};
      if (mark->kind() != Attr::Kind::kString || mark->is_list()) {
        throw Error(graph_.Blame(node, Cause::kInvalid,
                                 Format("{} must be a string, not {}", mark->key(), *mark)));
      }
      const auto [named, is_new] = by_name_.try_emplace(mark->string(), groups_.size());
      if (is_new) groups_.emplace_back().group = mark->string();
      return {named->second, &FormWithout(graph_, form, {options_.attribute}, form.device)};
    });
  }

  void FindGroups() {
    for (const NodeId node : graph_.nodes()) {
      const uint32_t group = group_of_[node] = MembershipOf(node).group;
      if (group != kNoGroup) groups_[group].members.push_back(node);
    }
  }

  // Collects every edge that is not inside one group.
  void FindCrossings() {
    for (const NodeId node : graph_.nodes()) {
      const uint32_t group = group_of_[node];
      for (const Edge edge : graph_.inputs(node)) {
        if (edge.from != kNoNode && group != kNoGroup && group_of_[edge.from] == group) continue;
        RequireSource(graph_, edge);
        crossings_.push_back(edge);
      }
    }
  }

  // The node itself, or the first member of its group.
  NodeId Vertex(NodeId node) const {
    return group_of_[node] == kNoGroup ? node : groups_[group_of_[node]].members.front();
  }

  void RefuseCycles() const {
    // The crossings that leave each vertex, as linked lists.
    constexpr uint32_t kEnd = UINT32_MAX;
    NodeTable<uint32_t> first(graph_, kEnd);
    std::vector<uint32_t> next(crossings_.size());
    for (uint32_t i = crossings_.size(); i-- > 0;) {
      if (graph_[crossings_[i].from].op().ends_with("NextIteration")) continue;
      next[i] = std::exchange(first[Vertex(crossings_[i].from)], i);
    }
    NodeSet on_path(graph_, false);
    std::vector<uint32_t> path;
    for (const Group& group : groups_) {
      NodeId at = group.members.front();
      while (first[at] != kEnd || !path.empty()) {
        const uint32_t edge = first[at];
        on_path[at] = edge != kEnd;
        if (edge == kEnd) {
          at = Vertex(crossings_[path.back()].from);
          path.pop_back();
          continue;
        }
        first[at] = next[edge];
        path.push_back(edge);
        at = Vertex(crossings_[edge].to);
        if (on_path[at]) ShowCycle(path, at);
      }
      on_path[at] = false;
    }
  }

  [[noreturn]] void ShowCycle(absl::Span<const uint32_t> path, NodeId start) const {
    while (Vertex(crossings_[path.front()].from) != start) path.remove_prefix(1);
    const auto describe = [&](NodeId node) {
      const uint32_t group = group_of_[node];
      return group == kNoGroup ? std::string(graph_[node].name())
                               : Format("{} (in {})", graph_[node].name(), groups_[group].group);
    };
    Diagnostic cycle = graph_.Blame(
        crossings_[path.front()].from, Cause::kInvalid,
        Format("with one call for each value of {}, there would be a cycle", options_.attribute));
    constexpr size_t kShownAtEachEnd = 10;
    for (size_t i = 0; i < path.size(); ++i) {
      const Edge& edge = crossings_[path[i]];
      if (i < kShownAtEachEnd || i + kShownAtEachEnd >= path.size()) {
        cycle.notes.push_back(Format("{} -> {}", describe(edge.from), describe(edge.to)));
      } else if (i == kShownAtEachEnd) {
        cycle.notes.push_back(Format("and {} more edges", path.size() - (2 * kShownAtEachEnd)));
      }
    }
    cycle.remedy = "put the nodes on the cycle in one group, or split the group";
    throw Error(std::move(cycle));
  }

  DType CrossingType(const Edge& edge) const {
    const DType type = TypeOf(graph_, edge);
    const bool reference = TakesReference(graph_[edge.to].form(), edge.input);
    if (type != DType::kInvalid && !reference) return type;
    throw Error(graph_.Blame(
        edge.to, Cause::kUnsupported,
        Format("the input {} would pass through a call, but {}", graph_.TensorName(edge.source()),
               reference ? "is a reference" : "its type is not known")));
  }

  void MakeFunctions() {
    for (Group& group : groups_) {
      group.function = &graph_.AddFunction(NameFor(group.group));
      group.function->body.Reserve(group.members.size() * 5 / 4, group.members.size() * 5 / 2);
    }
    const std::vector<Port> arguments = AddArguments();
    for (const Group& group : groups_) CopyMembers(group);
    for (size_t i = 0; i < crossings_.size(); ++i) {
      const Edge& edge = crossings_[i];
      if (arguments[i]) Body(edge.to).SetInput(copy_of_[edge.to], edge.input, arguments[i]);
      if (group_of_[edge.from] != kNoGroup) Export(edge);
    }
    if (!graph_.function_name().empty()) {
      for (const auto& result : graph_.GetFunction(graph_.function_name()).control_results) {
        const uint32_t group = group_of_[result.node];
        if (group != kNoGroup) groups_[group].awaited.push_back(result.node);
      }
    }
    NodeSet needed(graph_, false);
    for (const Group& group : groups_) AddControlResults(group, needed);
  }

  Graph& Body(NodeId member) { return groups_[group_of_[member]].function->body; }

  // Returns the argument, if any, that each crossing becomes.
  std::vector<Port> AddArguments() {
    std::vector<Port> arguments(crossings_.size());
    absl::flat_hash_map<std::pair<uint32_t, Port>, Port> known;
    for (size_t i = 0; i < crossings_.size(); ++i) {
      const Edge& edge = crossings_[i];
      if (edge.is_control() || group_of_[edge.to] == kNoGroup) continue;
      const DType type = CrossingType(edge);
      Port& argument = known[{group_of_[edge.to], edge.source()}];
      if (!argument) {
        Group& group = groups_[group_of_[edge.to]];
        argument = group.function->AddArgument(
            Format("{}_{}_arg", graph_[edge.from].name(), edge.output), type);
        group.inputs.push_back(edge.source());
      }
      arguments[i] = argument;
    }
    return arguments;
  }

  void CopyMembers(const Group& group) {
    Graph& body = group.function->body;
    constexpr size_t kAhead = 8;  // Entering a name waits for memory, unless it was announced.
    for (size_t i = 0; i < group.members.size(); ++i) {
      if (i + kAhead < group.members.size()) {
        GraphWire::ExpectName(body, graph_[group.members[i + kAhead]].name());
      }
      const NodeId member = group.members[i];
      const Form& form = *MembershipOf(member).unmarked;
      copy_of_[member] = body.CopyNode(graph_, member);
      body.SetForm(copy_of_[member], form);
      group.function->stateful |= form.stateful();
    }
    for (const NodeId member : group.members) {
      for (const Edge edge : graph_.inputs(member)) {
        if (group_of_[edge.from] != group_of_[member]) continue;
        if (edge.is_control()) {
          body.AddControlEdge(copy_of_[edge.from], copy_of_[member]);
        } else {
          body.SetInput(copy_of_[member], edge.input, {copy_of_[edge.from], edge.output});
        }
      }
    }
  }

  void Export(const Edge& edge) {
    Group& group = groups_[group_of_[edge.from]];
    if (edge.is_control()) {
      group.awaited.push_back(edge.from);
      return;
    }
    const DType type = CrossingType(edge);
    if (!result_of_.try_emplace(edge.source(), group.function->results.size()).second) return;
    group.producers.push_back(edge.from);
    group.function->AddResult(Format("{}_{}_result", graph_[edge.from].name(), edge.output),
                              {copy_of_[edge.from], edge.output}, type);
  }

  void AddControlResults(const Group& group, NodeSet& needed) {
    std::vector<NodeId> pending;
    const auto need = [&](NodeId root) {
      for (pending = {root}; !pending.empty();) {
        const NodeId node = pending.back();
        pending.pop_back();
        if (group_of_[node] != group_of_[root] || std::exchange(needed[node], true)) continue;
        for (const Edge edge : graph_.inputs(node)) {
          if (!needed[edge.from]) pending.push_back(edge.from);
        }
      }
    };
    absl::flat_hash_set<NodeId> listed;
    for (const NodeId node : group.awaited) {
      if (listed.insert(node).second) group.function->AddControlResult(copy_of_[node]);
      need(node);
    }
    if (!group.function->stateful) return;
    for (const NodeId node : group.producers) need(node);
    for (size_t i = group.members.size(); i-- > 0;) {
      const NodeId node = group.members[i];
      if (needed[node] || !graph_[node].form().stateful()) continue;
      group.function->AddControlResult(copy_of_[node]);
      need(node);
    }
  }

  void Rewrite() {
    for (Group& group : groups_) {
      const size_t results = group.function->results.size();
      options_.rewrite(group);
      const auto is_available = [&](Port input) {
        return group_of_.covers(input.node) &&
               (group_of_[input.node] == kNoGroup || result_of_.contains(input));
      };
      Require(group.function->results.size() == results &&
                  group.inputs.size() == group.function->arguments.size() &&
                  std::ranges::all_of(group.inputs, is_available),
              Cause::kInternal, "the rewrite of {} left its inputs or results out of step",
              group.group);
    }
  }

  NodeId Standing(NodeId node) const {
    return group_of_[node] == kNoGroup ? node : groups_[group_of_[node]].call;
  }
  Port Standing(Port port) const {
    if (group_of_[port.node] == kNoGroup) return port;
    return {Standing(port.node), static_cast<int32_t>(result_of_.at(port))};
  }

  void AddCall(Group& group) {
    const Function& function = *group.function;
    group.call = graph_.AddNode(function.name,
                                function.stateful ? "StatefulPartitionedCall" : "PartitionedCall",
                                std::vector<Port>(group.inputs.size()),
                                {{"Tin", AttrValue::Types(ArgumentTypes(function))},
                                 {"Tout", AttrValue::Types(ResultTypes(function))},
                                 {"f", AttrValue::Function(function.name)},
                                 {options_.attribute, AttrValue::String(group.group)}});
  }

  void Commit() {
    for (Group& group : groups_) {
      for (const NodeId member : group.members) graph_.RemoveNode(member);
      AddCall(group);
    }
    for (Group& group : groups_) {
      for (size_t i = 0; i < group.inputs.size(); ++i) {
        group.inputs[i] = Standing(group.inputs[i]);
        graph_.SetInput(group.call, static_cast<int>(i), group.inputs[i]);
      }
    }
    absl::flat_hash_set<std::pair<NodeId, NodeId>> joined;
    for (const Edge& edge : crossings_) {
      const NodeId from = Standing(edge.from);
      const NodeId to = Standing(edge.to);
      if (from == edge.from && to == edge.to) continue;
      if (edge.is_control()) {
        if (joined.insert({from, to}).second) graph_.AddControlEdge(from, to);
      } else if (to == edge.to) {
        graph_.SetInput(to, edge.input, Standing(edge.source()));
      }
    }
    if (!graph_.function_name().empty()) RedirectControlResults();
    DropDanglingColocations(graph_);
  }

  void RedirectControlResults() {
    auto& results = graph_.EditFunction(graph_.function_name()).control_results;
    for (Function::Result& result : results) result.node = Standing(result.node);
    absl::flat_hash_set<NodeId> listed;
    std::erase_if(results, [&](const auto& result) { return !listed.insert(result.node).second; });
  }

  Graph& graph_;
  const EncapsulateOptions& options_;
  std::vector<Group> groups_;
  absl::flat_hash_map<std::string_view, uint32_t> by_name_;
  FormTable<Membership> memberships_;
  NodeTable<uint32_t> group_of_;
  NodeTable<NodeId> copy_of_;
  std::vector<Edge> crossings_;
  absl::flat_hash_map<Port, size_t> result_of_;
};

}  // namespace

void Encapsulated::ReorderArguments(absl::Span<const size_t> order) {
  Require(order.size() == inputs.size() && IsPermutation(Dims(order.begin(), order.end())),
          Cause::kInternal, "the new order of the arguments of {} is not a permutation", group);
  Reorder(inputs, order);
  Reorder(function->arguments, order);
}

absl::StatusOr<std::vector<Encapsulated>> Encapsulate(Graph& graph,
                                                      const EncapsulateOptions& options) {
  return Guarded([&] { return Encapsulator(graph, options).Run(); });
}

namespace passes {

void Encapsulate(Graph& graph, const PassOptions& options) {
  OrThrow(trestle::Encapsulate(graph, {.attribute = options.cluster_attr}));
}

}  // namespace passes
}  // namespace trestle

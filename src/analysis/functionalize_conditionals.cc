// A V1 conditional has no frame. A Switch makes one of its outputs dead, deadness spreads along all
// edges, and a Merge ends it. So each node has a guard: the branches that must be taken for it to
// run. The outermost Merge nodes, and ControlTrigger nodes, are the "ends" of conditionals.
#include <algorithm>
#include <array>
#include <functional>
#include <queue>
#include <utility>

#include "analysis/functionalize_parts.h"
#include "trestle/base/limits.h"
#include "trestle/graph/walk.h"

namespace trestle::analysis {
namespace {

// A guard is its parent's, and one more branch.
struct Guard {
  int parent = 0;
  int depth = 0;
  int outermost = 0;  // The guard of depth one that it starts with.
  Port predicate;
  bool branch = false;
};
constexpr int kAlways = 0;
// Under branches that are not inside each other.
constexpr int kTangled = 1;

// An If, with its false branch and its true one.
struct Made {
  NodeId node;
  std::array<Function*, 2> branches;
};

class ConditionalConverter {
 public:
  explicit ConditionalConverter(Conversion& conversion)
      : conversion_(conversion),
        graph_(conversion.graph),
        order_(TopologicalOrder(graph_)),
        guard_(graph_, kAlways),
        first_branch_(graph_, kAlways),
        origin_(graph_),
        is_end_(graph_) {}

  void Run() {
    for (const NodeId node : order_) Visit(node);
    if (guards_.size() > 2) {
      SplitTriggers();
      BypassSwitches();
      for (const std::vector<NodeId>& ends : Schedule()) Convert(ends);
      for (const Made& made : made_) SetResultTypes(made);
      RemoveGuardedNodes();
    }
    for (const NodeId node : graph_.nodes()) {
      if (graph_[node].op() == "ControlTrigger" && conversion_.Selects(node)) {
        conversion_.Become(node, "NoOp");
      }
    }
  }

 private:
  bool IsBackEdge(const Edge& edge) const { return IsOp(graph_[edge.from], "NextIteration"); }

  int GuardOf(Port port) const {
    if (!guard_.covers(port.node)) return kAlways;
    const int first = first_branch_[port.node];
    return first == kAlways || port.index == kControl ? guard_[port.node]
                                                      : first + std::min(port.index, 1);
  }

  int Both(int a, int b) const {
    if (a == kTangled || b == kTangled) return kTangled;
    if (guards_[a].depth < guards_[b].depth) std::swap(a, b);
    if (b == kAlways) return a;
    int ancestor = a;
    while (guards_[ancestor].depth > guards_[b].depth) ancestor = guards_[ancestor].parent;
    return ancestor == b ? a : kTangled;
  }

  Port Origin(Port port) const { return origin_[port.node] ? origin_[port.node] : port; }

  void Visit(NodeId id) {
    const Node& node = graph_[id];
    if (node.op() == "_SwitchN" && conversion_.Selects(id)) {
      conversion_.Refuse(id, Cause::kUnsupported, "only a two-way Switch can become an If");
    }
    if (node.op() == "ControlTrigger") {
      triggers_.push_back(id);
      return;
    }
    if (IsOp(node, "Merge") && VisitMerge(id)) return;
    int& guard = guard_[id];
    for (const Edge edge : graph_.inputs(id)) {
      if (!IsBackEdge(edge)) guard = Both(guard, GuardOf(edge.source()));
    }
    if (node.op() == "Identity" && node.num_inputs() == 1)
      origin_[id] = Origin(graph_.input(id, 0));
    if (IsOp(node, "Switch") && node.num_inputs() == 2 && guard != kTangled &&
        (guard != kAlways || conversion_.Selects(id))) {
      first_branch_[id] = Branches(guard, Origin(graph_.input(id, 1)));
    }
  }

  // The guard of the false branch. That of the true one follows it.
  int Branches(int parent, Port predicate) {
    const auto [found, is_new] = branches_.emplace(std::pair(parent, predicate), guards_.size());
    if (!is_new) return found->second;
    const Guard outer = guards_[parent];
    Require(outer.depth < kMaxNesting, Cause::kLimit, "conditionals are nested more than {} deep",
            kMaxNesting);
    for (const bool branch : {false, true}) {
      const int outermost = parent == kAlways ? static_cast<int>(guards_.size()) : outer.outermost;
      guards_.push_back({parent, outer.depth + 1, outermost, predicate, branch});
    }
    return found->second;
  }

  // False for a Merge that ends no conditional of ours.
  bool VisitMerge(NodeId id) {
    const int inputs = graph_[id].num_inputs();
    const int a = GuardOf(graph_.input(id, 0));
    const int b = GuardOf(graph_.input(id, inputs - 1));
    if (a == kAlways && b == kAlways && !conversion_.Selects(id)) return false;
    if (inputs == 1 && !UsesIndex(id)) {
      conversion_.Become(id, "Identity", graph_[id].output_type(0));
      return false;
    }
    if (inputs != 2 || std::min(a, b) <= kTangled || (a ^ b) != 1) {
      conversion_.Refuse(id, Cause::kUnsupported,
                         "its inputs are not the two branches of one conditional");
    }
    guard_[id] = guards_[a].parent;
    is_end_[id] = guard_[id] == kAlways;
    return true;
  }

  bool UsesIndex(NodeId merge) const {
    for (const Edge use : graph_.uses(merge)) {
      if (use.output == 1) return true;
    }
    return false;
  }

  // Gives each control edge that leaves a conditional an end of its own.
  void SplitTriggers() {
    for (const NodeId trigger : triggers_) {
      for (const Edge edge : graph_.control_inputs(trigger)) {
        if (GuardOf(edge.source()) == kAlways) continue;
        if (guard_[edge.from] == kTangled) {
          conversion_.Refuse(edge.from, Cause::kUnsupported, "it is in two unrelated conditionals");
        }
        const NodeId end = conversion_.AddBeside(edge.from, "done", "NoOp", {}, {});
        graph_.AddControlEdge(edge.from, end);
        graph_.MoveSource(edge.id, {end});
      }
    }
    is_end_.Grow(graph_, true);
  }

  // What waits for an outermost Switch itself is in no branch, and stays when the Switch goes.
  void BypassSwitches() {
    for (const NodeId node : order_) {
      if (SideOf(node) != Outliner::Side::kGate) continue;
      NodeId reached = kNoNode;
      for (const Edge use : graph_.uses(node)) {
        if (!use.is_control()) continue;
        if (reached == kNoNode) {
          reached = conversion_.AddBeside(node, "reached", "NoOp", {}, {});
          for (const Edge input : graph_.inputs(node)) graph_.AddControlEdge(input.from, reached);
        }
        graph_.MoveSource(use.id, {reached});
      }
    }
    guard_.Grow(graph_, kAlways);
    first_branch_.Grow(graph_, kAlways);
    is_end_.Grow(graph_, false);
  }

  // One node that stands for each node's conditional: all that its branches, ends and predicate
  // join.
  NodeTable<NodeId> Conditionals() const {
    NodeTable<NodeId> leader(graph_);
    for (const NodeId node : graph_.nodes()) leader[node] = node;
    const auto find = [&](NodeId node) {
      while (leader[node] != node) node = leader[node] = leader[leader[node]];
      return node;
    };
    absl::flat_hash_map<Port, NodeId> by_predicate;
    for (const NodeId node : graph_.nodes()) {
      if (guard_[node] == kTangled) continue;
      for (const Edge edge : graph_.inputs(node)) {
        if (GuardOf(edge.source()) != kAlways) leader[find(node)] = find(edge.from);
      }
      if (guard_[node] == kAlways && first_branch_[node] != kAlways) {
        leader[find(node)] = find(by_predicate.emplace(graph_.input(node, 1), node).first->second);
      }
    }
    for (const NodeId node : graph_.nodes()) leader[node] = find(node);
    return leader;
  }

  // The ends of each If. A conditional stays whole unless some of its ends depend on others, as
  // those of its gradient do. Running everything else first shows which ends can go together.
  std::vector<std::vector<NodeId>> Schedule() const {
    const NodeTable<NodeId> leader = Conditionals();
    NodeTable<int> waiting(graph_, 0);
    NodeTable<int> unready_ends(graph_, 0);
    NodeSet scheduled(graph_);
    std::vector<NodeId> runnable;
    for (const NodeId node : graph_.nodes()) {
      for (const Edge edge : graph_.inputs(node)) waiting[node] += IsBackEdge(edge) ? 0 : 1;
      if (waiting[node] == 0) runnable.push_back(node);
      if (is_end_[node]) ++unready_ends[leader[node]];
    }
    absl::flat_hash_map<NodeId, std::vector<NodeId>> ready;
    // By whether the conditional still lacks ends, then by the age of an end.
    using Choice = std::pair<bool, NodeId>;
    std::priority_queue<Choice, std::vector<Choice>, std::greater<>> choices;
    std::vector<std::vector<NodeId>> groups;
    while (!runnable.empty() || !choices.empty()) {
      if (runnable.empty()) {
        const NodeId end = choices.top().second;
        choices.pop();
        if (scheduled[end]) continue;
        runnable = std::exchange(ready[leader[end]], {});
        std::ranges::sort(runnable);
        for (const NodeId member : runnable) scheduled[member] = true;
        groups.push_back(runnable);
        continue;
      }
      const NodeId node = runnable.back();
      runnable.pop_back();
      for (const Edge use : graph_.uses(node)) {
        if (IsBackEdge(use) || --waiting[use.to] != 0) continue;
        (is_end_[use.to] ? ready[leader[use.to]] : runnable).push_back(use.to);
        if (is_end_[use.to]) choices.emplace(--unready_ends[leader[use.to]] != 0, use.to);
      }
    }
    return groups;
  }

  Outliner::Side SideOf(NodeId node) const {
    if (GuardOf({node, kControl}) != kAlways) return Outliner::Side::kInside;
    return GuardOf({node, 0}) != kAlways ? Outliner::Side::kGate : Outliner::Side::kOutside;
  }

  void Convert(absl::Span<const NodeId> ends) {
    Outliner outliner(
        conversion_,
        [this](NodeId node) {
          return ran_in_.contains(node) ? Outliner::Side::kOutside : SideOf(node);
        },
        [this](Port port) { return Exported(port); });
    const std::string_view name = graph_[ends[0]].name();
    std::array<Outliner::Part, 2> parts = {
        {{.name = Format("{}_else", name)}, {.name = Format("{}_then", name)}}};
    std::vector<DType> types;
    const int first = guards_[GuardOf((*graph_.inputs(ends[0])).source())].outermost;
    for (const NodeId end : ends) {
      if (graph_[end].num_inputs() > 0) types.push_back(graph_[end].output_type(0));
      for (const Edge edge : graph_.inputs(end)) {
        const int guard = GuardOf(edge.source());
        const int outermost = guards_[guard].outermost;
        if (guard != kAlways && (outermost | 1) != (first | 1)) {
          conversion_.Refuse(end, Cause::kUnsupported, "it waits for another conditional's branch");
        }
        Outliner::Part& part = parts[outermost & 1];
        edge.is_control() ? part.control_results.push_back(edge.from)
                          : part.results.push_back(edge.source());
      }
    }
    for (Outliner::Part& part : parts) outliner.Collect(part);

    const Port predicate =
        outliner.gates().empty() ? guards_[first].predicate : graph_.input(outliner.gates()[0], 1);
    for (const NodeId gate : outliner.gates()) {
      if (graph_.input(gate, 1) != predicate) outliner.WaitFor(graph_.input(gate, 1).node);
    }
    std::vector<Port> inputs = outliner.arguments();
    inputs.insert(inputs.begin(), predicate);
    const std::array branches = {&outliner.Build(parts[0], types),
                                 &outliner.Build(parts[1], types)};
    const NodeId node =
        conversion_.AddBeside(ends[0], "If", outliner.stateful() ? "If" : "StatelessIf", inputs,
                              {{"Tcond", AttrValue::Type(DType::kBool)},
                               {"Tin", AttrValue::Types(outliner.types())},

                               {"then_branch", AttrValue::Function(branches[1]->name)},
                               {"else_branch", AttrValue::Function(branches[0]->name)}});
    outliner.AddWaits(node);
    made_.push_back({node, branches});
    for (const Outliner::Part& part : parts) {
      for (const NodeId member : part.nodes) {
        if (graph_[member].form().stateful() && guards_[GuardOf({member, kControl})].depth == 1) {
          ran_in_[member] = {made_.size() - 1, part.copies.at(member)};
        }
      }
    }
    int output = 0;
    for (const NodeId end : ends) {
      for (const Edge edge : graph_.control_inputs(end)) graph_.RemoveEdge(edge.id);
      if (graph_[end].num_inputs() == 0) {
        graph_.AddControlEdge(node, end);
      } else {
        ReplaceMerge(end, {node, output++}, predicate);
      }
    }
  }

  // The gradient of a conditional uses the tensors of its branches. It computes most of them again,
  // but what a stateful node gave has to come out of the If that ran it.
  Port Exported(Port port) {
    const auto found = ran_in_.find(port.node);
    if (found == ran_in_.end()) return port;
    const auto [index, copy] = found->second;
    const Made& made = made_[index];
    if (port.index == kControl) return {made.node, kControl};
    const int branch = GuardOf(port) & 1;
    const DType type = graph_.type(port);
    Function& other = *made.branches[1 - branch];
    const NodeId filler = other.body.AddNode(
        "unused", "FakeParam", {},
        {{"dtype", AttrValue::Type(type)}, {"shape", AttrValue::OfShape(Shape())}});
    const int output = static_cast<int>(other.results.size());
    other.AddResult(Format("result{}", output), {filler}, type);
    made.branches[branch]->AddResult(Format("result{}", output), {copy, port.index}, type);
    return {made.node, output};
  }

  void SetResultTypes(const Made& made) {
    std::vector<DType> types(made.branches[0]->results.size());
    for (size_t i = 0; i < types.size(); ++i) types[i] = made.branches[0]->result_type(i);
    graph_.SetAttr(made.node, "Tout", AttrValue::Types(types));
  }

  void ReplaceMerge(NodeId merge, Port value, Port predicate) {
    if (UsesIndex(merge)) {
      Port second_taken = predicate;
      if (guards_[GuardOf(graph_.input(merge, 0))].branch) {
        second_taken = {conversion_.AddBeside(merge, "not", "LogicalNot", {predicate}, {})};
      }
      const NodeId index = conversion_.AddBeside(
          merge, "index", "Cast", {second_taken},
          {{"SrcT", AttrValue::Type(DType::kBool)}, {"DstT", AttrValue::Type(DType::kI32)}});
      graph_.AddControlEdge(merge, index);
      for (const Edge use : graph_.uses(merge)) {
        if (use.output == 1) graph_.MoveSource(use.id, {index});
      }
    }
    conversion_.Become(merge, "Identity", graph_[merge].output_type(0));
    graph_.SetInputs(merge, {value});
  }

  void RemoveGuardedNodes() {
    for (const NodeId node : graph_.nodes()) {
      if (SideOf(node) == Outliner::Side::kOutside) continue;
      if (graph_[node].op() == "_Retval") {
        conversion_.Refuse(node, Cause::kUnsupported, "it has a value only if a branch is taken");
      }
      graph_.RemoveNode(node);
    }
  }

  Conversion& conversion_;
  Graph& graph_;
  std::vector<NodeId> order_;
  // Each even entry from the third on is a false branch, and is followed by its true one.
  std::vector<Guard> guards_{2};
  absl::flat_hash_map<std::pair<int, Port>, int> branches_;
  NodeTable<int> guard_;
  NodeTable<int> first_branch_;  // For a Switch: the guard of its output 0.
  NodeTable<Port> origin_;       // For an Identity: the tensor behind it.
  NodeSet is_end_;
  std::vector<NodeId> triggers_;
  std::vector<Made> made_;
  // For a stateful node directly in a branch: its If's place in made_, and its copy there.
  absl::flat_hash_map<NodeId, std::pair<size_t, NodeId>> ran_in_;
};

}  // namespace

void ConvertConditionals(Conversion& conversion) { ConditionalConverter(conversion).Run(); }

}  // namespace trestle::analysis

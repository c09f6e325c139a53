#include "analysis/deadness.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graph/sources.h"

namespace trestle {
namespace {

// A predicate is a conjunction of literals. A literal says that a selector has picked one of its
// branches, or stands for a condition that has no such form.
using Literal = uint32_t;
using Literals = std::vector<Literal>;  // Sorted.
using Predicate = uint32_t;
constexpr Predicate kAlways = 0;

class Predicates {
 public:
  Predicates() { Intern({}); }

  const Literals& operator[](Predicate predicate) const { return sets_[predicate]; }
  uint32_t frame(Literal literal) const { return literals_[literal].frame; }

  Predicate Intern(const Literals& literals) {
    const auto [found, is_new] = ids_.try_emplace(literals, sets_.size());
    if (is_new) sets_.push_back(literals);
    return found->second;
  }

  // The first of `count` literals, of which exactly one holds.
  Literal NewChoice(uint32_t frame, uint32_t count) {
    const auto first = static_cast<Literal>(literals_.size());
    literals_.insert(literals_.end(), count, {frame, first, count});
    return first;
  }

  Predicate And(Predicate a, Predicate b) {
    if (a == b || b == kAlways) return a;
    if (a == kAlways) return b;
    const auto key = std::minmax(a, b);
    if (const auto found = products_.find(key); found != products_.end()) return found->second;
    Literals both;
    std::ranges::set_union(sets_[a], sets_[b], std::back_inserter(both));
    // Long conjunctions would make a chain of conditionals quadratic.
    constexpr size_t kMaxLiterals = 64;
    if (both.size() > kMaxLiterals) {
      uint32_t innermost = 0;
      for (const Literal literal : both) innermost = std::max(innermost, frame(literal));
      both = {Symbol(innermost, {Intern(both)})};
    }
    return products_[key] = Intern(both);
  }

  Predicate Or(uint32_t frame, std::vector<Predicate> terms) {
    std::ranges::sort(terms);
    terms.erase(std::ranges::unique(terms).begin(), terms.end());
    Literals common = sets_[terms.front()];
    for (const Predicate term : terms) {
      std::erase_if(common, [&](Literal l) { return !std::ranges::binary_search(sets_[term], l); });
    }
    const Predicate shared = Intern(common);
    absl::flat_hash_map<Literal, uint32_t> branches_seen;
    for (const Predicate term : terms) {
      Literals rest;
      std::ranges::set_difference(sets_[term], common, std::back_inserter(rest));
      if (rest.empty()) return shared;
      const LiteralInfo& info = literals_[rest.front()];
      if (rest.size() == 1 && ++branches_seen[info.first] == info.count) return shared;
    }
    return And(shared, Intern({Symbol(frame, terms)}));
  }

  // One literal for each distinct list of terms.
  Literal Symbol(uint32_t frame, std::vector<Predicate> terms) {
    const auto [found, is_new] = symbols_.try_emplace({frame, std::move(terms)});
    if (is_new) found->second = NewChoice(frame, 2);
    return found->second;
  }

 private:
  struct LiteralInfo {
    uint32_t frame;
    Literal first;
    uint32_t count;
  };
  std::vector<LiteralInfo> literals_;
  std::vector<Literals> sets_;
  absl::flat_hash_map<Literals, Predicate> ids_;
  absl::flat_hash_map<std::pair<Predicate, Predicate>, Predicate> products_;
  absl::flat_hash_map<std::pair<uint32_t, std::vector<Predicate>>, Literal> symbols_;
};

enum class Role : uint8_t {
  kPlain,
  kIdentity,
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNext,
  kTrigger,
  kRecv
};

Role RoleOf(const Form& form) {
  std::string_view op = form.op;
  if (!form.typed() || form.is_call) return Role::kPlain;
  if (op.starts_with("Ref")) op.remove_prefix(3);
  constexpr std::pair<std::string_view, Role> kRoles[] = {{"Identity", Role::kIdentity},
                                                          {"Switch", Role::kSwitch},
                                                          {"_SwitchN", Role::kSwitch},
                                                          {"Merge", Role::kMerge},
                                                          {"_XlaMerge", Role::kMerge},
                                                          {"Enter", Role::kEnter},
                                                          {"Exit", Role::kExit},
                                                          {"NextIteration", Role::kNext},
                                                          {"ControlTrigger", Role::kTrigger},
                                                          {"_Recv", Role::kRecv},
                                                          {"_HostRecv", Role::kRecv}};
  const auto* found = std::ranges::find(kRoles, op, &std::pair<std::string_view, Role>::first);
  return found == std::end(kRoles) ? Role::kPlain : found->second;
}

// A loop is regular if each variable that enters it alive stays so for as long as the one LoopCond
// holds. That is assumed at first, and checked once the back edges are known.
class Analysis {
 public:
  Analysis(const Graph& graph, absl::FunctionRef<bool(uint32_t)> is_regular)
      : graph_(graph), is_regular_(is_regular), states_(graph) {}

  void Visit(NodeId node) {
    State& state = states_[node];
    state.selector = {node, 0};
    const Role role = RoleAt(node);
    for (const Edge edge : graph_.inputs(node)) {
      if (IsBack(edge)) continue;
      state.frame = std::max(state.frame, states_[edge.from].frame);
      if (role != Role::kMerge) state.alive = predicates_.And(state.alive, Along(edge));
    }
    switch (role) {
      case Role::kIdentity:
        state.selector = SelectorOf(graph_.input(node, 0));
        break;
      case Role::kSwitch:
        VisitSwitch(node, state);
        break;
      case Role::kMerge:
        VisitMerge(node, state);
        break;
      case Role::kEnter:
        VisitEnter(node, state);
        break;
      case Role::kExit:
        VisitExit(node, state);
        break;
      case Role::kTrigger:
        state.alive = kAlways;
        break;
      case Role::kRecv:
        state.alive = predicates_.And(state.alive, Unknown(state.frame));
        break;
      case Role::kPlain:
      case Role::kNext:
        break;
    }
  }

  // The frames that were taken to be regular, and are not.
  std::vector<uint32_t> Refuted() {
    std::vector<uint32_t> refuted;
    for (const Edge& edge : back_edges_) {
      const State& merge = states_[edge.to];
      const Frame& frame = frames_[merge.frame];
      if (is_regular_(merge.frame) &&
          (frame.conditions != 1 || Along(edge) != predicates_.And(merge.alive, frame.goes_on))) {
        refuted.push_back(merge.frame);
      }
    }
    return refuted;
  }

  Deadness Finish() {
    Deadness result{.fate = NodeTable<uint32_t>(graph_)};
    absl::flat_hash_map<std::pair<uint32_t, Predicate>, uint32_t> fates = {{{0, kAlways}, 0}};
    for (const NodeId node : graph_.nodes()) {
      const State& state = states_[node];
      result.fate[node] = fates.try_emplace({state.frame, state.alive}, fates.size()).first->second;
    }
    for (size_t i = 1; i < frames_.size(); ++i) result.loops.push_back(std::move(frames_[i]));
    return result;
  }

 private:
  struct State {
    uint32_t frame = 0;  // Of its outputs. A frame's number is larger than its parent's.
    Predicate alive = kAlways;
    Literal first_branch = 0;  // Of a Switch.
    Port selector;             // Its value, behind any Identity nodes.
  };
  struct Frame : Deadness::Loop {
    uint32_t parent = 0;
    int conditions = 0;
    Literal stops = 0;
    Predicate goes_on = kAlways;
  };

  Role RoleAt(NodeId node) {
    const Form& form = graph_[node].form();
    const bool complete = std::cmp_equal(graph_[node].num_inputs(), form.input_types.size());
    return complete ? roles_.Get(form, RoleOf) : Role::kPlain;
  }
  bool IsBack(const Edge& edge) { return RoleAt(edge.from) == Role::kNext; }
  Port SelectorOf(Port port) {
    return RoleAt(port.node) == Role::kIdentity ? states_[port.node].selector : port;
  }
  Predicate Unknown(uint32_t frame) {
    return predicates_.Intern({predicates_.NewChoice(frame, 2)});
  }

  Predicate Along(const Edge& edge) {
    const State& source = states_[edge.from];
    if (edge.is_control() || RoleAt(edge.from) != Role::kSwitch) return source.alive;
    RequireSource(graph_, edge);
    return predicates_.And(source.alive, predicates_.Intern({source.first_branch + edge.output}));
  }

  void VisitSwitch(NodeId node, State& state) {
    const Port selector = SelectorOf(graph_.input(node, 1));
    const int branches = graph_[node].num_outputs();
    const auto [choice, is_new] = choices_.try_emplace({selector, branches});
    if (is_new) choice->second = predicates_.NewChoice(state.frame, branches);
    state.first_branch = choice->second;
    if (!is_new || branches != 2 || graph_[selector.node].op() != "LoopCond") return;
    Frame& frame = frames_[state.frame];
    ++frame.conditions;
    frame.stops = state.first_branch;
    frame.goes_on =
        predicates_.And(states_[selector.node].alive, predicates_.Intern({frame.stops + 1}));
  }

  void VisitMerge(NodeId node, State& state) {
    std::vector<Predicate> terms;
    bool heads_loop = false;
    for (const Edge edge : graph_.data_inputs(node)) {
      if (IsBack(edge)) {
        back_edges_.push_back(edge);
        heads_loop = true;
      } else {
        terms.push_back(Along(edge));
      }
    }
    state.alive = terms.empty() || (heads_loop && !is_regular_(state.frame))
                      ? Unknown(state.frame)
                      : predicates_.Or(state.frame, std::move(terms));
  }

  void VisitEnter(NodeId node, State& state) {
    const std::string_view name = graph_[node].attr("frame_name").string();
    const auto [child, is_new] = children_.try_emplace({state.frame, name}, frames_.size());
    if (is_new) frames_.emplace_back().parent = state.frame;
    state.frame = child->second;
    frames_[state.frame].enters.push_back(node);
    // The first value of a loop variable exists in one iteration only, which matters to any
    // consumer but its Merge.
    if (graph_[node].attr("is_constant").boolean()) return;
    for (const Edge use : graph_.uses(node)) {
      if (RoleAt(use.to) != Role::kMerge) state.alive = Unknown(state.frame);
    }
  }

  void VisitExit(NodeId node, State& state) {
    const uint32_t inner = state.frame;
    if (inner == 0) return;
    Frame& frame = frames_[inner];
    frame.exits.push_back(node);
    state.frame = frame.parent;
    Literals outside;
    Literals inside;
    for (const Literal literal : predicates_[state.alive]) {
      (predicates_.frame(literal) == inner ? inside : outside).push_back(literal);
    }
    Predicate alive = predicates_.Intern(outside);
    if (frame.conditions != 1 || inside != Literals{frame.stops}) {
      const Literal leaves = predicates_.Symbol(frame.parent, {state.alive});
      alive = predicates_.And(alive, predicates_.Intern({leaves}));
    }
    state.alive = alive;
  }

  const Graph& graph_;
  absl::FunctionRef<bool(uint32_t)> is_regular_;
  Predicates predicates_;
  NodeTable<State> states_;
  FormTable<Role> roles_;
  std::vector<Frame> frames_{1};
  std::vector<Edge> back_edges_;
  absl::flat_hash_map<std::pair<uint32_t, std::string_view>, uint32_t> children_;
  absl::flat_hash_map<std::pair<Port, int>, Literal> choices_;
};

}  // namespace

Deadness AnalyzeDeadness(const Graph& graph, absl::Span<const NodeId> order) {
  FormTable<Role> roles;
  if (std::ranges::all_of(order, [&](NodeId node) {
        return roles.Get(graph[node].form(), RoleOf) <= Role::kIdentity;
      })) {
    return {.fate = NodeTable<uint32_t>(graph)};
  }
  constexpr int kHopefulRounds = 3;
  absl::flat_hash_set<uint32_t> irregular;
  for (int round = 0;; ++round) {
    const auto is_regular = [&](uint32_t frame) {
      return round < kHopefulRounds && !irregular.contains(frame);
    };
    Analysis analysis(graph, is_regular);
    for (const NodeId node : order) analysis.Visit(node);
    const std::vector<uint32_t> refuted = analysis.Refuted();
    if (refuted.empty()) return analysis.Finish();
    irregular.insert(refuted.begin(), refuted.end());
  }
}

}  // namespace trestle

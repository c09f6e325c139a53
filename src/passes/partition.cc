// First one sweep gives each node a level, which rises on every edge that leaves a color. What is
// connected within a level is a group, and these cannot form a cycle. For a single color no
// partition has fewer levels. Then the much smaller graph of groups is contracted edge by edge,
// keeping its topological order up to date as Pearce and Kelly do, within a linear budget.
#include "passes/partition.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace trestle {
namespace {

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }
  uint32_t Find(uint32_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }
  // The smaller root stays, and is returned.
  uint32_t Join(uint32_t a, uint32_t b) {
    a = Find(a);
    b = Find(b);
    return parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<uint32_t> parents_;
};

struct Group {
  uint32_t color = 0;
  uint32_t scope = 0;
  uint32_t level = 0;
  uint32_t rank = 0;  // In a topological order of the groups.
  int size = 0;
  bool reads_after_write = false;
  std::vector<NodeId> writers;
};
using Link = std::pair<uint32_t, uint32_t>;

// Moves the shorter list to the end of the longer.
template <typename T>
void Absorb(std::vector<T>& kept, std::vector<T> added) {
  if (added.size() > kept.size()) added.swap(kept);
  kept.append_range(added);
}

class Contraction {
 public:
  Contraction(const Graph& graph, const NodeTable<Affinity>& affinity,
              const NodeTable<uint32_t>& group_of, std::vector<Group> groups,
              const std::vector<Link>& links, int max_nodes)
      : graph_(graph),
        affinity_(affinity),
        group_of_(group_of),
        reached_(graph),
        groups_(std::move(groups)),
        sets_(groups_.size()),
        next_(groups_.size()),
        previous_(groups_.size()),
        visited_(groups_.size()),
        max_nodes_(max_nodes),
        budget_(kStepsForEachLink * std::ssize(links) + kSpareSteps) {
    for (const auto& [from, to] : links) {
      next_[from].push_back(to);
      previous_[to].push_back(from);
    }
  }

  DisjointSets Run(std::vector<Link> pending) && {
    for (size_t before = SIZE_MAX; pending.size() < before && budget_ > 0;) {
      before = pending.size();
      std::erase_if(pending, [&](const Link& link) { return TryToMerge(link); });
    }
    return std::move(sets_);
  }

 private:
  using Lists = std::vector<std::vector<uint32_t>>;
  static constexpr int64_t kStepsForEachLink = 64;
  static constexpr int64_t kSpareSteps = 1 << 22;

  // Returns whether the link needs no further try.
  bool TryToMerge(const Link& link) {
    const uint32_t from = sets_.Find(link.first);
    const uint32_t to = sets_.Find(link.second);
    const Group& a = groups_[from];
    const Group& b = groups_[to];
    if (--budget_ <= 0 || from == to || a.size > max_nodes_ - b.size ||
        (a.scope != b.scope && a.scope != 0 && b.scope != 0)) {
      return true;
    }
    std::vector<uint32_t> after;
    std::vector<uint32_t> before;
    if (!Search(next_, from, to, after)) return false;
    if (b.reads_after_write && WriteLeadsToRead(from, to)) return true;
    if (!after.empty()) Search(previous_, to, from, before);
    const uint32_t rank = after.empty() ? b.rank : Reorder(before, {a.rank, b.rank}, after);

    const uint32_t merged = sets_.Join(from, to);
    const uint32_t gone = std::max(from, to);
    Group& group = groups_[merged];
    group.scope = std::max(a.scope, b.scope);
    group.rank = rank;
    group.size = a.size + b.size;
    group.reads_after_write = a.reads_after_write || b.reads_after_write;
    Absorb(group.writers, std::move(groups_[gone].writers));
    Absorb(next_[merged], std::move(next_[gone]));
    Absorb(previous_[merged], std::move(previous_[gone]));
    return true;
  }

  // For two groups that no path joins through a third.
  bool WriteLeadsToRead(uint32_t from, uint32_t to) {
    ++search_;
    std::vector<NodeId> pending = groups_[from].writers;
    budget_ -= std::ssize(pending);
    while (!pending.empty()) {
      const NodeId node = pending.back();
      pending.pop_back();
      for (const Edge use : graph_.uses(node)) {
        --budget_;
        const uint32_t group = sets_.Find(group_of_[use.to]);
        if (group != from && group != to) continue;
        if (affinity_[use.to].use.reads) return true;
        if (std::exchange(reached_[use.to], search_) != search_) pending.push_back(use.to);
      }
    }
    return false;
  }

  // Collects what `start` leads to among the groups ranked between it and `goal`. Fails if one of
  // those leads to `goal`.
  bool Search(Lists& lists, uint32_t start, uint32_t goal, std::vector<uint32_t>& found) {
    const auto [low, high] = std::minmax(groups_[start].rank, groups_[goal].rank);
    ++search_;
    for (size_t done = 0; done <= found.size(); ++done) {
      const uint32_t at = done == 0 ? start : found[done - 1];
      budget_ -= std::ssize(lists[at]);
      std::erase_if(lists[at], [&](uint32_t other) { return sets_.Find(other) == at; });
      for (const uint32_t neighbor : lists[at]) {
        const uint32_t other = sets_.Find(neighbor);
        if (other == goal && at != start) return false;
        const uint32_t rank = groups_[other].rank;
        if (low < rank && rank < high && std::exchange(visited_[other], search_) != search_) {
          found.push_back(other);
        }
      }
    }
    return true;
  }

  // Deals the same ranks out again, and returns one that lies between the two lists.
  uint32_t Reorder(std::vector<uint32_t>& before, std::vector<uint32_t> ranks,
                   std::vector<uint32_t>& after) {
    for (std::vector<uint32_t>* list : {&before, &after}) {
      std::ranges::sort(*list, {}, [&](uint32_t group) { return groups_[group].rank; });
      for (const uint32_t group : *list) ranks.push_back(groups_[group].rank);
    }
    std::ranges::sort(ranks);
    for (size_t i = 0; i < before.size(); ++i) groups_[before[i]].rank = ranks[i];
    for (size_t i = 0; i < after.size(); ++i) groups_[after[i]].rank = ranks[before.size() + 2 + i];
    return ranks[before.size()];
  }

  const Graph& graph_;
  const NodeTable<Affinity>& affinity_;
  const NodeTable<uint32_t>& group_of_;
  NodeTable<uint32_t> reached_;
  std::vector<Group> groups_;
  DisjointSets sets_;
  Lists next_;
  Lists previous_;
  std::vector<uint32_t> visited_;
  uint32_t search_ = 0;
  int max_nodes_;
  int64_t budget_;
};

class Partitioner {
 public:
  Partitioner(const Graph& graph, const NodeTable<Affinity>& affinity, int max_nodes)
      : graph_(graph),
        affinity_(affinity),
        max_nodes_(max_nodes),
        states_(graph),
        group_of_(graph),
        components_(graph.node_limit()) {}

  Partition Run(absl::Span<const NodeId> order) {
    for (const NodeId node : order) AssignLevel(node);
    FormGroups(order);
    RankGroups();
    DisjointSets merged = Contract();

    Partition result{.group = NodeTable<uint32_t>(graph_, kUngrouped)};
    std::vector<uint32_t> numbers(groups_.size(), kUngrouped);
    for (const NodeId node : graph_.nodes()) {
      if (affinity_[node].color == 0) continue;
      uint32_t& number = numbers[merged.Find(group_of_[node])];
      if (number == kUngrouped) number = result.count++;
      result.group[node] = number;
    }
    return result;
  }

 private:
  struct State {
    uint32_t level = 0;
    bool placed = false;
    bool follows_write = false;           // A write is, or leads to, this node.
    bool follows_write_in_level = false;  // The same, within its level.
    bool reads_after_write = false;
  };

  bool Alike(NodeId a, NodeId b) const {
    return affinity_[a].color == affinity_[b].color && affinity_[a].scope == affinity_[b].scope;
  }

  void AssignLevel(NodeId node) {
    const Affinity& own = affinity_[node];
    State& state = states_[node];
    sources_.clear();
    for (const Edge edge : graph_.inputs(node)) {
      const State& source = states_[edge.from];
      if (!source.placed) continue;
      sources_.push_back(edge.from);
      const bool leaves =
          affinity_[edge.from].color != 0 &&
          (!Alike(edge.from, node) || (own.use.reads && source.follows_write_in_level));
      state.level = std::max(state.level, source.level + (leaves ? 1 : 0));
      state.follows_write |= source.follows_write;
    }
    for (const NodeId source : sources_) {
      if (own.color != 0 && states_[source].level == state.level && Alike(source, node)) {
        components_.Join(Index(source), Index(node));
        state.follows_write_in_level |= states_[source].follows_write_in_level;
      } else {
        links_.emplace_back(Index(source), Index(node));
      }
    }
    state.reads_after_write = own.use.reads && state.follows_write;
    state.follows_write |= own.use.writes;
    state.follows_write_in_level |= own.use.writes;
    state.placed = true;
  }

  // A component that is too large is cut along the topological order.
  void FormGroups(absl::Span<const NodeId> order) {
    std::vector<uint32_t> open(graph_.node_limit(), kUngrouped);
    bool was_cut = false;
    for (const NodeId node : order) {
      const State& state = states_[node];
      uint32_t& current = open[components_.Find(Index(node))];
      if (current == kUngrouped || groups_[current].size >= max_nodes_) {
        was_cut |= current != kUngrouped;
        current = groups_.size();
        groups_.push_back({affinity_[node].color, affinity_[node].scope, state.level});
      }
      Group& group = groups_[group_of_[node] = current];
      ++group.size;
      if (affinity_[node].use.writes) group.writers.push_back(node);
      group.reads_after_write |= state.reads_after_write;
    }
    if (was_cut) LinkPieces(order);
    for (auto& [from, to] : links_) {
      from = group_of_[NodeId{from}];
      to = group_of_[NodeId{to}];
    }
  }

  void LinkPieces(absl::Span<const NodeId> order) {
    for (const NodeId node : order) {
      for (const Edge edge : graph_.inputs(node)) {
        if (group_of_[edge.from] != group_of_[node] &&
            components_.Find(Index(edge.from)) == components_.Find(Index(node))) {
          links_.emplace_back(Index(edge.from), Index(node));
        }
      }
    }
  }

  // Within a level, the nodes without a color come first.
  void RankGroups() {
    std::vector<std::tuple<uint32_t, bool, uint32_t>> keys;
    keys.reserve(groups_.size());
    for (const Group& group : groups_)
      keys.emplace_back(group.level, group.color != 0, keys.size());
    std::ranges::sort(keys);
    for (uint32_t rank = 0; rank < keys.size(); ++rank)
      groups_[std::get<2>(keys[rank])].rank = rank;
  }

  DisjointSets Contract() {
    const auto joins_one_color = [&](const Link& link) {
      const uint32_t color = groups_[link.first].color;
      return color != 0 && color == groups_[link.second].color;
    };
    if (std::ranges::none_of(links_, joins_one_color)) return DisjointSets(groups_.size());
    std::ranges::sort(links_);
    links_.erase(std::ranges::unique(links_).begin(), links_.end());
    std::vector<Link> pending;
    std::ranges::copy_if(links_, std::back_inserter(pending), joins_one_color);
    return Contraction(graph_, affinity_, group_of_, groups_, links_, max_nodes_)
        .Run(std::move(pending));
  }

  const Graph& graph_;
  const NodeTable<Affinity>& affinity_;
  int max_nodes_;
  NodeTable<State> states_;
  NodeTable<uint32_t> group_of_;
  DisjointSets components_;
  std::vector<NodeId> sources_;
  std::vector<Group> groups_;
  std::vector<Link> links_;  // Between nodes at first, and then between their groups.
};

}  // namespace

Partition PartitionGraph(const Graph& graph, absl::Span<const NodeId> order,
                         const NodeTable<Affinity>& affinity, int max_nodes) {
  return Partitioner(graph, affinity, max_nodes).Run(order);
}

}  // namespace trestle

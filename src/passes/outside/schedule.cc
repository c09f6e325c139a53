#include "passes/outside/schedule.h"

#include <deque>
#include <utility>

#include "trestle/graph/walk.h"

namespace trestle::outside {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& body, const NodeTable<uint32_t>& group_of, uint32_t group_limit,
            const absl::flat_hash_map<NodeId, NodeId>& twins)
      : body_(body), group_of_(group_of), twins_(twins), waits_(body, 0), groups_(group_limit) {}

  std::vector<Step> Run() {
    for (const NodeId node : body_.nodes()) {
      const uint32_t group = group_of_[node];
      for (const Edge edge : body_.inputs(node)) {
        ++waits_[node];
        if (group >= kAutomatic && group_of_[edge.from] != group) ++groups_[group].outside_waits;
      }
    }
    for (const NodeId node : body_.nodes()) {
      if (waits_[node] == 0) Ready(node);
    }
    // The device goes as far as it can before each step, which leaves the most groups whole.
    do {
      RunDevice();
    } while (RunHost());
    if (finished_ != body_.num_nodes()) {
      TopologicalOrder(body_);  // Shows the cycle.
      Fail(Cause::kUnsupported, "{} has a V1 loop that is not a While", body_.function_name());
    }
    return std::move(steps_);
  }

 private:
  struct Group {
    std::vector<NodeId> ready;
    uint32_t outside_waits = 0;
  };

  void Ready(NodeId node) {
    const uint32_t id = group_of_[node];
    if (id == kTwin) return;
    Group& group = groups_[id];
    group.ready.push_back(node);
    if (id != kDevice && group.ready.size() == 1) {
      (group.outside_waits == 0 ? whole_ : started_).push_back(id);
    }
  }

  void Finish(NodeId node) {
    ++finished_;
    for (const Edge use : body_.uses(node)) {
      const uint32_t id = group_of_[use.to];
      if (id >= kAutomatic && id != group_of_[node] && --groups_[id].outside_waits == 0) {
        whole_.push_back(id);
      }
      if (--waits_[use.to] == 0) Ready(use.to);
    }
  }

  void RunDevice() {
    std::vector<NodeId>& ready = groups_[kDevice].ready;
    while (!ready.empty()) {
      const NodeId node = ready.back();
      ready.pop_back();
      if (body_[node].form().has_callees && twins_.contains(node)) {
        mirrored_.push_back(node);
      } else {
        Finish(node);
      }
    }
  }

  bool RunHost() {
    if (RunFirstOf(whole_)) return true;
    if (!mirrored_.empty()) {
      const NodeId node = mirrored_.front();
      mirrored_.pop_front();
      steps_.push_back({kTwin, {twins_.at(node)}, node});
      Finish(node);
      Finish(twins_.at(node));
      return true;
    }
    // Some group must be split, and nobody asked for the automatic one to be whole.
    return RunGroup(kAutomatic) || RunFirstOf(started_);
  }

  bool RunFirstOf(std::deque<uint32_t>& candidates) {
    while (!candidates.empty()) {
      const uint32_t id = candidates.front();
      candidates.pop_front();
      if (RunGroup(id)) return true;
    }
    return false;
  }

  bool RunGroup(uint32_t id) {
    std::vector<NodeId>& ready = groups_[id].ready;
    if (ready.empty()) return false;
    // NOLINTNEXTLINE(modernize-loop-convert): finishing a node appends to the list.
    for (size_t i = 0; i < ready.size(); ++i) Finish(ready[i]);
    steps_.push_back({id, std::exchange(ready, {})});
    return true;
  }

  const Graph& body_;
  const NodeTable<uint32_t>& group_of_;
  const absl::flat_hash_map<NodeId, NodeId>& twins_;
  NodeTable<uint32_t> waits_;
  std::vector<Group> groups_;
  // Groups that wait for nothing outside, and groups with some node that can run.
  std::deque<uint32_t> whole_;
  std::deque<uint32_t> started_;
  std::deque<NodeId> mirrored_;
  std::vector<Step> steps_;
  size_t finished_ = 0;
};

}  // namespace

std::vector<Step> Schedule(const Graph& body, const NodeTable<uint32_t>& group_of,
                           uint32_t group_limit, const absl::flat_hash_map<NodeId, NodeId>& twins) {
  return Scheduler(body, group_of, group_limit, twins).Run();
}

}  // namespace trestle::outside

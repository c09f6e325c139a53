#include "trestle/graph/tables.h"

#include <algorithm>

#include "trestle/base/limits.h"

namespace trestle {

std::vector<uint32_t> PortOffsets(const Graph& graph) {
  // Uses count too, so that even a malformed graph cannot index outside a table.
  std::vector<uint32_t> offsets(graph.node_limit() + 1);
  for (const NodeId node : graph.nodes()) {
    uint32_t& own = offsets[Index(node)];
    own = std::max<uint32_t>(own, graph[node].num_outputs());
    for (const Edge edge : graph.data_inputs(node)) {
      if (edge.from == kNoNode) continue;
      uint32_t& count = offsets[Index(edge.from)];
      count = std::max<uint32_t>(count, edge.output + 1);
    }
  }
  int64_t total = 0;
  for (uint32_t& offset : offsets) total += std::exchange(offset, static_cast<uint32_t>(total));
  const int64_t most = kMaxExpandedNodes + (8 * std::ssize(offsets));
  Require(total <= most, Cause::kLimit, "the nodes have {} outputs, past the limit of {}", total,
          most);
  return offsets;
}

void FormPlaces::Add(uint32_t id, uint32_t place) {
  if (++used_ * 2 > slots_.size()) {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 4))) {
      if (slot.place != kAbsent) slots_[Probe(slot.id)] = slot;
    }
  }
  slots_[Probe(id)] = {id, place};
}

}  // namespace trestle

// Divides nodes into few, large groups, each of which can become one node without making a cycle.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/resources.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle {

struct Affinity {
  uint32_t color = 0;  // Only nodes of one color share a group. Zero is for a node that joins none.
  uint32_t scope = 0;  // The same, but zero goes with any other.
  ResourceUse use;
};

inline constexpr uint32_t kUngrouped = UINT32_MAX;

struct Partition {
  NodeTable<uint32_t> group;  // Numbered in the order of their first members.
  uint32_t count = 0;
};

// Groups grow along edges, to at most `max_nodes`, and in none does a read follow a write. `order`
// is topological; edges out of NextIteration are ignored. Takes near-linear time.
Partition PartitionGraph(const Graph& graph, absl::Span<const NodeId> order,
                         const NodeTable<Affinity>& affinity, int max_nodes);

}  // namespace trestle

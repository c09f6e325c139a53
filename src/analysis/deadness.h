// Which nodes of a graph with V1 control flow are sure to run together.
#pragma once

#include <cstdint>
#include <vector>

#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle {

struct Deadness {
  struct Loop {
    std::vector<NodeId> enters;
    std::vector<NodeId> exits;
  };

  // Nodes with the same number are in one frame, and in each of its iterations either all run or
  // all are dead. Zero is for those at the top level that always run.
  NodeTable<uint32_t> fate;
  std::vector<Loop> loops;
};

// `order` is topological.
Deadness AnalyzeDeadness(const Graph& graph, absl::Span<const NodeId> order);

}  // namespace trestle

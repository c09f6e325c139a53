// Generated graphs for the benchmarks. Each has one feed, "x", and one fetch, "y".
#pragma once

#include <cstdint>

#include "trestle/graph/graph.h"

namespace trestle::bench {

enum class Layout : uint8_t {
  kDeep,   // One residual layer after another.
  kWide,   // Layers side by side, which all read the feed, and one node that sums them.
  kCalls,  // Like kDeep, but each layer is a call that launches one function on a device.
};

// About `nodes` nodes. With `for_tpu` they are one TPU cluster, in which every hundredth node is a
// host group that feeds another.
Graph MakeGraph(Layout layout, int64_t nodes, bool for_tpu);

}  // namespace trestle::bench

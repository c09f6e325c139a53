// Generated graphs for the benchmarks. Each has one feed, "x", and one fetch, "y".
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trestle::bench {

enum class Layout : uint8_t {
  kDeep,       // One residual layer after another.
  kReversed,   // The same, with the nodes listed last to first.
  kWide,       // Layers side by side, which all read the feed, and one node that sums them.
  kCalls,      // Each layer is a call of one function.
  kFunctions,  // Each layer is a function of its own.
  kNested,     // Each function holds a layer and calls the next, 50 deep.
  kGroups,     // Like kDeep, with a host group in every other layer.
  kClusters,   // A cluster for every two layers.
  kReplicas,   // Layers side by side, each with an input and an output for each of 1,024 replicas.
  kWeights,    // 4 MiB of constants for every five nodes.
};
inline constexpr std::array<std::string_view, 10> kLayoutNames = {
    "deep",   "reversed", "wide",     "calls",    "functions",
    "nested", "groups",   "clusters", "replicas", "weights"};

enum class Marks : uint8_t {
  kNone,
  kTpu,       // TPU clusters. Unless the layout says more, one node in a hundred is a host group.
  kLaunches,  // Each call launches its function on a device.
};

struct Sample {
  std::string graph_def;
  int64_t nodes = 0;  // As if each call were inlined.
  std::vector<std::string> devices;
};

// About `nodes` nodes.
Sample MakeSample(Layout layout, int64_t nodes, Marks marks);

}  // namespace trestle::bench

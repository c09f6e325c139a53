// Moves a cluster's host nodes into a function of their own.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "passes/outside/region.h"
#include "trestle/bridge_report.h"

namespace trestle::outside {

struct SplitOptions {
  std::string_view cluster;  // For the channels' names.
  // The logical core that talks to each host group. Core 0 does for all others.
  std::map<std::string_view, int> core_of_group;
};

struct HostPart {
  // It takes the program's key, the device ordinal of each of
  // `cores`, then the root's `arguments`; it returns the root's `results`.
  Function* function = nullptr;
  bool idle = false;  // It has nothing to do, and need not be called.
  std::vector<int> cores;
  std::vector<size_t> arguments;
  std::vector<size_t> results;
  std::vector<BridgeReport::Transfer> transfers;
};

// Runs after CompletePlacement. The root becomes the device's part: it keeps all of its arguments,
// and loses the results that the host's part returns.
//
// A value crosses only if the other side cannot have it otherwise, and then once. The host runs a
// twin of each branch and loop that holds host nodes. Its side effects keep their order, also where
// that ran through the device.
HostPart Split(Region& root, Traits& traits, const SplitOptions& options);

}  // namespace trestle::outside

// The one order in which a device function talks to its host.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle::outside {

// Host groups are numbered from kAutomatic.
inline constexpr uint32_t kDevice = 0;
inline constexpr uint32_t kTwin = 1;  // The host's half of a branch or a loop.
inline constexpr uint32_t kAutomatic = 2;

// Host nodes that run on one exchange with the device, each after its inputs.
struct Step {
  uint32_t group = kDevice;
  std::vector<NodeId> members;
  // If the only member is a twin: the device's half, which runs at the same time.
  NodeId mirrored = kNoNode;
};

// Orders the host nodes so that no step needs anything from a later one, even through the device.
// A group is one step, unless a path leaves it and comes back. `twins` maps the device's halves to
// the host's, and each must wait for all of its twin's inputs. Takes linear time; throws on a
// cycle.
std::vector<Step> Schedule(const Graph& body, const NodeTable<uint32_t>& group_of,
                           uint32_t group_limit, const absl::flat_hash_map<NodeId, NodeId>& twins);

}  // namespace trestle::outside

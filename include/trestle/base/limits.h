// What Trestle refuses to go beyond. docs/limits.md gives the reasons.
#pragma once

#include <cstdint>

namespace trestle {

inline constexpr int64_t kMaxFileBytes = (int64_t{1} << 31) - 1;
inline constexpr int kMaxRank = 254;
// Of calls, branches and loops inside each other, and of attributes inside attributes.
inline constexpr int kMaxNesting = 200;
// Inputs or outputs of one node.
inline constexpr int kMaxPorts = 1 << 20;
// Nodes that one run may visit after expanding calls, beyond those that the graph holds.
inline constexpr int64_t kMaxExpandedNodes = 4'000'000;
// Of one tensor that Trestle computes or expands. Tensors that the graph spells out are exempt.
inline constexpr int64_t kMaxFoldedBytes = int64_t{64} << 20;

}  // namespace trestle

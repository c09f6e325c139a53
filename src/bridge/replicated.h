#pragma once

#include "trestle/bridge.h"

namespace trestle {

// The TPU pipeline. Rewrites `result.graph`, and appends to `result.modules` and to the report's
// clusters, host nodes and pass times. Throws, and may then leave the graph half changed.
void RunReplicatedBridge(const BridgeOptions& options, Bridged& result);

}  // namespace trestle

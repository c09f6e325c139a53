#pragma once

#include <vector>

#include "trestle/bridge.h"

namespace trestle {

// The nodes that must be compiled, and that whoever lowers the clusters would refuse.
std::vector<Diagnostic> NonReplicatedObstacles(const Graph& graph, const BridgeOptions& options);

// The GPU and CPU pipeline. Otherwise as RunReplicatedBridge.
void RunNonReplicatedBridge(const BridgeOptions& options, Bridged& result);

}  // namespace trestle

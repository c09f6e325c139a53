#include "bridge/non_replicated.h"

namespace trestle {

std::vector<Diagnostic> NonReplicatedObstacles(const Graph&, const BridgeOptions&) { return {}; }

void RunNonReplicatedBridge(const BridgeOptions&, Bridged&) {
  Fail(Cause::kUnsupported, "the non-replicated bridge is not available");
}

}  // namespace trestle

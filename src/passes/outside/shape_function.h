#pragma once

#include "absl/container/flat_hash_map.h"
#include "trestle/graph/graph.h"

namespace trestle::outside {

// Adds the function from which a TPU's compiler learns the shapes that `send`, a node of `host`,
// returns to the device. `arguments` has the shapes of the arguments of `host`.
const Function& AddShapeFunction(Function& host, NodeId send,
                                 const absl::flat_hash_map<NodeId, Shape>& arguments);

}  // namespace trestle::outside

#pragma once

#include <string>

#include "absl/status/status.h"
#include "trestle/graph/graph.h"

namespace trestle {

// Checks the graph and the functions that it reaches, and lists every violation:
//   - each node's attributes fit its op's signature;
//   - it has the inputs that the signature asks for, each connected and of the right type;
//   - each function that it names is in the library;
//   - there is no cycle, other than through NextIteration.
// Nodes of unknown ops are taken on trust.
absl::Status Verify(const Graph& graph);

// The first two of those checks, for one node. Throws.
void VerifyNode(const Graph& graph, NodeId node);

// One line for each node, such as `y = Abs(x) after(ready) {T=float32} : float32`, then the
// library.
std::string ToString(const Graph& graph);

}  // namespace trestle

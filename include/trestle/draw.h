// Pictures of graphs, for Graphviz.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "trestle/graph/graph.h"

namespace trestle {

struct DrawOptions {
  // Name scopes fold into one shape each until about this many are left. The largest open first.
  int max_shapes = 60;
  // Draws the body of this library function in place of the top level.
  std::string function;
};

// DOT text. Clusters and host groups are boxes, whether they are still marks on nodes or already
// functions behind a launch or a TPUCompile; values that cross between a cluster and its host are
// red edges, and control edges are dashed. A call's body is drawn in a box too.
// Fails with InvalidArgument if `options.function` is not in the library.
absl::StatusOr<std::string> Draw(const Graph& graph, const DrawOptions& options = {});

}  // namespace trestle

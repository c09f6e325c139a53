// The reader accepts an edge from an output that its node lacks. Code that follows edges checks
// here.
#pragma once

#include "trestle/graph/graph.h"

namespace trestle {

// Throws, naming the edge's user, unless the edge comes from a tensor that exists.
void RequireSource(const Graph& graph, const Edge& edge);

}  // namespace trestle

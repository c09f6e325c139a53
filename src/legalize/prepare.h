// Rewrites that a few graphs need before they can be lowered.
#pragma once

#include "trestle/graph/graph.h"

namespace trestle {

// Whether the graph, or a function that it reaches, has V1 control flow, functions that take
// attributes, or symbolic gradients.
bool NeedsPreparing(const Graph& graph);
// Removes those from the graph's nodes, and from the functions that they or `entry` reach.
void Prepare(Graph& graph, const Function* entry = nullptr);

}  // namespace trestle

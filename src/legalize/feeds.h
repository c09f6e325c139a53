#pragma once

#include "trestle/graph/graph.h"

namespace trestle {

// What is known of the shape of a feed, or of a variable's value, from `given` and from the node.
// Throws if the two contradict each other.
Shape ShapeOfInput(const Graph& graph, Port port, const Shape& given, bool is_variable);

}  // namespace trestle

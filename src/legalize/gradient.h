// SymbolicGradient asks for the derivative of a function, which is built here as another function.
#pragma once

#include "trestle/graph/graph.h"

namespace trestle {

// Whether some SymbolicGradient node still lacks its function.
bool HasOpenGradients(const Graph& body);
// Gives each SymbolicGradient that the graph reaches the attribute `_gradient`: a function of the
// original arguments and of a weight for each result, which returns a gradient for each argument.
void BuildGradients(Graph& graph);

}  // namespace trestle

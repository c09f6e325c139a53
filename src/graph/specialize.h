// A library function may take attributes, as an op does, and have placeholders such as `$T` in its
// body. Such a function has no body in a Graph until a caller's attributes are bound.
#pragma once

#include <string_view>

#include "trestle/graph/graph.h"

namespace trestle {

bool TakesAttributes(const Graph& graph, std::string_view function);

// The attribute, of one function or a list, with these in their place.
const Attr& WithCallees(Graph& graph, const Attr& attr, absl::Span<const FunctionName> callees);

// Makes every caller that the graph reaches call a copy with its own attributes bound.
void SpecializeFunctions(Graph& graph);

}  // namespace trestle

#pragma once

#include <string>

#include "trestle/base/sink.h"
#include "trestle/graph/graph.h"

namespace trestle {

// Serializes a GraphDef. Throws.
void EncodeGraph(const Graph& graph, Sink sink);
std::string EncodeGraph(const Graph& graph);

}  // namespace trestle

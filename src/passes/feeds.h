#pragma once

#include <vector>

#include "trestle/pipeline.h"
#include "trestle/shapes.h"

namespace trestle {

// Throws if a feed names no tensor.
inline std::vector<ShapeAnalysis::Given> GivenShapes(const Graph& graph,
                                                     const PassOptions& options) {
  std::vector<ShapeAnalysis::Given> feeds;
  for (const auto& [tensor, shape] : options.feed_shapes) {
    feeds.push_back({.port = graph.FindTensor(tensor), .fact = shape});
  }
  return feeds;
}

}  // namespace trestle

// Cutting a tensor into the tiles of a sharding, and joining them, with ops of the host.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trestle/graph/graph.h"

namespace trestle::tpu {

// Sizes that the tiles do not divide are padded at their end, as XLA does.
struct Tiler {
  // The tiles, in row-major order.
  std::vector<Port> Cut(Port whole) const;
  Port Join(std::vector<Port> parts) const;

  Graph& graph;
  std::string name;
  std::string_view device;
  NodeId after;  // The constants wait for it, which puts them in the cluster's frame.
  DType type;
  Shape shape;
  Dims tiles;
};

}  // namespace trestle::tpu

#pragma once

#include <cstdint>

#include "ops/array/geometry.h"

namespace trestle::ops {

// The two columns of a matrix of paddings or crops. Any entry may be kUnknown.
struct Edges {
  Dims low;
  Dims high;

  int64_t both(int axis) const { return AddSizes(low[axis], high[axis]); }
};

// The number of rows of such a matrix, which must be `rows` unless that is kUnknown.
inline int64_t EdgeRows(Op& op, int input, int64_t rows) {
  const Shape wanted = Dims{rows, 2};
  if (!Compatible(op.shape(input), wanted)) {
    Fail("{} has shape {}, but needs {}", op.InputName(input), op.shape(input), wanted);
  }
  rows = Merge(op.shape(input).dim(0), rows);
  Require(rows <= kMaxRank, Cause::kLimit, "{} axes are too many", rows);
  return rows;
}

inline Edges KnownEdges(Op& op, int input, int64_t rows) {
  const Dims sizes = KnownSizes(op, input, 2 * rows);
  Edges edges;
  for (int64_t row = 0; row < rows; ++row) {
    edges.low.push_back(sizes[2 * row]);
    edges.high.push_back(sizes[(2 * row) + 1]);
  }
  return edges;
}

}  // namespace trestle::ops

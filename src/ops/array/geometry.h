// Small steps that the shape rules of array ops share.
#pragma once

#include <cstdint>
#include <optional>

#include "trestle/base/limits.h"
#include "trestle/ops/op.h"

namespace trestle::ops {

inline Dims Resized(Dims dims, int axis, int64_t size) {
  dims[axis] = size;
  return dims;
}

// A shape of the same rank, if that is known, and of unknown sizes.
inline Shape WithoutSizes(const Shape& shape) {
  return shape.has_rank() ? Shape::OfRank(shape.rank()) : Shape();
}

// The value of an input that holds one size, or kUnknown.
inline int64_t KnownSize(Op& op, int input) {
  const std::optional<int64_t> size = op.known_int(input);
  if (size && *size < 0) Fail("{} is {}, but may not be negative", op.InputName(input), *size);
  return size.value_or(kUnknown);
}

// The `count` elements of an input, as far as each is known.
inline Op::Elements KnownElements(Op& op, int input, int64_t count) {
  Require(count <= kMaxPorts, Cause::kLimit, "{} sizes are too many", count);
  Op::Elements elements = op.known_elements(input).value_or(Op::Elements(count));
  if (std::ssize(elements) != count) {
    Fail("{} has {} elements, but needs {}", op.InputName(input), elements.size(), count);
  }
  return elements;
}

// The same for an input that holds sizes, with kUnknown for those that are not known.
inline Dims KnownSizes(Op& op, int input, int64_t count) {
  Dims sizes;
  for (const std::optional<int64_t>& size : KnownElements(op, input, count)) {
    if (size && *size < 0) Fail("{} holds {}, which is negative", op.InputName(input), *size);
    sizes.push_back(size.value_or(kUnknown));
  }
  return sizes;
}

// size / divisor, which must leave nothing over. Either may be kUnknown.
inline int64_t DivideSize(int64_t size, int64_t divisor) {
  if (size == kUnknown || divisor == kUnknown) return kUnknown;
  Require(divisor > 0 && size % divisor == 0, "a size of {} cannot be divided evenly by {}", size,
          divisor);
  return size / divisor;
}

// size - amount, which may not be negative. Either may be kUnknown.
inline int64_t ReduceSize(int64_t size, int64_t amount) {
  if (size == kUnknown || amount == kUnknown) return kUnknown;
  Require(amount <= size, "{} elements cannot be taken from an axis of size {}", amount, size);
  return size - amount;
}

// What follows `prefix` in `shape`. Fails if `shape` cannot start with it.
inline Shape AfterPrefix(const Shape& shape, const Shape& prefix) {
  if (!shape.has_rank() || !prefix.has_rank()) return {};
  const Ints dims = shape.dims();
  Require(shape.rank() >= prefix.rank() && Compatible(Shape(dims.first(prefix.rank())), prefix),
          "the data's shape {} does not start with the indices' shape {}", shape, prefix);
  return dims.subspan(prefix.rank());
}

// `rows` elements of shape `row`.
inline Shape Stacked(int64_t rows, const Shape& row) {
  return row.has_rank() ? Shape(Joined({rows}, row.dims())) : Shape();
}

// The shape of what Take gives along the first axis.
inline Shape TakenShape(const Shape& x, const Shape& indices) {
  Require(x.rank() != 0, "a scalar cannot be indexed");
  if (!x.has_rank() || !indices.has_rank()) return {};
  return Joined(indices.dims(), Ints(x.dims()).subspan(1));
}

// The shape of what TakeNd gives.
inline Shape TakenNdShape(const Shape& x, const Shape& coordinates) {
  Require(coordinates.rank() != 0, "the indices must have at least one axis");
  const int64_t depth = coordinates.dim(-1);
  if (!x.has_rank() || depth == kUnknown) return {};
  Require(depth <= x.rank(), "each index has {} coordinates, which is too many for shape {}", depth,
          x);
  return Joined(Ints(coordinates.dims()).first(coordinates.rank() - 1),
                Ints(x.dims()).subspan(depth));
}

}  // namespace trestle::ops

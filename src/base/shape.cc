#include "trestle/base/shape.h"

#include <algorithm>
#include <numeric>

#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle {

Shape Shape::OfRank(int64_t rank) {
  Require(rank >= 0, "a rank cannot be {}", rank);
  Require(rank <= kMaxRank, Cause::kLimit, "rank {} is past the limit of {}", rank, kMaxRank);
  return Dims(rank, kUnknown);
}

int64_t Shape::dim(int64_t axis) const {
  if (!ranked_) return kUnknown;
  Require(axis >= -rank() && axis < rank(), "shape {} has no axis {}", *this, axis);
  return dims_[axis < 0 ? axis + rank() : axis];
}

bool Shape::is_static() const {
  return ranked_ && std::ranges::all_of(dims_, [](int64_t size) { return size >= 0; });
}

int64_t Shape::size() const { return ranked_ ? Product(dims_) : kUnknown; }

int64_t AddSizes(int64_t a, int64_t b) {
  if (a < 0 || b < 0) return kUnknown;
  int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), Cause::kLimit, "the size {} + {} overflows", a, b);
  return sum;
}

int64_t MultiplySizes(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a < 0 || b < 0) return kUnknown;
  int64_t product = 0;
  Require(!__builtin_mul_overflow(a, b, &product), Cause::kLimit, "the size {} * {} overflows", a,
          b);
  return product;
}

int64_t Product(Ints sizes) { return std::ranges::fold_left(sizes, int64_t{1}, MultiplySizes); }

bool Compatible(const Shape& a, const Shape& b) {
  return !a.has_rank() || !b.has_rank() ||
         std::ranges::equal(a.dims(), b.dims(),
                            [](int64_t x, int64_t y) { return Compatible(x, y); });
}

int64_t Merge(int64_t a, int64_t b) {
  Require(Compatible(a, b), "sizes {} and {} must be equal", a, b);
  return std::max(a, b);
}

Shape Merge(const Shape& a, const Shape& b) {
  Require(Compatible(a, b), "shapes {} and {} must be equal", a, b);
  if (!a.has_rank()) return b;
  Dims dims = a.dims();
  for (int axis = 0; axis < b.rank(); ++axis) dims[axis] = std::max(dims[axis], b.dims()[axis]);
  return dims;
}

Shape Relax(const Shape& a, const Shape& b) {
  if (!a.has_rank() || a.rank() != b.rank()) return {};
  Dims dims = a.dims();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (dims[axis] != b.dims()[axis]) dims[axis] = kUnknown;
  }
  return dims;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return {};
  const bool a_is_longer = a.rank() >= b.rank();
  Dims dims = a_is_longer ? a.dims() : b.dims();
  const Dims& shorter = a_is_longer ? b.dims() : a.dims();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = dims[dims.size() - shorter.size() + axis];
    const int64_t other = shorter[axis];
    if (size == 1 || (size < 0 && other != 1)) {
      size = other;
    } else {
      Require(other == 1 || Compatible(size, other), "shapes {} and {} do not broadcast", a, b);
    }
  }
  return dims;
}

int NormalizeAxis(int64_t axis, int64_t rank) {
  Require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims Sequence(int64_t begin, int64_t end) {
  Dims values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

Dims OtherAxes(Ints axes, int64_t rank) {
  Dims others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!std::ranges::contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

Dims Pick(Ints values, Ints positions) {
  Dims picked;
  for (const int64_t position : positions) {
    Require(position >= 0 && position < std::ssize(values), "{} has no entry {}", values, position);
    picked.push_back(values[position]);
  }
  return picked;
}

Dims Joined(Ints first, Ints second, Ints third) {
  Dims all(first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  all.insert(all.end(), third.begin(), third.end());
  return all;
}

bool IsPermutation(Ints values) {
  absl::InlinedVector<bool, 16> seen(values.size(), false);
  return std::ranges::all_of(values, [&](int64_t value) {
    return value >= 0 && value < std::ssize(values) && !std::exchange(seen[value], true);
  });
}

Dims InversePermutation(Ints permutation) {
  Require(IsPermutation(permutation), "{} is not a permutation", permutation);
  Dims inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

namespace {

std::string Bracketed(Ints values, bool negative_is_unknown) {
  std::string text = "[";
  for (const int64_t value : values) {
    if (text.size() > 1) text += ',';
    text += negative_is_unknown && value < 0 ? "?" : std::to_string(value);
  }
  return text + "]";
}

}  // namespace

std::string ToString(const Shape& shape) {
  return shape.has_rank() ? Bracketed(shape.dims(), true) : "[...]";
}

std::string ToString(Ints values) { return Bracketed(values, false); }

}  // namespace trestle

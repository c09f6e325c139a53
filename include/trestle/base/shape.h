#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace trestle {

// A short list of sizes or axes, and a view of one. A braced list converts to either.
using Dims = absl::InlinedVector<int64_t, 6>;
using Ints = absl::Span<const int64_t>;

inline constexpr int64_t kUnknown = -1;

// The sizes of a tensor, as far as they are known. Any size may be kUnknown, and so may the rank.
class Shape {
 public:
  Shape() = default;  // Of unknown rank.
  Shape(Dims dims) : dims_(std::move(dims)), ranked_(true) {}
  Shape(Ints dims) : dims_(dims.begin(), dims.end()), ranked_(true) {}
  static Shape Scalar() { return Ints(); }
  static Shape OfRank(int64_t rank);

  bool has_rank() const { return ranked_; }
  // kUnknown without a rank.
  int rank() const { return ranked_ ? static_cast<int>(dims_.size()) : -1; }
  // Empty without a rank.
  const Dims& dims() const { return dims_; }
  // A negative axis counts from the end. kUnknown without a rank; fails when out of range.
  int64_t dim(int64_t axis) const;
  bool is_static() const;
  // The number of elements, or kUnknown.
  int64_t size() const;

  bool operator==(const Shape&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Shape& shape) {
    return H::combine(std::move(state), shape.dims_, shape.ranked_);
  }

 private:
  Dims dims_;
  bool ranked_ = false;
};

// Arithmetic on sizes. An unknown operand gives kUnknown, unless a zero decides the product.
// Overflow fails.
int64_t AddSizes(int64_t a, int64_t b);
int64_t MultiplySizes(int64_t a, int64_t b);
int64_t Product(Ints sizes);
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a / b) + (a % b > 0 ? 1 : 0); }

// Whether the two could describe one tensor.
constexpr bool Compatible(int64_t a, int64_t b) { return a == b || a < 0 || b < 0; }
bool Compatible(const Shape& a, const Shape& b);
// What is known when both hold. Fails, showing both, when they contradict each other.
int64_t Merge(int64_t a, int64_t b);
Shape Merge(const Shape& a, const Shape& b);
// What is known when either may hold.
Shape Relax(const Shape& a, const Shape& b);
// NumPy's rule. Fails, showing both, when they cannot broadcast.
Shape BroadcastShapes(const Shape& a, const Shape& b);

// Maps an axis in [-rank, rank) to [0, rank), and fails on any other.
int NormalizeAxis(int64_t axis, int64_t rank);
// begin, begin + 1, ..., end - 1.
Dims Sequence(int64_t begin, int64_t end);
// The axes below `rank` that are not in `axes`, ascending.
Dims OtherAxes(Ints axes, int64_t rank);
// values[positions[0]], values[positions[1]], ...
Dims Pick(Ints values, Ints positions);
Dims Joined(Ints first, Ints second, Ints third = {});
Dims InversePermutation(Ints permutation);
bool IsPermutation(Ints values);

std::string ToString(const Shape& shape);  // "[2,?,3]", or "[...]" without a rank.
std::string ToString(Ints values);         // "[2,-1,3]".
inline std::string ToString(const Dims& values) { return ToString(Ints(values)); }

}  // namespace trestle

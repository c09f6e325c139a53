// Ops that measure tensors, and that compute with sizes and axes.
#include <algorithm>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

int RankOf(Lowering& op, int input) {
  Require(op.shape(input).has_rank(), Cause::kDynamicShape, "the input's rank is not known");
  return op.shape(input).rank();
}

bool HasFixedSizes(Lowering& op, int input) {
  const Value array = op.operand(input).value();
  return op.shape(input).is_static() && !(array && array.is_dynamic());
}

void RequireFits(int64_t size, DType type) {
  Require(type == kI64 || size <= std::numeric_limits<int32_t>::max(),
          "a size of {} does not fit in {}", size, type);
}

Shapes ShapeShapes(Op& op) {
  Shapes shapes;
  for (int i = 0; i < op.num_inputs(); ++i) shapes.emplace_back(Dims{op.shape(i).rank()});
  return shapes;
}

Results LowerShapes(Lowering& op) {
  const DType type = op.output_type();
  Results results;
  for (int i = 0; i < op.num_inputs(); ++i) {
    for (const int64_t size : op.shape(i).dims()) RequireFits(size, type);
    if (HasFixedSizes(op, i)) {
      results.emplace_back(op.builder().Vector(type, op.shape(i).dims()));
      continue;
    }
    Values sizes;
    sizes.reserve(RankOf(op, i));
    for (int axis = 0; axis < op.shape(i).rank(); ++axis) {
      sizes.push_back(Reshape(op.size(i, axis, type), {1}));
    }
    results.emplace_back(Concat(sizes, 0));
  }
  return results;
}

Results LowerSize(Lowering& op) {
  const DType type = op.output_type();
  RequireFits(op.shape(0).size(), type);
  if (HasFixedSizes(op, 0)) return op.builder().Scalar(type, op.shape(0).size());
  const int rank = RankOf(op, 0);
  Value size = op.size(0, 0, type);
  for (int axis = 1; axis < rank; ++axis) size = size * op.size(0, axis, type);
  return size;
}

Shapes BroadcastArgsShape(Op& op) {
  const int64_t a = op.shape(0, 1).dim(0);
  const int64_t b = op.shape(1, 1).dim(0);
  if (op.known(0) != nullptr && op.known(1) != nullptr) {
    return Dims{BroadcastShapes(op.known_shape(0), op.known_shape(1)).rank()};
  }
  return Dims{a == kUnknown || b == kUnknown ? kUnknown : std::max(a, b)};
}

Results LowerBroadcastArgs(Lowering& op) {
  const int64_t rank = op.output_dims()[0];
  const auto sizes = [&](int i) {
    return PadAxis(op.input(i), 1, 0, rank - op.input(i).size(), 0);
  };
  const Value a = sizes(0);
  return Select(Eq(a, 1), sizes(1), a);
}

// The axes over which the gradient for one operand of a broadcast is summed.
Dims BroadcastAxes(Op& op, int operand) {
  const Shape own = op.known_shape(operand);
  const Shape other = op.known_shape(1 - operand);
  if (own == other) return {};
  const int missing = BroadcastShapes(own, other).rank() - own.rank();
  Dims axes = Sequence(0, missing);
  for (int axis = 0; axis < own.rank(); ++axis) {
    if (own.dim(axis) == 1) axes.push_back(missing + axis);
  }
  return axes;
}

Shapes BroadcastGradientArgsShapes(Op& op) {
  op.shape(0, 1);
  op.shape(1, 1);
  if (op.known(0) == nullptr || op.known(1) == nullptr) return Shapes(2, Dims{kUnknown});
  return {Dims{std::ssize(BroadcastAxes(op, 0))}, Dims{std::ssize(BroadcastAxes(op, 1))}};
}

Shapes ConcatOffsetShapes(Op& op) {
  Shape sizes;
  for (int i = 1; i < op.num_inputs(); ++i) sizes = Merge(sizes, op.shape(i, 1));
  return Shapes(op.num_outputs(), sizes);
}

Results LowerConcatOffset(Lowering& op) {
  const int64_t rank = op.input(1).size();
  const int axis = NormalizeAxis(op.integer(0), rank);
  Value offset = op.builder().Scalar(op.type(1), 0, {1});
  Results results;
  for (int i = 1; i < op.num_inputs(); ++i) {
    results.emplace_back(PadAxis(offset, 0, 0, axis, rank - axis - 1));
    offset = offset + SliceAxis(op.input(i), 0, axis, axis + 1);
  }
  return results;
}

Shapes InvertPermutationShape(Op& op) {
  if (const std::optional<Dims> order = op.known_ints(0)) {
    Require(IsPermutation(*order), "{} is not a permutation", *order);
  }
  return op.shape(0, 1);
}

Results LowerInvertPermutation(Lowering& op) {
  const Value order = op.input(0);
  return Put(FullLike(order, 0), order, op.builder().Iota(order.type(), order.dims(), 0));
}

// The source and destination formats: the same four or five letters, in two orders.
std::pair<std::string, std::string> Formats(Op& op) {
  const std::string_view source = op.attr("src_format").string();
  const std::string_view destination = op.attr("dst_format").string();
  const auto once = [&](char letter) { return std::ranges::count(source, letter) == 1; };
  Require((source.size() == 4 || source.size() == 5) && std::ranges::all_of(source, once) &&
              std::ranges::is_permutation(source, destination),
          "the formats '{}' and '{}' must have the same 4 or 5 distinct letters", source,
          destination);
  return {std::string(source), std::string(destination)};
}

// The place in `format` of each of `letters`.
Value Places(Lowering& op, std::string_view letters, std::string_view format) {
  Dims places;
  for (const char letter : letters) places.push_back(static_cast<int64_t>(format.find(letter)));
  return op.builder().Vector(op.type(0), places);
}

Results LowerDimMap(Lowering& op) {
  const auto [source, destination] = Formats(op);
  return Take(Places(op, source, destination), (op.input(0) + source.size()) % source.size());
}

Shapes VecPermuteShape(Op& op) {
  const Shape& x = op.shape_at_least(0, 1);
  const int64_t letters = std::ssize(Formats(op).first);
  Require(x.rank() < 2 || (x.rank() == 2 && Compatible(x.dim(1), 2)),
          "the input must be a vector or have two columns, but has shape {}", x);
  Require(Compatible(x.dim(0), letters) || x.dim(0) == letters - 2,
          "the input must have {} or {} rows, but has shape {}", letters, letters - 2, x);
  return x;
}

Results LowerVecPermute(Lowering& op) {
  auto [source, destination] = Formats(op);
  const Value x = op.input(0);
  if (x.dim(0) < std::ssize(source)) {
    const auto not_spatial = [](char letter) {
      return letter != 'D' && letter != 'H' && letter != 'W';
    };
    std::erase_if(source, not_spatial);
    std::erase_if(destination, not_spatial);
    Require(x.dim(0) == std::ssize(source), "the formats do not have {} spatial axes", x.dim(0));
  }
  return Take(x, Places(op, destination, source));
}

Shapes UnravelIndexShape(Op& op) {
  Require(op.shape(0).rank() <= 1, "the indices must be a scalar or a vector, but have shape {}",
          op.shape(0));
  Require(op.known_shape(1).size() != 0, "an empty array has no indices");
  return Stacked(op.shape(1, 1).dim(0), op.shape(0));
}

Results LowerUnravelIndex(Lowering& op) {
  const Value sizes = op.input(1);
  const Dims square = {sizes.size(), sizes.size()};
  const Value later = Gt(op.builder().Iota(kI32, square, 1), op.builder().Iota(kI32, square, 0));
  const Value strides = Reduce(Select(later, sizes, 1), Combiner::kMultiply, {1});
  const auto by_row = [&](Value x) { return BroadcastInDim(x, op.output_dims(), {0}); };
  return op.input(0) / by_row(strides) % by_row(sizes);
}

constexpr OpSpec kOps[] = {
    {.name = "Shape",
     .tier = kPreferred,
     .shape_inputs = {0},
     .traits = kDynamicSizes,
     .shape = ShapeShapes,
     .lower = LowerShapes},
    {.name = "ShapeN",
     .shape_inputs = InputSet::From(0),
     .traits = kDynamicSizes,
     .shape = ShapeShapes,
     .lower = LowerShapes},
    {.name = "Size",
     .tier = kPreferred,
     .shape_inputs = {0},
     .traits = kDynamicSizes,
     .shape = ScalarOutputs,
     .lower = LowerSize},
    {.name = "Rank",
     .shape_inputs = {0},
     .traits = kDynamicSizes,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results { return op.builder().Scalar(kI32, RankOf(op, 0)); }},
    {.name = "BroadcastArgs", .shape = BroadcastArgsShape, .lower = LowerBroadcastArgs},
    {.name = "BroadcastGradientArgs",
     .constant_inputs = {0, 1},
     .shape = BroadcastGradientArgsShapes,
     .lower = [](Lowering& op) -> Results {
       return {op.builder().Vector(op.type(0), BroadcastAxes(op, 0)),
               op.builder().Vector(op.type(0), BroadcastAxes(op, 1))};
     }},
    {.name = "ConcatOffset",
     .constant_inputs = {0},
     .shape = ConcatOffsetShapes,
     .lower = LowerConcatOffset},
    {.name = "InvertPermutation",
     .tier = kPreferred,
     .shape = InvertPermutationShape,
     .lower = LowerInvertPermutation},
    {.name = "DataFormatDimMap", .tier = kFallback, .shape = SameAsInput<0>, .lower = LowerDimMap},
    {.name = "DataFormatVecPermute",
     .tier = kFallback,
     .shape = VecPermuteShape,
     .lower = LowerVecPermute},
    {.name = "UnravelIndex",
     .tier = kFallback,
     .shape = UnravelIndexShape,
     .lower = LowerUnravelIndex},
};

}  // namespace

OpFamily MeasureOps() { return kOps; }

}  // namespace trestle::ops

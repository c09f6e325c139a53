// Ops whose results have sizes that depend on data. Each gets a static bound, and a dynamic size.
#include <algorithm>
#include <optional>
#include <string_view>

#include "hlo/dynamic.h"
#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

Value Positions(Builder& builder, int64_t count) {
  Require(IndexType(count) == kI32, Cause::kLimit, "{} elements are too many to select from",
          count);
  return builder.Iota(kI32, {count}, 0);
}

Value Running(Value vector, Combiner combiner) {
  if (vector.size() <= 1) return vector;
  return ReduceWindow(vector, combiner, {{.size = vector.size(), .pad_low = vector.size() - 1}});
}

// How many elements before each are true, for those that are true themselves.
Value Ranks(Value flags) { return Running(Convert(flags, kI32), Combiner::kAdd) - 1; }

// `positions`, stably sorted by `keys`.
Value SortedBy(Value keys, Value positions) {
  const ComputationId less = keys.builder().ScalarFunction(
      {keys.type(), keys.type(), kI32, kI32},
      [](ValueSpan in) { return Values{Lt(in[0], in[1], Order::kTotal)}; });
  return Sort({keys, positions}, 0, less)[1];
}

// The first `count` rows of x: a static number, if it is known.
Value FirstRows(Value x, Value count) {
  const Tensor* known = Evaluate(count);
  return known != nullptr ? SliceAxis(x, 0, 0, known->Int()) : SetDimensionSize(x, count, 0);
}

// The positions at which a static vector is true, ascending. A TPU sorts faster than it scatters.
Value TruePositions(Value flags, Target target) {
  const Value all = Positions(flags.builder(), flags.size());
  const Value packed = target == Target::kTpu
                           ? SortedBy(Not(flags), all)
                           : Put(FullLike(all, 0), Select(flags, Ranks(flags), -1), all);
  return FirstRows(packed, Reduce(Convert(flags, kI32), Combiner::kAdd, {0}));
}

// Of flags that may have dynamic sizes: the flat positions within the bounds.
Value TruePositions(Lowering& op, Value flags) {
  return TruePositions(Reshape(Masked(flags, false), {flags.size()}), op.target());
}

Results LowerWhere(Lowering& op) {
  const Value x = op.input(0);
  const Value positions = Convert(InsertAxis(TruePositions(op, Convert(x, kBool)), 1), kI64);
  if (x.rank() == 1) return positions;
  Dims strides(x.rank(), 1);
  for (int axis = x.rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * x.dim(axis);
  return positions / op.builder().Vector(kI64, strides) % op.builder().Vector(kI64, x.dims());
}

Shapes PartitionShapes(Op& op) {
  return Shapes(op.num_outputs(), Stacked(kUnknown, AfterPrefix(op.shape(0), op.shape(1))));
}

Results LowerPartition(Lowering& op) {
  const Value partitions = op.input(1);
  const Value data = op.input(0);
  const Sizes sizes = SizesOf(data);
  const Sizes outer(sizes.begin(), sizes.begin() + partitions.rank());
  Sizes inner(sizes.begin() + partitions.rank(), sizes.end());
  inner.insert(inner.begin(), Value());
  const Dims row_dims = Joined({partitions.size()}, Ints(data.dims()).subspan(partitions.rank()));
  const Value rows = WithSizes(Reshape(Whole(data), row_dims), inner);
  Results parts;
  for (int part = 0; part < op.num_outputs(); ++part) {
    parts.emplace_back(Take(rows, TruePositions(op, WithSizes(Eq(partitions, part), outer))));
  }
  return parts;
}

// The V2 forms take a list of at most one axis. Without one, the input is a vector.
std::optional<int> UniqueAxis(Op& op) {
  if (op.num_inputs() == 1 || op.shape(1, 1).dim(0) == 0) {
    op.shape(0, 1);
    return 0;
  }
  const std::optional<int64_t> axis = op.known_int(1);
  if (!axis || !op.shape(0).has_rank()) return std::nullopt;
  return NormalizeAxis(*axis, op.shape(0).rank());
}

Shapes UniqueShapes(Op& op) {
  Shapes shapes(op.num_outputs(), Dims{kUnknown});
  const Shape& x = op.shape(0);
  const std::optional<int> axis = UniqueAxis(op);
  if (!axis) {
    shapes[0] = WithoutSizes(x);
  } else if (x.has_rank()) {
    shapes[0] = Resized(x.dims(), *axis, kUnknown);
    shapes[1] = Dims{x.dim(*axis)};
  }
  return shapes;
}

// For each row of a matrix, the first row that equals it. The two zeros are equal, and NaN equals
// nothing. Sorting by one column after another brings equal rows together, in their order.
Value FirstEqualRows(Value rows) {
  const int64_t count = rows.dim(0);
  const Value all = Positions(rows.builder(), count);
  if (count <= 1) return all;
  if (IsComplex(rows.type())) rows = Concat({Real(rows), Imag(rows)}, 1);
  if (IsFloat(rows.type())) rows = Select(Eq(rows, 0), 0, rows);
  const Value order = For(rows.dim(1), {all}, [&](Value column, ValueSpan so_far) {
    const Value keys = RemoveAxis(DynamicSliceAxis(rows, 1, column, 1), 1);
    return Values{SortedBy(so_far[0] == all ? keys : Take(keys, so_far[0]), so_far[0])};
  })[0];
  const Value sorted = Take(rows, order);
  const Value differs = Ne(SliceAxis(sorted, 0, 1, count), SliceAxis(sorted, 0, 0, count - 1));
  const Value starts_run = PadAxis(Reduce(differs, Combiner::kOr, {1}), true, 0, 1, 0);
  return Put(all, order, Take(order, Running(Select(starts_run, all, 0), Combiner::kMax)));
}

Results LowerUnique(Lowering& op) {
  const Value x = op.input(0);
  const int axis = UniqueAxis(op).value_or(0);
  const Dims others = OtherAxes({axis}, x.rank());
  const Value rows = Reshape(Transpose(Masked(x, 0), Joined({axis}, others)),
                             {x.dim(axis), Product(Pick(x.dims(), others))});
  const Sizes length = {SizesOf(x)[axis]};
  const Value first = FirstEqualRows(rows);
  const Value is_first = Eq(first, Positions(op.builder(), first.size()));
  const Value kept = TruePositions(op, WithSizes(is_first, length));
  const Value places = Convert(WithSizes(Take(Ranks(is_first), first), length), op.output_type(1));
  Results results = {Take(x, kept, axis), places};
  if (op.num_outputs() > 2) {
    const Value zeros =
        WithSizes(op.builder().Scalar(places.type(), 0, kept.dims()), SizesOf(kept));
    results.emplace_back(Put(zeros, places, ScalarLike(places, 1), Combiner::kAdd));
  }
  return results;
}

// The shape of input 0, without the size of the axis that input 1 names.
Shapes ResizedShape(Op& op) {
  for (int input = 1; input < op.num_inputs(); ++input) op.RequireScalar(input);
  const Shape& x = op.shape_at_least(0, 1);
  const std::optional<int64_t> axis = op.known_int(1);
  if (!axis || !x.has_rank()) return WithoutSizes(x);
  return Resized(x.dims(), NormalizeAxis(*axis, x.rank()), kUnknown);
}

Results LowerSetSize(Lowering& op) {
  const int64_t bound = op.input(0).dim(op.integer(1));
  const int64_t size = op.known_int(2).value_or(0);
  Require(size >= 0 && size <= bound, "the size {} is not within the bound {}", size, bound);
  return SetDimensionSize(op.input(0), op.input(2), op.integer(1));
}

Shapes SetBoundShape(Op& op) {
  op.RequireScalar(1);
  return op.shape(0, 0);
}

// The caller promises that the minimum changes nothing. UpperBound reads the bound off it.
Results LowerSetBound(Lowering& op) {
  const int64_t bound = op.integer(1);
  Require(op.known_int(0).value_or(bound) <= bound, "the input is above its bound {}", bound);
  return Min(op.input(0), bound);
}

constexpr OpSpec Bounded(std::string_view name, ShapeRule shape, LowerRule lower,
                         InputSet constant_inputs = {}) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = constant_inputs,
          .traits = kDynamicSizes,
          .shape = shape,
          .lower = lower};
}

constexpr OpSpec kOps[] = {
    Bounded(
        "Where", [](Op& op) -> Shapes { return Dims{kUnknown, op.shape(0).rank()}; }, LowerWhere),
    Bounded("DynamicPartition", PartitionShapes, LowerPartition),
    Bounded("Unique", UniqueShapes, LowerUnique),
    Bounded("UniqueV2", UniqueShapes, LowerUnique, {1}),
    Bounded("UniqueWithCounts", UniqueShapes, LowerUnique),
    Bounded("UniqueWithCountsV2", UniqueShapes, LowerUnique, {1}),
    Bounded("XlaSetBound", SetBoundShape, LowerSetBound, {1}),
    Bounded("XlaSetDynamicDimensionSize", ResizedShape, LowerSetSize, {1}),
    Bounded("XlaRemoveDynamicDimensionSize", ResizedShape,
            [](Lowering& op) -> Results { return RemoveDynamicSize(op.input(0), op.integer(1)); },
            {1}),
};

}  // namespace

OpFamily SelectionOps() { return kOps; }

}  // namespace trestle::ops

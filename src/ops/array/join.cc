// Ops that join tensors into one, or take one apart.
#include <algorithm>
#include <optional>
#include <vector>

#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// The shape of inputs [first, first + count), end to end along `axis`.
Shape ConcatenatedShape(Op& op, int first, int count, std::optional<int64_t> axis) {
  int rank = kUnknown;
  for (int i = first; i < first + count; ++i) rank = std::max(rank, op.shape(i).rank());
  if (rank == kUnknown) return {};
  Require(rank > 0, "scalars cannot be concatenated; stack them instead");
  if (!axis) return Shape::OfRank(rank);
  const int along = NormalizeAxis(*axis, rank);
  Dims dims(rank, kUnknown);
  dims[along] = 0;
  for (int i = first; i < first + count; ++i) {
    const Shape part = op.shape(i, rank);
    for (int each = 0; each < rank; ++each) {
      if (each != along && !Compatible(dims[each], part.dim(each))) {
        Fail("{} has shape {}, but earlier inputs have size {} on axis {}", op.InputName(i), part,
             dims[each], each);
      }
      dims[each] =
          each == along ? AddSizes(dims[each], part.dim(each)) : Merge(dims[each], part.dim(each));
    }
  }
  return dims;
}

template <int kFirst, int kAxis>
Shapes ConcatShape(Op& op) {
  return ConcatenatedShape(op, kFirst, op.num_inputs() - 1, op.known_int(kAxis));
}

template <int kFirst, int kAxis>
Results LowerConcat(Lowering& op) {
  return Concat(op.inputs(kFirst, op.num_inputs() - 1), op.integer(kAxis));
}

Shapes PackShape(Op& op) {
  Shape part = op.shape(0);
  for (int i = 1; i < op.num_inputs(); ++i) part = Merge(part, op.shape(i));
  if (!part.has_rank()) return part;
  Dims dims = part.dims();
  dims.insert(dims.begin() + NormalizeAxis(op.attr("axis").integer(), part.rank() + 1),
              op.num_inputs());
  return dims;
}

Results LowerPack(Lowering& op) {
  const int64_t axis = op.attr("axis").integer();
  Values parts = op.inputs(0, op.num_inputs());
  for (Value& part : parts) part = InsertAxis(part, axis);
  return Concat(parts, axis);
}

Shapes UnpackShapes(Op& op) {
  const Shape& x = op.shape_at_least(0, 1);
  if (!x.has_rank()) return Shapes(op.num_outputs(), x);
  const int axis = NormalizeAxis(op.attr("axis").integer(), x.rank());
  Require(Compatible(x.dim(axis), op.num_outputs()), "axis {} of shape {} does not have {} parts",
          axis, x, op.num_outputs());
  return Shapes(op.num_outputs(), Pick(x.dims(), OtherAxes({axis}, x.rank())));
}

Results LowerUnpack(Lowering& op) {
  const int64_t axis = op.attr("axis").integer();
  Results parts;
  for (int i = 0; i < op.num_outputs(); ++i) {
    parts.emplace_back(RemoveAxis(SliceAxis(op.input(0), axis, i, i + 1), axis));
  }
  return parts;
}

Shapes SplitShapes(Op& op) {
  const Shape& x = op.shape_at_least(1, 1);
  const std::optional<int64_t> given = op.known_int(0);
  if (!x.has_rank() || !given) return Shapes(op.num_outputs(), WithoutSizes(x));
  const int axis = NormalizeAxis(*given, x.rank());
  return Shapes(op.num_outputs(),
                Resized(x.dims(), axis, DivideSize(x.dim(axis), op.num_outputs())));
}

Shapes SplitVShapes(Op& op) {
  const Shape& x = op.shape_at_least(0, 1);
  const int count = op.num_outputs();
  Require(Compatible(op.shape(1, 1).dim(0), count), "there are {} sizes for {} parts",
          op.shape(1).dim(0), count);
  const std::optional<int64_t> given = op.known_int(2);
  if (!x.has_rank() || !given) return Shapes(count, WithoutSizes(x));
  const int axis = NormalizeAxis(*given, x.rank());
  const Op::Elements sizes = KnownElements(op, 1, count);
  const int64_t rests = std::ranges::count(sizes, std::optional<int64_t>(-1));
  Require(rests <= 1, "only one part's size may be -1");
  int64_t total = 0;
  for (const std::optional<int64_t>& size : sizes) {
    Require(size.value_or(0) >= -1, "a part has a size of {}", size.value_or(0));
    if (size != -1) total = AddSizes(total, size.value_or(kUnknown));
  }
  Require(rests == 1 || Compatible(total, x.dim(axis)),
          "the parts' sizes add up to {}, but axis {} of shape {} has {}", total, axis, x,
          x.dim(axis));
  Shapes shapes;
  for (const std::optional<int64_t>& size : sizes) {
    shapes.emplace_back(Resized(
        x.dims(), axis, size == -1 ? ReduceSize(x.dim(axis), total) : size.value_or(kUnknown)));
  }
  return shapes;
}

template <int kValue, int kAxis>
Results LowerSplit(Lowering& op) {
  const Value x = op.input(kValue);
  const int axis = NormalizeAxis(op.integer(kAxis), x.rank());
  Results parts;
  int64_t start = 0;
  for (int i = 0; i < op.num_outputs(); ++i) {
    const int64_t limit = start + op.output_dims(i)[axis];
    parts.emplace_back(SliceAxis(x, axis, start, limit));
    start = limit;
  }
  return parts;
}

Shapes StitchShape(Op& op) {
  const int count = op.num_inputs() / 2;
  Shape row;
  for (int i = 0; i < count; ++i) row = Merge(row, AfterPrefix(op.shape(count + i), op.shape(i)));
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    const std::optional<Dims> indices = op.known_ints(i);
    if (!indices) return Stacked(kUnknown, row);
    for (const int64_t index : *indices) {
      Require(index >= 0, "an index is {}, but may not be negative", index);
      rows = std::max(rows, index + 1);
    }
  }
  return Stacked(rows, row);
}

// Finds the last row that goes to each place, and gathers those. A place that none goes to gets
// a row of zeros, which is put first.
Results LowerStitch(Lowering& op) {
  const int count = op.num_inputs() / 2;
  const Dims& dims = op.output_dims();
  Tensor sources(kI32, {dims[0]});
  Values rows = {op.builder().Scalar(op.output_type(), 0, Resized(dims, 0, 1))};
  int64_t next = 1;
  for (int i = 0; i < count; ++i) {
    const Dims indices = op.ints(i);
    for (const int64_t index : indices) sources.SetInt(index, next++);
    rows.push_back(Reshape(op.input(count + i), Resized(dims, 0, std::ssize(indices))));
  }
  return Take(Concat(rows, 0), op.builder().Constant(sources));
}

constexpr OpSpec kOps[] = {
    {.name = "Concat",
     .tier = kFallback,
     .constant_inputs = {0},
     .traits = kDynamicSizes,
     .shape = ConcatShape<1, 0>,
     .lower = LowerConcat<1, 0>},
    {.name = "ConcatV2",
     .tier = kPreferred,
     .constant_inputs = {-1},
     .traits = kDynamicSizes,
     .shape = ConcatShape<0, -1>,
     .lower = LowerConcat<0, -1>},
    {.name = "ParallelConcat",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes {
       return Merge(ConcatenatedShape(op, 0, op.num_inputs(), 0), op.attr("shape").shape());
     },
     .lower = [](Lowering& op) -> Results { return Concat(op.inputs(0, op.num_inputs()), 0); }},
    {.name = "Pack",
     .tier = kPreferred,
     .traits = kDynamicSizes,
     .shape = PackShape,
     .lower = LowerPack},
    {.name = "Unpack",
     .tier = kFallback,
     .traits = kDynamicSizes,
     .shape = UnpackShapes,
     .lower = LowerUnpack},
    {.name = "Split",
     .tier = kPreferred,
     .constant_inputs = {0},
     .shape = SplitShapes,
     .lower = LowerSplit<1, 0>},
    {.name = "SplitV",
     .tier = kPreferred,
     .constant_inputs = {1, 2},
     .shape = SplitVShapes,
     .lower = LowerSplit<0, 2>},
    {.name = "DynamicStitch",
     .tier = kPreferred,
     .constant_inputs = InputSet::FirstHalf(),
     .shape = StitchShape,
     .lower = LowerStitch},
    {.name = "ParallelDynamicStitch",
     .tier = kPreferred,
     .constant_inputs = InputSet::FirstHalf(),
     .shape = StitchShape,
     .lower = LowerStitch},
};

}  // namespace

OpFamily JoinOps() { return kOps; }

}  // namespace trestle::ops

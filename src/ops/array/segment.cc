// Ops that reduce the rows of a tensor by the segment, or bin, that each belongs to.
#include <algorithm>
#include <optional>
#include <string_view>

#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/math/widen.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

using enum Combiner;

// What a reduction starts from. For floats the extremes are finite.
Value Start(Builder& builder, Combiner combiner, DType type) {
  if (!IsFloat(type) || (combiner != kMin && combiner != kMax)) {
    return IdentityOf(builder, combiner, type);
  }
  return builder.Scalar(type, FormatOf(type).largest * (combiner == kMin ? 1 : -1));
}

Value ReduceSegments(Value rows, Value ids, Combiner combiner, Ints dims) {
  return Put(BroadcastTo(Start(rows.builder(), combiner, rows.type()), dims), ids, rows, combiner);
}

// How many rows each segment has, shaped to broadcast against `dims`.
Value SegmentSizes(Value ids, Ints dims) {
  const Value sizes = ReduceSegments(ids.builder().Scalar(kI32, 1), ids, kAdd, {dims[0]});
  return Reshape(sizes, Resized(Dims(dims.size(), 1), 0, dims[0]));
}

Shapes CountedSegmentsShape(Op& op) {
  op.RequireScalar(2);
  return Stacked(KnownSize(op, 2), AfterPrefix(op.shape(0), op.shape(1)));
}

template <Combiner kCombiner>
Results LowerCountedSegments(Lowering& op) {
  return ReduceSegments(op.input(0), op.input(1), kCombiner, op.output_dims());
}

// The number of segments, where the last of the sorted ids decides it.
int64_t CountByLastId(Op& op, int input) {
  const std::optional<Dims> ids = op.known_ints(input);
  if (!ids) return kUnknown;
  if (ids->empty()) return 0;
  Require(ids->front() >= 0 && std::ranges::is_sorted(*ids),
          "the segment ids must be sorted, and may not be negative");
  return AddSizes(ids->back(), 1);
}

Shapes SortedSegmentsShape(Op& op) {
  return Stacked(CountByLastId(op, 1), AfterPrefix(op.shape(0), op.shape(1, 1)));
}

// Here an empty segment has an extreme of zero, and any other may have an infinite one.
template <Combiner kCombiner>
Results LowerSortedExtremes(Lowering& op) {
  const Dims& dims = op.output_dims();
  const Value start = BroadcastTo(IdentityOf(op.builder(), kCombiner, op.type(0)), dims);
  return Select(Gt(SegmentSizes(op.input(1), dims), 0),
                Put(start, op.input(1), op.input(0), kCombiner), 0);
}

// What a segment's sum is divided by.
enum class Scale : uint8_t { kOne, kSize, kRootOfSize };

Value Scaled(Value sums, Value ids, Scale scale) {
  if (scale == Scale::kOne) return sums;
  const Value sizes = Convert(Max(SegmentSizes(ids, sums.dims()), 1), sums.type());
  return sums / (scale == Scale::kSize ? sizes : Sqrt(sizes));
}

Value ScaledSums(Lowering& op, Value rows, Value ids, Scale scale) {
  const Value sums = ReduceSegments(Widen(rows), ids, kAdd, op.output_dims());
  return Convert(Scaled(sums, ids, scale), rows.type());
}

Shapes SparseSegmentsShape(Op& op) {
  const Shape picks = Merge(op.shape(1, 1), op.shape(2, 1));
  const int64_t count = op.num_inputs() > 3 ? KnownSize(op, 3) : CountByLastId(op, 2);
  return Stacked(count, AfterPrefix(TakenShape(op.shape(0), picks), picks));
}

template <Scale kScale>
Results LowerSparseSegments(Lowering& op) {
  return ScaledSums(op, Take(op.input(0), op.input(1)), op.input(2), kScale);
}

template <Scale kScale>
Results LowerSparseSegmentsGrad(Lowering& op) {
  const Value rows = Take(Scaled(Widen(op.input(0)), op.input(2), kScale), op.input(2));
  return Convert(ReduceSegments(rows, op.input(1), kAdd, op.output_dims()), op.type(0));
}

// DenseBincount counts each row of a matrix apart.
bool CountsByRow(Op& op) { return op.op_name() == "DenseBincount" && op.shape(0).rank() == 2; }

Shapes BincountShape(Op& op) {
  const Shape& x = op.shape(0);
  const Shape& weights = op.shape(2);
  op.RequireScalar(1);
  Require(Compatible(weights.size(), 0) || Compatible(weights, x),
          "the weights have shape {}, but must be empty or have the input's shape {}", weights, x);
  if (op.op_name() == "DenseBincount") {
    Require(x.rank() <= 2, "the input has shape {}, but may have two axes at most", x);
    if (!x.has_rank()) return Shape();
  }
  return CountsByRow(op) ? Dims{x.dim(0), KnownSize(op, 1)} : Dims{KnownSize(op, 1)};
}

Results LowerBincount(Lowering& op) {
  const Attr* attr = op.find_attr("binary_output");
  const bool binary = attr != nullptr && attr->boolean();
  const Value weights =
      binary || op.input(2).size() == 0 ? ScalarLike(op.input(2), 1) : op.input(2);
  Value bins = InsertAxis(op.input(0), -1);
  if (CountsByRow(op)) bins = Concat({op.builder().Iota(bins.type(), bins.dims(), 0), bins}, -1);
  return PutNd(op.builder().Scalar(weights.type(), 0, op.output_dims()), bins, weights,
               binary ? kReplace : kAdd);
}

Shapes HistogramShape(Op& op) {
  Merge(op.shape(1), Dims{2});
  op.RequireScalar(2);
  const int64_t bins = KnownSize(op, 2);
  Require(bins != 0, "there must be at least one bin");
  return Dims{bins};
}

Results LowerHistogram(Lowering& op) {
  const int64_t bins = op.integer(2);
  const auto edge = [&](int i) { return Reshape(SliceAxis(op.input(1), 0, i, i + 1), {}); };
  const Value low = edge(0);
  // Integers are subtracted as doubles, since their differences may overflow.
  const auto from_low = [&](Value x) {
    return IsFloat(x.type()) ? Convert(x - low, kF64) : Convert(x, kF64) - Convert(low, kF64);
  };
  const Value width = (Convert(edge(1), kF64) - Convert(low, kF64)) / bins;
  const Value bin = Convert(Min(from_low(Max(op.input(0), low)) / width, bins - 1), kI32);
  return ReduceSegments(op.builder().Scalar(op.output_type(), 1), bin, kAdd, {bins});
}

template <Combiner kCombiner>
constexpr OpSpec Counted(std::string_view name, Tier tier) {
  return {.name = name,
          .tier = tier,
          .types = kCombiner == kMin || kCombiner == kMax ? kReals : kNumbers,
          .constant_inputs = {2},
          .traits = kDynamicSizes,
          .shape = CountedSegmentsShape,
          .lower = LowerCountedSegments<kCombiner>};
}

constexpr OpSpec Sorted(std::string_view name, TypeSet types, LowerRule lower) {
  return {.name = name,
          .tier = kFallback,
          .types = types,
          .constant_inputs = {1},
          .shape = SortedSegmentsShape,
          .lower = lower};
}

// The last input decides the number of rows in the result.
constexpr OpSpec Sparse(std::string_view name, LowerRule lower) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = {-1},
          .shape = SparseSegmentsShape,
          .lower = lower};
}

constexpr OpSpec kOps[] = {
    Counted<kAdd>("UnsortedSegmentSum", kPreferred),
    Counted<kMultiply>("UnsortedSegmentProd", kPreferred),
    Counted<kMin>("UnsortedSegmentMin", kPreferred),
    Counted<kMax>("UnsortedSegmentMax", kPreferred),
    Counted<kAdd>("SegmentSumV2", kFallback),
    Counted<kMultiply>("SegmentProdV2", kFallback),
    Counted<kMin>("SegmentMinV2", kFallback),
    Counted<kMax>("SegmentMaxV2", kFallback),

    Sorted("SegmentSum", kNumbers, LowerCountedSegments<kAdd>),
    Sorted("SegmentProd", kNumbers, LowerCountedSegments<kMultiply>),
    Sorted("SegmentMin", kReals, LowerSortedExtremes<kMin>),
    Sorted("SegmentMax", kReals, LowerSortedExtremes<kMax>),
    Sorted("SegmentMean", kNumbers,
           [](Lowering& op) -> Results {
             return ScaledSums(op, op.input(0), op.input(1), Scale::kSize);
           }),

    Sparse("SparseSegmentSum", LowerSparseSegments<Scale::kOne>),
    Sparse("SparseSegmentMean", LowerSparseSegments<Scale::kSize>),
    Sparse("SparseSegmentSqrtN", LowerSparseSegments<Scale::kRootOfSize>),
    Sparse("SparseSegmentSumWithNumSegments", LowerSparseSegments<Scale::kOne>),
    Sparse("SparseSegmentMeanWithNumSegments", LowerSparseSegments<Scale::kSize>),
    Sparse("SparseSegmentSqrtNWithNumSegments", LowerSparseSegments<Scale::kRootOfSize>),
    Sparse("SparseSegmentSumGrad", LowerSparseSegmentsGrad<Scale::kOne>),
    Sparse("SparseSegmentMeanGrad", LowerSparseSegmentsGrad<Scale::kSize>),
    Sparse("SparseSegmentSqrtNGrad", LowerSparseSegmentsGrad<Scale::kRootOfSize>),

    {.name = "Bincount",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = BincountShape,
     .lower = LowerBincount},
    {.name = "DenseBincount",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = BincountShape,
     .lower = LowerBincount},
    {.name = "HistogramFixedWidth",
     .tier = kFallback,
     .constant_inputs = {2},
     .shape = HistogramShape,
     .lower = LowerHistogram},
};

}  // namespace

OpFamily SegmentOps() { return kOps; }

}  // namespace trestle::ops

// Ops that search sorted values, and that pick the greatest ones.
#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/math/pointwise.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Shapes BoundShape(Op& op) {
  const Shape values = op.shape(1, 2);
  return Dims{Merge(op.shape(0, 2).dim(0), values.dim(0)), values.dim(1)};
}

template <Side kSide>
Results LowerBound(Lowering& op) {
  return Convert(SearchSorted(op.input(0), op.input(1), kSide), op.output_type());
}

// A value's bucket is the number of boundaries that it is not below, so NaN goes in the last.
Results LowerBucketize(Lowering& op) {
  const absl::Span<const float> given = op.attr("boundaries").reals();
  Require(std::ranges::is_sorted(given), "the boundaries are not sorted");
  const DType type = op.type(0) == kF64 ? kF64 : kF32;
  const Value boundaries = op.builder().Constant(
      Tensor::OfFloats(type, {std::ssize(given)}, std::vector<double>(given.begin(), given.end())));
  const Value x = InsertAxis(Convert(op.input(0), type), -1);
  return Reduce(Convert(Not(Lt(x, boundaries)), kI32), Combiner::kAdd, {x.rank() - 1});
}

// The positions of the elements of `x` that are not in `y`.
Dims MissingPositions(const Tensor& x, const Tensor& y) {
  // Equal numbers have equal keys, apart from NaN, which equals nothing.
  const auto key = [](const Tensor& from, int64_t i) {
    return IsFloat(from.type()) ? std::bit_cast<int64_t>(from.Float(i) + 0.0) : from.Int(i);
  };
  absl::flat_hash_set<int64_t> present;
  for (int64_t i = 0; i < y.size(); ++i) present.insert(key(y, i));
  Dims positions;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (std::isnan(x.Float(i)) || !present.contains(key(x, i))) positions.push_back(i);
  }
  return positions;
}

Shapes ListDiffShapes(Op& op) {
  op.shape(0, 1);
  op.shape(1, 1);
  const Tensor* x = op.known(0);
  const Tensor* y = op.known(1);
  if (x == nullptr || y == nullptr || !kReals.contains(x->type())) return Shapes(2, Dims{kUnknown});
  return Shapes(2, Dims{std::ssize(MissingPositions(x->Dense(), y->Dense()))});
}

Results LowerListDiff(Lowering& op) {
  const Value positions = op.builder().Vector(
      op.output_type(1), MissingPositions(op.constant(0).Dense(), op.constant(1).Dense()));
  return {Take(op.input(0), positions), positions};
}

// Whether one (value, position) pair goes before another, by the values' total order.
ComputationId Precedes(Builder& builder, DType type, bool descending) {
  return builder.ScalarFunction({type, type, kI32, kI32}, [&](ValueSpan pair) {
    return Values{(descending ? Gt : Lt)(pair[0], pair[1], Order::kTotal)};
  });
}

// The first `count` values along `axis` once sorted, and their positions. Ties keep their order.
Values SortedPrefix(Value x, Value positions, int axis, int64_t count, bool descending) {
  Values sorted = Sort({x, positions}, axis, Precedes(x.builder(), x.type(), descending));
  for (Value& each : sorted) each = SliceAxis(each, axis, 0, count);
  return sorted;
}

Value Positions(Value x, int axis) { return x.builder().Iota(kI32, x.dims(), axis); }

// Along the last axis. The two zeros tie, and NaN of either sign is the greatest value.
Values TopK(Value x, int64_t k, bool descending = true) {
  const int last = x.rank() - 1;
  if (!IsFloat(x.type())) return SortedPrefix(x, Positions(x, last), last, k, descending);
  const Value keys = Select(Lt(x, 0), x, Abs(x));
  const Value positions = SortedPrefix(keys, Positions(x, last), last, k, descending)[1];
  return {Take(x, positions, last, last), positions};
}

// The shape of input 0, with `k` elements left on `axis`.
Shape ShapeOfBest(Op& op, int64_t k, int64_t axis = -1) {
  const Shape& x = op.shape_at_least(0, 1);
  if (!x.has_rank()) return x;
  Require(x.dim(axis) == kUnknown || k <= x.dim(axis),
          "{} elements cannot be picked from axis {} of shape {}", k, axis, x);
  return Resized(x.dims(), NormalizeAxis(axis, x.rank()), k);
}

Shapes TopKShapes(Op& op) {
  if (op.num_inputs() == 1) return Shapes(2, ShapeOfBest(op, op.attr("k").integer()));
  op.RequireScalar(1);
  return Shapes(2, ShapeOfBest(op, KnownSize(op, 1)));
}

Results LowerTopK(Lowering& op) {
  const Values best = TopK(op.input(0), op.output_dims().back());
  return {best[0], Convert(best[1], op.output_type(1))};
}

Shapes NthElementShape(Op& op) {
  op.RequireScalar(1);
  const Shape best = ShapeOfBest(op, AddSizes(KnownSize(op, 1), 1));
  return best.has_rank() ? Ints(best.dims()).first(best.rank() - 1) : best;
}

Value LastColumn(Value x) { return RemoveAxis(SliceAxis(x, -1, x.dim(-1) - 1, x.dim(-1)), -1); }

Results LowerNthElement(Lowering& op) {
  return LastColumn(TopK(op.input(0), op.integer(1) + 1, op.attr("reverse").boolean())[0]);
}

// A TPU keeps the best of each window of 2^log2_window elements, which leaves `size` candidates.
struct PartialReduction {
  int64_t size = 0;
  int log2_window = 0;
};

// The widest windows that meet the recall target: each of the k best survives unless a better one
// shares its window, so m windows recall about exp((1 - k) / m).
PartialReduction PlanPartialReduction(Op& op, int64_t size) {
  const int64_t k = op.attr("k").integer();
  const double recall = op.attr("recall_target").real();
  const int64_t stated = op.attr("reduction_input_size_override").integer();
  Require(recall > 0 && recall <= 1, "recall_target is {}, but must be in (0, 1]", recall);
  Require(stated < 0 || stated >= size, "reduction_input_size_override is below the size {}", size);
  const int64_t tile = op.shape(0).rank() == 1 ? 1024 : 128;
  if (size <= tile || (recall == 1 && k != 1)) return {size};
  const auto log2_ceil = [](int64_t n) {
    return static_cast<int>(std::bit_width<uint64_t>(n - 1));
  };
  const int64_t whole = std::max(size, stated);
  if (k == 1) return {tile, log2_ceil(CeilDiv(whole, tile))};
  const auto windows =
      static_cast<int64_t>(std::clamp((1 - static_cast<double>(k)) / std::log(recall),
                                      static_cast<double>(tile), static_cast<double>(size)));
  const int log2_window = std::min(static_cast<int>(std::bit_width<uint64_t>(whole / windows)) - 1,
                                   log2_ceil(CeilDiv(size, tile)));
  if (log2_window <= 0) return {size};
  return {CeilDiv(CeilDiv(size, tile), int64_t{1} << log2_window) * tile, log2_window};
}

Shapes ApproxTopKShapes(Op& op) {
  const int64_t axis = op.attr("reduction_dimension").integer();
  const Shape best = ShapeOfBest(op, op.attr("k").integer(), axis);
  if (!best.has_rank() || op.attr("aggregate_to_topk").boolean()) return Shapes(2, best);
  return Shapes(2, ShapeOfBest(op, PlanPartialReduction(op, op.shape(0).dim(axis)).size, axis));
}

Results LowerApproxTopK(Lowering& op) {
  Builder& builder = op.builder();
  Value x = op.input(0);
  const int axis = NormalizeAxis(op.attr("reduction_dimension").integer(), x.rank());
  const bool descending = op.attr("is_max_k").boolean();
  const PartialReduction plan = PlanPartialReduction(op, x.dim(axis));
  Value positions = Positions(x, axis);
  if (op.target() == Target::kTpu && plan.log2_window > 0) {
    const Dims dims = Resized(x.dims(), axis, plan.size);
    const std::string config =
        Format(R"({{"log2_reduction": {}, "reduction_dim": {}, "to_apply_type": "comparator", )"
               R"("top_k": {}, "recall_target": {}}})",
               plan.log2_window, axis, op.attr("k").integer(), op.attr("recall_target").real());
    const Value candidates = CustomCall(
        "PartialReduce",
        {x, positions, (descending ? Lowest : Highest)(builder, x.type()),
         builder.Scalar(kI32, -1)},
        builder.TupleType({&builder.ArrayType(x.type(), dims), &builder.ArrayType(kI32, dims)}),
        {.config = builder.Keep(config),
         .computations = {Precedes(builder, x.type(), descending)}});
    x = GetTupleElement(candidates, 0);
    positions = GetTupleElement(candidates, 1);
    if (!op.attr("aggregate_to_topk").boolean()) return {x, positions};
  }
  return SortedPrefix(x, positions, axis, op.output_dims()[axis], descending);
}

Shapes InTopKShape(Op& op) {
  if (op.num_inputs() > 2) op.RequireScalar(2);
  return Dims{Merge(op.shape(0, 2).dim(0), op.shape(1, 1).dim(0))};
}

// Ties count for the target. A row that is not all finite, or has no such class, gives false.
Results LowerInTopK(Lowering& op) {
  const Value scores = op.input(0);
  const Value targets = op.input(1);
  const Value own = InsertAxis(Take(scores, targets, 1, 1), 1);
  const Value better = Reduce(Convert(Gt(scores, own), targets.type()), Combiner::kAdd, {1});
  const Value near_top = op.num_inputs() > 2 ? Lt(better, op.input(2))
                                             : Lt(Convert(better, kI64), op.attr("k").integer());
  return near_top & Ge(targets, 0) & Lt(targets, scores.dim(1)) &
         Reduce(IsFinite(scores), Combiner::kAnd, {1});
}

Shapes KthOrderStatisticShape(Op& op) {
  const int64_t k = op.attr("k").integer();
  Require(k > 0, "k is {}, but counts from 1", k);
  ShapeOfBest(op, k);
  return Dims{op.shape(0, 2).dim(0)};
}

Results LowerKthOrderStatistic(Lowering& op) {
  const Value x = op.input(0);
  return LastColumn(SortedPrefix(x, Positions(x, 1), 1, op.attr("k").integer(), true)[0]);
}

// Overwrites the low bits of each value with its column. Zeros first become the least normal
// number, so that the result is not flushed.
Value MakeUnique(Value x) {
  if (x.size() == 0) return x;
  const uint64_t columns = std::bit_ceil<uint64_t>(x.dim(1));
  const Value bits = Bitcast(x, kI32);
  const Value normal = Select(Eq(bits & 0x7fffffff, 0), bits | (1 << 23), bits);
  return Bitcast((normal & -static_cast<int64_t>(columns)) | Positions(x, 1), kF32);
}

Shapes UniqueTopKShapes(Op& op) {
  const int64_t k = op.attr("k").integer();
  Require(k >= 0, "k is {}, but may not be negative", k);
  return Shapes(2, Dims{op.shape(0, 2).dim(0), k});
}

// Each value once, with the last column that has it. NaN is passed over, and -inf pads the result.
Results UniqueTopK(Value x, Ints dims) {
  Builder& builder = x.builder();
  const Values padded = {builder.Scalar(kF32, -kInfinity, dims), builder.Scalar(kI32, -1, dims)};
  if (x.size() == 0 || dims[1] == 0) return padded;
  const auto take_next = [&](Value place, ValueSpan state) -> Values {
    const Value best = InsertAxis(Reduce(state[2], Combiner::kMax, {1}), 1);
    const Value column = Reduce(Select(Eq(x, best), Positions(x, 1), -1), Combiner::kMax, {1});
    return {DynamicUpdateAxis(state[0], best, 1, place),
            DynamicUpdateAxis(state[1], InsertAxis(column, 1), 1, place),
            Select(Lt(x, best), x, -kInfinity)};
  };
  const Values state =
      For(dims[1], {padded[0], padded[1], Select(IsNan(x), -kInfinity, x)}, take_next);
  return {state[0], state[1]};
}

constexpr OpSpec kOps[] = {
    {.name = "LowerBound",
     .tier = kFallback,
     .types = kReals,
     .shape = BoundShape,
     .lower = LowerBound<Side::kBefore>},
    {.name = "UpperBound",
     .tier = kFallback,
     .types = kReals,
     .shape = BoundShape,
     .lower = LowerBound<Side::kAfter>},
    {.name = "Bucketize", .tier = kFallback, .shape = SameAsInput<0>, .lower = LowerBucketize},
    {.name = "ListDiff",
     .tier = kFallback,
     .types = kReals,
     .constant_inputs = {0, 1},
     .shape = ListDiffShapes,
     .lower = LowerListDiff},
    {.name = "TopK", .tier = kFallback, .shape = TopKShapes, .lower = LowerTopK},
    {.name = "TopKV2",
     .tier = kPreferred,
     .constant_inputs = {1},
     .shape = TopKShapes,
     .lower = LowerTopK},
    {.name = "NthElement",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = NthElementShape,
     .lower = LowerNthElement},
    {.name = "ApproxTopK", .tier = kFallback, .shape = ApproxTopKShapes, .lower = LowerApproxTopK},
    {.name = "InTopK", .tier = kFallback, .shape = InTopKShape, .lower = LowerInTopK},
    {.name = "InTopKV2", .tier = kFallback, .shape = InTopKShape, .lower = LowerInTopK},
    {.name = "KthOrderStatistic",
     .tier = kFallback,
     .shape = KthOrderStatisticShape,
     .lower = LowerKthOrderStatistic},
    {.name = "MakeUnique",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes { return op.shape(0, 2); },
     .lower = [](Lowering& op) -> Results { return MakeUnique(op.input(0)); }},
    {.name = "TopKUnique",
     .tier = kFallback,
     .shape = UniqueTopKShapes,
     .lower = [](Lowering& op) { return UniqueTopK(op.input(0), op.output_dims()); }},
    {.name = "TopKWithUnique",
     .tier = kFallback,
     .shape = UniqueTopKShapes,
     .lower = [](Lowering& op) { return UniqueTopK(MakeUnique(op.input(0)), op.output_dims()); }},
};

}  // namespace

OpFamily OrderOps() { return kOps; }

}  // namespace trestle::ops

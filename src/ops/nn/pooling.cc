// Average and maximum pools, with their gradients and second gradients.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/array/indexing.h"
#include "ops/math/widen.h"
#include "ops/nn/window.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// NCHW_VECT_C splits the channels over a fifth axis, of which the attributes say nothing.
bool IsVectorized(const Op& op) {
  const Attr* format = op.find_attr("data_format");
  return format != nullptr && format->string() == "NCHW_VECT_C";
}

int RankOf(const Op& op) { return op.op_name().contains("3D") || IsVectorized(op) ? 5 : 4; }

// The V2 ops take the window's sizes and strides as their last two inputs, which may be unknown.
std::optional<Sliding> TryPool(Op& op, Ints input) {
  std::optional<Dims> sizes;
  std::optional<Dims> strides;
  if (const Attr* ksize = op.find_attr("ksize")) {
    sizes = Joined(ksize->integers(), {});
    strides = Joined(op.attr("strides").integers(), {});
  } else {
    sizes = op.known_ints(-2);
    strides = op.known_ints(-1);
    if (!sizes || !strides) return std::nullopt;
  }
  Require(!std::ranges::contains(*sizes, kUnknown), "ksize {} must be positive", *sizes);
  if (IsVectorized(op)) {
    sizes->push_back(1);
    strides->push_back(1);
  }
  return Slide(op, input, *sizes, *strides);
}

Sliding Pool(Lowering& op, Ints input) { return TryPool(op, input).value_or(Sliding()); }

Shape Pooled(Op& op, const Shape& input) {
  const std::optional<Sliding> pool = TryPool(op, input.dims());
  return pool ? pool->output : Shape::OfRank(input.rank());
}

// Narrows `expected` by the shape of an input that must have it.
Shape Matching(const Op& op, int input, const Shape& expected) {
  Require(Compatible(op.shape(input), expected), "{} has shape {}, but the pool needs {}",
          op.InputName(input), op.shape(input), expected);
  return Merge(op.shape(input), expected);
}

Shapes PoolShape(Op& op) { return Shapes(op.num_outputs(), Pooled(op, op.shape(0, RankOf(op)))); }

Value Zeros(const Lowering& op) {
  return op.builder().Scalar(op.output_type(), 0, op.output_dims());
}

// ---- Averages. Padding is not counted.

Value OverCounts(Value sums, const Sliding& pool) {
  Window window = pool.window;
  Dims dims = pool.input;
  double unpadded_count = 1;
  bool padded = false;
  for (size_t i = 0; i < window.size(); ++i) {
    if (window[i].pad_low == 0 && window[i].pad_high == 0) {
      unpadded_count *= static_cast<double>(window[i].size);
      window[i] = {};
      dims[i] = 1;
    } else {
      padded = true;
    }
  }
  if (!padded) return sums / unpadded_count;
  const Value counts = sums.builder().Scalar(sums.type(), unpadded_count, dims);
  return sums / ReduceWindow(counts, Combiner::kAdd, window);
}

Results AvgPool(Lowering& op) {
  const Value x = op.input(0);
  const Sliding pool = Pool(op, x.dims());
  if (Product(pool.output) == 0) return Zeros(op);
  return Convert(OverCounts(ReduceWindow(Widen(x), Combiner::kAdd, pool.window), pool), x.type());
}

Shapes AvgPoolGradShape(Op& op) {
  const int rank = RankOf(op);
  Require(Compatible(op.shape(0), Dims{rank}), "{} has shape {}, but must list {} sizes",
          op.InputName(0), op.shape(0), rank);
  Shape input = Merge(op.known_shape(0), Shape::OfRank(rank));
  Matching(op, 1, Pooled(op, input));
  return input;
}

Results AvgPoolGrad(Lowering& op) {
  const Value dy = op.input(1);
  if (dy.size() == 0) return Zeros(op);
  const Sliding pool = Pool(op, op.output_dims());
  Window window = Transposed(pool).window;
  const Value shares = ApplyPadding(OverCounts(Widen(dy), pool), 0, window);
  return Convert(ReduceWindow(shares, Combiner::kAdd, window), dy.type());
}

// ---- Maxima. The gradients take the pool's input and output, then a gradient.

// Unlike Max, this passes over NaN, as TensorFlow's kernels do.
Value AtLeast(Value x, Value lowest) {
  return IsFloat(x.type()) ? Select(Gt(x, lowest), x, lowest) : x;
}

Results MaxPool(Lowering& op) {
  if (Product(op.output_dims()) == 0) return Zeros(op);
  Builder& builder = op.builder();
  const Value x = op.input(0);
  const Value lowest = LowestFinite(builder, x.type());
  return ReduceWindow(AtLeast(x, lowest), lowest, builder.ScalarFunction(Combiner::kMax, x.type()),
                      Pool(op, x.dims()).window);
}

// The flat index of each window's first element that `matches`, or else `x.size()`.
Value FirstMatch(Value x, const Sliding& pool, Value matches) {
  const Value places = Patches(FlatIndices(x), pool, x.size());
  return Reduce(Select(matches, places, x.size()), Combiner::kMin, {x.rank()});
}

Value TakeFlat(Value x, Value places) { return Take(Reshape(x, {x.size()}), places); }

Shapes MaxPoolGradShape(Op& op) {
  Shape input = op.shape(0, RankOf(op));
  Matching(op, 2, Matching(op, 1, Pooled(op, input)));
  return input;
}

// Each window's gradient goes to the first of its largest elements.
Results MaxPoolGrad(Lowering& op) {
  const Value x = op.input(0);
  const Value dy = Widen(op.input(2));
  if (dy.size() == 0 || x.size() == 0) return Zeros(op);
  Builder& builder = op.builder();
  const Value wide = Widen(x);
  const ComputationId keep_first =
      builder.ScalarFunction({wide.type(), wide.type()},
                             [](ValueSpan pair) -> Values { return {Not(Lt(pair[0], pair[1]))}; });
  return Convert(
      SelectAndScatter(wide, keep_first, Pool(op, x.dims()).window, dy, ScalarLike(dy, 0),
                       builder.ScalarFunction(Combiner::kAdd, dy.type())),
      x.type());
}

// In three dimensions, TensorFlow gives it to every element that is this close to the largest.
constexpr double kTieDistance = 1e-5;

Results MaxPool3DGrad(Lowering& op) {
  if (op.input(2).size() == 0) return Zeros(op);
  const Value x = InsertAxis(Widen(op.input(0)), 5);
  const Sliding back = Transposed(Pool(op, op.output_dims()));
  const Value largest = Lt(Abs(x - Patches(Widen(op.input(1)), back, 0)), kTieDistance);
  return Sum(Select(largest, Patches(op.input(2), back, 0), 0), {5});
}

Shapes MaxPoolGradGradShape(Op& op) {
  return Matching(op, 1, Pooled(op, Matching(op, 2, op.shape(0, RankOf(op)))));
}

Results MaxPoolGradGrad(Lowering& op) {
  const Value x = op.input(0);
  const Sliding pool = Pool(op, x.dims());
  const Value first =
      FirstMatch(x, pool, Eq(Patches(x, pool, 0), InsertAxis(op.input(1), x.rank())));
  return Select(Lt(first, x.size()), TakeFlat(op.input(2), first), 0);
}

// ---- Maxima with their flat indices, which count either in the whole batch or in one image.

// What turns an index of the op's kind into one in the whole batch.
Value ImageOffsets(const Lowering& op, DType type, Ints pooled) {
  const bool whole = op.attr("include_batch_in_index").boolean();
  if (whole) return op.builder().Scalar(type, 0);
  return op.builder().Iota(type, pooled, 0) * Product(Ints(op.shape(0).dims()).subspan(1));
}

Results MaxPoolWithArgmax(Lowering& op) {
  const Value x = op.input(0);
  const Sliding pool = Pool(op, x.dims());
  const Value lowest = Lowest(op.builder(), x.type());
  const Value patches = Patches(x, pool, lowest);
  const Value largest = InsertAxis(Reduce(AtLeast(patches, lowest), Combiner::kMax, {4}), 4);
  // Nothing is larger than a NaN that comes first.
  const Value start = FirstMatch(x, pool, op.builder().Scalar(kBool, 1));
  const Value at =
      Select(IsNan(TakeFlat(x, start)), start, FirstMatch(x, pool, Eq(patches, largest)));
  return {TakeFlat(x, at), Convert(at - ImageOffsets(op, at.type(), at.dims()), op.output_type(1))};
}

Value ArgmaxPlaces(const Lowering& op) {
  return op.input(2) + ImageOffsets(op, op.type(2), op.shape(2).dims());
}

Results MaxPoolGradWithArgmax(Lowering& op) {
  const Value zeros = Reshape(Zeros(op), {Product(op.output_dims())});
  return Reshape(Put(zeros, ArgmaxPlaces(op), op.input(1), Combiner::kAdd), op.output_dims());
}

constexpr InputSet kWindowInputs = {-2, -1};

constexpr OpSpec kOps[] = {
    {.name = "AvgPool", .tier = kPreferred, .shape = PoolShape, .lower = AvgPool},
    {.name = "AvgPool3D", .shape = PoolShape, .lower = AvgPool},
    {.name = "AvgPoolGrad",
     .tier = kPreferred,
     .constant_inputs = {0},
     .shape = AvgPoolGradShape,
     .lower = AvgPoolGrad},
    {.name = "AvgPool3DGrad",
     .tier = kPreferred,
     .constant_inputs = {0},
     .shape = AvgPoolGradShape,
     .lower = AvgPoolGrad},
    {.name = "MaxPool", .tier = kPreferred, .shape = PoolShape, .lower = MaxPool},
    {.name = "MaxPool3D", .tier = kPreferred, .shape = PoolShape, .lower = MaxPool},
    {.name = "MaxPoolV2",
     .tier = kFallback,
     .constant_inputs = kWindowInputs,
     .shape = PoolShape,
     .lower = MaxPool},
    {.name = "MaxPoolGrad", .tier = kPreferred, .shape = MaxPoolGradShape, .lower = MaxPoolGrad},
    {.name = "MaxPool3DGrad", .shape = MaxPoolGradShape, .lower = MaxPool3DGrad},
    {.name = "MaxPoolGradV2",
     .tier = kFallback,
     .constant_inputs = kWindowInputs,
     .shape = MaxPoolGradShape,
     .lower = MaxPoolGrad},
    {.name = "MaxPoolGradGrad",
     .tier = kFallback,
     .shape = MaxPoolGradGradShape,
     .lower = MaxPoolGradGrad},
    {.name = "MaxPool3DGradGrad",
     .tier = kFallback,
     .shape = MaxPoolGradGradShape,
     .lower = MaxPoolGradGrad},
    {.name = "MaxPoolGradGradV2",
     .tier = kFallback,
     .constant_inputs = kWindowInputs,
     .shape = MaxPoolGradGradShape,
     .lower = MaxPoolGradGrad},
    {.name = "MaxPoolWithArgmax",
     .tier = kFallback,
     .shape = PoolShape,
     .lower = MaxPoolWithArgmax},
    {.name = "MaxPoolGradWithArgmax",
     .tier = kFallback,
     .shape_inputs = {0},
     .shape = MaxPoolGradShape,
     .lower = MaxPoolGradWithArgmax},
    {.name = "MaxPoolGradGradWithArgmax",
     .tier = kFallback,
     .shape_inputs = {0},
     .shape = [](Op& op) -> Shapes {
       return Matching(op, 2, Pooled(op, Matching(op, 1, op.shape(0, 4))));
     },
     .lower = [](Lowering& op) -> Results { return TakeFlat(op.input(1), ArgmaxPlaces(op)); }},
};

}  // namespace

OpFamily PoolingOps() { return kOps; }

}  // namespace trestle::ops

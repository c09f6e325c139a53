// Reductions over axes, and running reductions along one.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "ops/math/pointwise.h"
#include "ops/math/widen.h"

namespace trestle::ops {
namespace {

// ---- Reductions.

// Ascending, and none negative.
Dims ReducedAxes(Dims axes, int rank) {
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank);
  std::ranges::sort(axes);
  Require(std::ranges::adjacent_find(axes) == axes.end(), "the axes {} name one axis twice", axes);
  return axes;
}

Shapes ReducedShape(Op& op) {
  const Shape& shape = op.shape(0);
  const bool keep_dims = op.attr("keep_dims").boolean();
  if (!shape.has_rank()) return shape;
  Dims dims = shape.dims();
  const std::optional<Dims> listed = op.known_ints(1);
  if (!listed) {
    if (keep_dims) {
      std::ranges::replace_if(dims, [](int64_t size) { return size != 1; }, kUnknown);
      return dims;
    }
    const int64_t count = op.shape(1).size();
    return count == kUnknown || count > shape.rank() ? Shape()
                                                     : Shape::OfRank(shape.rank() - count);
  }
  const Dims axes = ReducedAxes(*listed, shape.rank());
  if (!keep_dims) return Pick(dims, OtherAxes(axes, shape.rank()));
  for (const int64_t axis : axes) dims[axis] = 1;
  return dims;
}

template <Value (*kReduce)(Value, Ints)>
Results LowerReduction(Lowering& op) {
  const Value x = op.input(0);
  const Dims axes = ReducedAxes(op.ints(1), x.rank());
  Value result = kReduce(x, axes);
  if (!op.attr("keep_dims").boolean()) return result;
  if (!result.is_dynamic()) return Reshape(result, op.output_dims());
  for (const int64_t axis : axes) result = InsertAxis(result, axis);
  return result;
}

template <Combiner kCombiner>
Value Fold(Value x, Ints axes) {
  return Reduce(x, kCombiner, axes);
}

Value Prod(Value x, Ints axes) {
  return Convert(Reduce(Widen(x), Combiner::kMultiply, axes), x.type());
}

// Integers are added up in 64 bits, since a mean fits the type even when the sum does not.
Value Mean(Value x, Ints axes) {
  DType wide = WideType(x.type());
  if (IsInteger(wide)) wide = IsSigned(wide) ? kI64 : kU64;
  const Value sum = Sum(Convert(x, wide), axes);

  const DType counter = RealType(wide);
  int64_t fixed = 1;
  for (const int64_t axis : axes) {
    if (!x.is_dynamic(static_cast<int>(axis))) fixed = MultiplySizes(fixed, x.dim(axis));
  }
  Value count = x.builder().Scalar(counter, fixed);
  for (const int64_t axis : axes) {
    if (x.is_dynamic(static_cast<int>(axis))) {
      count = count * Convert(DimensionSize(x, axis), counter);
    }
  }
  // The mean of no real floats is NaN, and that of no other numbers is zero.
  if (!IsFloat(wide)) count = Max(count, 1);
  if (IsComplex(wide)) return Complex(Real(sum) / count, Imag(sum) / count);
  return Convert(sum / count, x.type());
}

Value EuclideanNorm(Value x, Ints axes) {
  const Value wide = Widen(x);
  Value squares = Real(Sum(wide * Conj(wide), axes));
  if (IsInteger(x.type())) squares = Convert(squares, kF64);
  return Convert(Sqrt(squares), x.type());
}

Results LowerL2Loss(Lowering& op) {
  const Value x = op.input(0);
  return Convert(0.5 * Sum(Square(Widen(x)), Sequence(0, x.rank())), x.type());
}

template <Value (*kReduce)(Value, Ints)>
constexpr OpSpec Reduction(std::string_view name, Tier tier = kPreferred) {
  return {.name = name,
          .tier = tier,
          .constant_inputs = {1},
          .traits = kDynamicSizes,
          .shape = ReducedShape,
          .lower = LowerReduction<kReduce>};
}

// ---- The position of an extreme.

Shapes ArgShape(Op& op) {
  const Shape& shape = op.shape_at_least(0, 1);
  if (!shape.has_rank()) return shape;
  const std::optional<int64_t> given = op.known_int(1);
  if (!given) return Shape::OfRank(shape.rank() - 1);
  const int axis = NormalizeAxis(*given, shape.rank());
  Require(shape.dim(axis) != 0, "axis {} of {} is empty, so it has no extreme", axis, shape);
  return Pick(shape.dims(), OtherAxes({axis}, shape.rank()));
}

// The first of equal extremes wins, and NaN never does.
template <Combiner kCombiner>
Results LowerArgExtreme(Lowering& op) {
  Builder& builder = op.builder();
  Value x = op.input(0);
  const int axis = NormalizeAxis(op.integer(1), x.rank());
  if (x.type() == kBool) x = Convert(x, kU8);
  const Value worst = IdentityOf(builder, kCombiner, x.type());
  if (IsFloat(x.type())) x = Select(IsNan(x), worst, x);

  const DType index = x.dim(axis) > std::numeric_limits<int32_t>::max() ? kI64 : kI32;
  const ComputationId better =
      builder.ScalarFunction({x.type(), index, x.type(), index}, [](ValueSpan in) -> Values {
        const Value beats = kCombiner == Combiner::kMax ? Gt(in[0], in[2]) : Lt(in[0], in[2]);
        const Value first = beats | (Eq(in[0], in[2]) & Lt(in[1], in[3]));
        return {Select(first, in[0], in[2]), Select(first, in[1], in[3])};
      });
  const Values best = Reduce({x, builder.Iota(index, x.dims(), axis)},
                             {worst, builder.Scalar(index, 0)}, better, {axis});
  return Convert(best[1], op.output_type());
}

template <Combiner kCombiner>
constexpr OpSpec ArgExtreme(std::string_view name) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = {1},
          .traits = kDynamicSizes,
          .shape = ArgShape,
          .lower = LowerArgExtreme<kCombiner>};
}

// ---- Scans.

Shapes ScanShape(Op& op) {
  const Shape& shape = op.shape_at_least(0, 1);
  op.RequireScalar(1);
  const std::optional<int64_t> axis = op.known_int(1);
  if (axis && shape.has_rank()) NormalizeAxis(*axis, shape.rank());
  return shape;
}

// A window as long as the axis, which ends at each element in turn. XLA knows this form, and
// computes it in far fewer than quadratically many steps.
Value Scan(Lowering& op, Value identity, ComputationId combine) {
  if (op.input(0).size() == 0) return op.input(0);
  Value x = Widen(op.input(0));
  const int axis = NormalizeAxis(op.integer(1), x.rank());
  const bool reverse = op.attr("reverse").boolean();
  if (op.attr("exclusive").boolean()) {
    x = PadAxis(x, identity, axis, reverse ? -1 : 1, reverse ? 1 : -1);
  }
  Window window(x.rank());
  window[axis].size = x.dim(axis);
  (reverse ? window[axis].pad_high : window[axis].pad_low) = x.dim(axis) - 1;
  return Convert(ReduceWindow(x, identity, combine, window), op.input(0).type());
}

template <Combiner kCombiner>
Results LowerScan(Lowering& op) {
  const DType type = WideType(op.input(0).type());
  return Scan(op, IdentityOf(op.builder(), kCombiner, type),
              op.builder().ScalarFunction(kCombiner, type));
}

Results LowerCumulativeLogsumexp(Lowering& op) {
  const DType type = WideType(op.type(0));
  const ComputationId log_add = op.builder().ScalarFunction({type, type}, [](ValueSpan in) {
    const Value larger = Max(in[0], in[1]);
    const Value sum = larger + Log1p(Exp(Min(in[0], in[1]) - larger));
    return Values{Select(Eq(larger, -kInfinity), larger, sum)};
  });
  return Scan(op, Lowest(op.builder(), type), log_add);
}

constexpr OpSpec Cumulative(std::string_view name, Tier tier, LowerRule lower) {
  return {.name = name,
          .tier = tier,
          .constant_inputs = {1},
          .traits = kDynamicSizes,
          .shape = ScanShape,
          .lower = lower};
}

constexpr OpSpec kOps[] = {
    Reduction<Sum>("Sum"),
    Reduction<Prod>("Prod"),
    Reduction<Mean>("Mean"),
    Reduction<Fold<Combiner::kMin>>("Min"),
    Reduction<Fold<Combiner::kMax>>("Max"),
    Reduction<Fold<Combiner::kAnd>>("All"),
    Reduction<Fold<Combiner::kOr>>("Any"),
    Reduction<EuclideanNorm>("EuclideanNorm", kFallback),
    {.name = "L2Loss",
     .tier = kPreferred,
     .traits = kDynamicSizes,
     .shape = ScalarOutputs,
     .lower = LowerL2Loss},
    ArgExtreme<Combiner::kMax>("ArgMax"),
    ArgExtreme<Combiner::kMin>("ArgMin"),
    Cumulative("Cumsum", kPreferred, LowerScan<Combiner::kAdd>),
    Cumulative("Cumprod", kPreferred, LowerScan<Combiner::kMultiply>),
    Cumulative("CumulativeLogsumexp", kFallback, LowerCumulativeLogsumexp),
};

}  // namespace

OpFamily ReduceOps() { return kOps; }

}  // namespace trestle::ops

// Arithmetic, comparisons and choices between elements of several tensors.
#include <algorithm>
#include <functional>

#include "ops/math/pointwise.h"
#include "ops/state/lists.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

using enum Width;

// ---- Division.

// Whether truncating division, which left this remainder, rounded up.
Value RoundedUp(Value remainder, Value y) {
  return Ne(remainder, 0) & Ne(Lt(remainder, 0), Lt(y, 0));
}

Value FloorDiv(Value x, Value y) {
  if (IsFloat(x.type())) return Floor(ExactQuotient(x, y));
  if (IsUnsigned(x.type())) return x / y;
  return x / y - Convert(RoundedUp(x % y, y), x.type());
}

Value FloorMod(Value x, Value y) {
  const Value remainder = x % y;
  if (IsUnsigned(x.type())) return remainder;
  return Select(RoundedUp(remainder, y), remainder + y, remainder);
}

Value TruncateDiv(Value x, Value y) {
  if (IsInteger(x.type())) return x / y;
  const Value quotient = ExactQuotient(x, y);
  return Select(Lt(quotient, 0), Ceil(quotient), Floor(quotient));
}

// ---- Products in which a zero wins over anything.

Value DivNoNan(Value x, Value y) {
  // A complex quotient is NaN where the divisor's square underflows, unless that is caught too.
  const Value vanishes = IsComplex(x.type()) ? Eq(y, 0) | Eq(x * Conj(y), 0) : Eq(y, 0);
  return Select(vanishes, 0, x / y);
}
Value MulNoNan(Value x, Value y) { return Select(Eq(y, 0), 0, x * y); }
Value Xdivy(Value x, Value y) { return Select(Eq(x, 0), 0, x / y); }
Value Xlogy(Value x, Value y) { return MulNoNan(Log(y), x); }
Value Xlog1py(Value x, Value y) { return MulNoNan(Log1p(y), x); }

// ---- Powers.

// XLA reads only the low six bits of an integer exponent, so a larger one is taken in digits of
// that size. A negative exponent, which TensorFlow refuses, gives the reciprocal rounded toward
// zero.
Value Power(Value x, Value y) {
  constexpr int kDigitBits = 6;
  constexpr int kDigitMask = (1 << kDigitBits) - 1;
  if (!IsInteger(x.type())) return Pow(x, y);
  const Tensor* known = y.size() == 1 ? Evaluate(y) : nullptr;
  if (known != nullptr && (known->Int() & ~kDigitMask) == 0) return Pow(x, y);

  Value result = Pow(x, y & kDigitMask);
  Value base = x;
  for (int shift = kDigitBits; shift < BitWidth(x.type()); shift += kDigitBits) {
    base = base * Pow(base, kDigitMask);
    result = result * Pow(base, ShiftRightLogical(y, shift) & kDigitMask);
  }
  return Select(Lt(y, 0) & Ne(Abs(x), 1), 0, result);
}

Value SquaredDifference(Value x, Value y) {
  const Value difference = x - y;
  return difference * Conj(difference);
}

// ---- Bits.

Value ShiftCount(Value y) { return Clamp(0, y, BitWidth(y.type()) - 1); }
Value LeftShift(Value x, Value y) { return ShiftLeft(x, ShiftCount(y)); }
Value RightShift(Value x, Value y) {
  return IsSigned(x.type()) ? ShiftRightArithmetic(x, ShiftCount(y))
                            : ShiftRightLogical(x, ShiftCount(y));
}

// Floats of one sign are in the order of their bits, so a neighbour is one step away.
Value NextAfter(Value from, Value to) {
  const DType bits = SignedType(BitWidth(from.type()));
  const Value sign_bit = Lowest(from.builder(), bits);
  const Value start = Bitcast(from, bits);
  const Value goal = Bitcast(to, bits);
  // Sizes are compared as integers, since XLA flushes subnormal floats to zero.
  const Value start_size = start & Not(sign_bit);
  const Value goal_size = goal & Not(sign_bit);
  const Value shrinks = Gt(start_size, goal_size) | Lt(start ^ goal, 0);
  const Value moved =
      Select(Eq(start_size, 0), (goal & sign_bit) | 1, Select(shrinks, start - 1, start + 1));
  const Value arrived = Eq(start, goal) | Eq(start_size | goal_size, 0);
  return Select(IsNan(from) | IsNan(to), kNan, Bitcast(Select(arrived, goal, moved), from.type()));
}

// ---- Comparisons.

template <Value (*kCompare)(Term, Term, Order)>
Value Compare(Value x, Value y) {
  return kCompare(x, y, Order::kPartial);
}

enum class Broadcasts : uint8_t { kNever, kMaybe, kAlways };

Broadcasts CanBroadcast(const Shape& a, const Shape& b) {
  if (a.rank() == 0 || b.rank() == 0) return Broadcasts::kAlways;
  Broadcasts verdict = a.has_rank() && b.has_rank() ? Broadcasts::kAlways : Broadcasts::kMaybe;
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const int64_t m = a.dim(-back);
    const int64_t n = b.dim(-back);
    if (m == 1 || n == 1) continue;
    if (!Compatible(m, n)) return Broadcasts::kNever;
    if (m == kUnknown || n == kUnknown) verdict = Broadcasts::kMaybe;
  }
  return verdict;
}

// Equal and NotEqual can be told to answer with one scalar for operands that do not broadcast.
Shapes EqualityShape(Op& op) {
  if (!op.attr("incompatible_shape_error").boolean()) {
    const Broadcasts verdict = CanBroadcast(op.shape(0), op.shape(1));
    if (verdict == Broadcasts::kNever) return Shape::Scalar();
    if (verdict == Broadcasts::kMaybe) return Shape();
  }
  return BroadcastOfInputs(op);
}

template <bool kDiffers>
Results LowerEquality(Lowering& op) {
  if (CanBroadcast(op.shape(0), op.shape(1)) == Broadcasts::kNever) {
    return op.builder().Scalar(kBool, kDiffers);
  }
  return kDiffers ? Ne(op.input(0), op.input(1)) : Eq(op.input(0), op.input(1));
}

Results LowerApproximateEqual(Lowering& op) {
  return Le(Abs(op.input(0) - op.input(1)), double{op.attr("tolerance").real()});
}

// ---- Choices.

Value Choose(Value condition, Value then, Value otherwise) {
  return Select(condition, then, otherwise);
}

// The condition is a scalar, a vector that picks whole rows, or has the shape of the choices.
Shapes SelectShape(Op& op) {
  const Shape& condition = op.shape(0);
  Shape result = Merge(op.shape(1), op.shape(2));
  if (condition.rank() > 1) return Merge(condition, result);
  if (condition.rank() < 1 || !result.has_rank()) return result;
  Require(result.rank() > 0, "a condition of shape {} cannot choose between scalars", condition);
  Dims dims = result.dims();
  dims[0] = Merge(dims[0], condition.dim(0));
  return dims;
}

Results LowerSelect(Lowering& op) {
  Value condition = op.input(0);
  if (condition.rank() == 1) condition = BroadcastInDim(condition, op.output_dims(), {0});
  return Select(condition, op.input(1), op.input(2));
}

Shapes ClipShape(Op& op) {
  Shape result = op.shape(0);
  for (const int bound : {1, 2}) {
    if (op.shape(bound).rank() > 0) result = Merge(result, op.shape(bound));
  }
  return result;
}

// Where the bounds cross, the lower one wins.
Value Clip(Value x, Value low, Value high) { return Max(Min(x, high), low); }

// ---- Sums of many tensors.

Shapes AddNShape(Op& op) {
  if (op.type(0) != kVariant) return SameAsAllInputs(op);
  ShapeFact sum = op.fact(0);
  for (int i = 1; i < op.num_inputs(); ++i) {
    const ShapeFact term = op.fact(i);
    if (sum.held.empty()) {
      sum.held = term.held;
    } else if (!term.held.empty()) {
      sum.held[0].shape = Merge(sum.held[0].shape, term.held[0].shape);
    }
  }
  return sum;
}

Results LowerAddN(Lowering& op) {
  if (op.type(0) == kVariant) {
    List sum = op.ListOf(op.operand(0));
    for (int i = 1; i < op.num_inputs(); ++i) sum = SumOfLists(sum, op.ListOf(op.operand(i)));
    return op.MakeList(sum);
  }
  const auto term = [&](int i) { return op.num_inputs() > 2 ? Widen(op.input(i)) : op.input(i); };
  Value sum = term(0);
  for (int i = 1; i < op.num_inputs(); ++i) sum = sum + term(i);
  return Convert(sum, op.input(0).type());
}

Shapes AccumulateShape(Op& op) {
  return Merge(SameAsAllInputs(op)[0].shape, op.attr("shape").shape());
}

// ---- The cross product.

Shapes CrossShape(Op& op) {
  Shape result = Merge(op.shape_at_least(0, 1), op.shape(1));
  if (!result.has_rank()) return result;
  Require(Compatible(result.dim(-1), 3), "the last axis of {} must have size 3", result);
  Dims dims = result.dims();
  dims.back() = 3;
  return dims;
}

// (x, y, z) becomes (y, z, x).
Value Rotated(Value v) { return Concat({SliceAxis(v, -1, 1, 3), SliceAxis(v, -1, 0, 1)}, -1); }
Value Cross(Value a, Value b) { return Rotated(a * Rotated(b) - Rotated(a) * b); }

constexpr OpSpec kOps[] = {
    Binary<std::plus{}>("Add", kBase),
    Binary<std::plus{}>("AddV2", kFallback),
    Binary<std::minus{}>("Sub", kFallback),
    Binary<std::multiplies{}>("Mul", kFallback),
    Binary<std::divides{}>("Div", kBase),
    Binary<std::divides{}>("RealDiv", kFallback),
    Binary<FloorDiv>("FloorDiv", kFallback, kReals),
    Binary<FloorMod>("FloorMod", kFallback),
    Binary<TruncateDiv>("TruncateDiv", kFallback, kReals),
    Binary<std::modulus{}>("TruncateMod", kFallback),
    Binary<std::modulus{}>("Mod", kBase),
    Binary<DivNoNan>("DivNoNan", kFallback),
    Binary<MulNoNan>("MulNoNan", kPreferred),
    Binary<Xdivy>("Xdivy", kPreferred),
    Binary<Xlogy, kWide>("Xlogy", kBase),
    Binary<Xlog1py, kWide>("Xlog1py", kPreferred),
    Binary<Power>("Pow", kFallback),
    Binary<SquaredDifference>("SquaredDifference", kBase),
    Binary<Max>("Maximum", kPreferred),
    Binary<Min>("Minimum", kPreferred),
    Binary<Atan2>("Atan2", kFallback),
    Binary<Complex>("Complex", kBase),
    Binary<NextAfter>("NextAfter", kFallback),

    Binary<std::bit_and{}>("LogicalAnd", kFallback),
    Binary<std::bit_or{}>("LogicalOr", kBase),
    Binary<std::bit_and{}>("BitwiseAnd", kFallback),
    Binary<std::bit_or{}>("BitwiseOr", kFallback),
    Binary<std::bit_xor{}>("BitwiseXor", kFallback),
    Binary<LeftShift>("LeftShift", kFallback),
    Binary<RightShift>("RightShift", kFallback),

    Binary<Compare<Lt>>("Less", kFallback),
    Binary<Compare<Le>>("LessEqual", kBase),
    Binary<Compare<Gt>>("Greater", kFallback),
    Binary<Compare<Ge>>("GreaterEqual", kBase),
    Pointwise("Equal", kFallback, EqualityShape, LowerEquality<false>),
    Pointwise("NotEqual", kFallback, EqualityShape, LowerEquality<true>),
    Pointwise("ApproximateEqual", kFallback, SameAsAllInputs, LowerApproximateEqual,
              kFloats | kComplexes),

    Pointwise("Select", kBase, SelectShape, LowerSelect),
    Binary<Choose>("SelectV2", kFallback),
    Pointwise("ClipByValue", kFallback, ClipShape, ApplyFormula<Clip, kOwn>,
              kArrayTypes - kComplexes),

    Pointwise("AddN", kFallback, AddNShape, LowerAddN, kAnyType),
    Pointwise("AccumulateNV2", kFallback, AccumulateShape, LowerAddN),
    {.name = "Cross", .tier = kFallback, .shape = CrossShape, .lower = ApplyFormula<Cross, kWide>},
};

}  // namespace

OpFamily BinaryOps() { return kOps; }

}  // namespace trestle::ops

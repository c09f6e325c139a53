#include <array>
#include <limits>

#include "hlo/dynamic.h"
#include "hlo/state.h"
#include "trestle/base/error.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::hlo {
namespace {

using enum Opcode;

Value Unary(Opcode opcode, Value x) { return StateOf(x).Emit(opcode, {x}); }
Value Rounded(Opcode opcode, Value x) { return IsInteger(x.type()) ? x : Unary(opcode, x); }

// Gives all terms one shape. Bare numbers get the element type `type`.
template <size_t kCount>
std::array<Value, kCount> Aligned(const std::array<Term, kCount>& terms, DType type) {
  Value widest;
  Shape joint;  // Stays without a rank while the shape of `widest` does for all.
  for (const Term& term : terms) {
    const Value value = term.value;
    if (!value) continue;
    if (!widest || widest.rank() == 0) {
      widest = value;
    } else if (value.rank() != 0 && value.shape() != widest.shape()) {
      joint = BroadcastShapes(joint.has_rank() ? joint : widest.shape(), value.shape());
    }
  }
  Require(static_cast<bool>(widest), Cause::kInternal, "an instruction has only bare numbers");
  const Dims& dims = joint.has_rank() ? joint.dims() : widest.dims();
  std::array<Value, kCount> values;
  for (size_t i = 0; i < kCount; ++i) {
    values[i] = terms[i].value ? BroadcastTo(terms[i].value, dims)
                               : widest.builder().Scalar(type, terms[i], dims);
  }
  return values;
}

DType ElementOf(const Term& a, const Term& b) {
  Require(a.value || b.value, Cause::kInternal, "an instruction has only bare numbers");
  return (a.value ? a.value : b.value).type();
}

Value Binary(Opcode opcode, const Term& a, const Term& b, int32_t number = 0) {
  const bool alike = a.value && b.value && &a.value.full_type() == &b.value.full_type();
  const auto operands = alike ? std::array{a.value, b.value} : Aligned<2>({a, b}, ElementOf(a, b));
  const Type& type = operands[0].full_type();
  // Most instructions of a module are plain arithmetic, whose type need not be derived.
  const bool is_plain = &type == &operands[1].full_type() && type.dynamic_axes == 0 &&
                        InfoOf(opcode).types.contains(type.element) && !IsComparison(opcode) &&
                        opcode != kComplex;
  Builder::State& state = StateOf(operands[0]);
  return is_plain ? state.Append(opcode, operands, {.type = &type})
                  : state.Emit(opcode, operands, {.number = number});
}

Value Compare(Opcode opcode, const Term& a, const Term& b, Order order) {
  return Binary(opcode, a, b,
                static_cast<int32_t>(IsFloat(ElementOf(a, b)) ? order : Order::kPartial));
}

Value Extreme(Builder& builder, DType type, bool highest) {
  type = StorageType(type);
  if (type == DType::kBool) return builder.Scalar(type, highest);
  if (IsUnsigned(type)) return builder.Scalar(type, highest ? -1 : 0);
  if (IsSigned(type)) {
    const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - BitWidth(type));
    return builder.Scalar(type, highest ? largest : -largest - 1);
  }
  const FloatFormat& format = FormatOf(RealType(type));
  const double largest =
      format.has_infinity ? std::numeric_limits<double>::infinity() : format.largest;
  return builder.Scalar(type, highest ? largest : -largest);
}

}  // namespace

Value ScalarLike(Value like, Term number) { return like.builder().Scalar(like.type(), number); }
Value FullLike(Value like, Term number) {
  const Value full = like.builder().Scalar(like.type(), number, like.dims());
  return like.is_dynamic() ? WithSizes(full, SizesOf(like)) : full;
}
Value Lowest(Builder& builder, DType type) { return Extreme(builder, type, false); }
Value Highest(Builder& builder, DType type) { return Extreme(builder, type, true); }

Value Abs(Value x) { return IsUnsigned(x.type()) ? x : Unary(kAbs, x); }
Value Ceil(Value x) { return Rounded(kCeil, x); }
Value Clz(Value x) { return Unary(kClz, x); }
Value Cos(Value x) { return Unary(kCos, x); }
Value Erf(Value x) { return Unary(kErf, x); }
Value Exp(Value x) { return Unary(kExp, x); }
Value Expm1(Value x) { return Unary(kExpm1, x); }
Value Floor(Value x) { return Rounded(kFloor, x); }
Value Imag(Value x) { return IsComplex(x.type()) ? Unary(kImag, x) : FullLike(x, 0); }
Value IsFinite(Value x) { return IsInteger(x.type()) ? Eq(x, x) : Unary(kIsFinite, x); }
Value Log(Value x) { return Unary(kLog, x); }
Value Log1p(Value x) { return Unary(kLog1p, x); }
Value Logistic(Value x) { return Unary(kLogistic, x); }
Value Not(Value x) { return Unary(kNot, x); }
Value PopulationCount(Value x) { return Unary(kPopulationCount, x); }
Value Real(Value x) { return IsComplex(x.type()) ? Unary(kReal, x) : x; }
Value RoundAway(Value x) { return Rounded(kRoundAway, x); }
Value RoundEven(Value x) { return Rounded(kRoundEven, x); }
Value Rsqrt(Value x) { return Unary(kRsqrt, x); }
Value Sign(Value x) { return IsUnsigned(x.type()) ? Min(x, 1) : Unary(kSign, x); }
Value Sin(Value x) { return Unary(kSin, x); }
Value Sqrt(Value x) { return Unary(kSqrt, x); }
Value Tan(Value x) { return Unary(kTan, x); }
Value Tanh(Value x) { return Unary(kTanh, x); }
Value operator-(Value x) { return Unary(kNegate, x); }
Value Conj(Value x) { return IsComplex(x.type()) ? Complex(Real(x), -Imag(x)) : x; }
Value IsNan(Value x) {
  if (kInexact.contains(x.type())) return Ne(x, x);
  return WithSizes(x.builder().Scalar(DType::kBool, 0, x.dims()), SizesOf(x));
}

Value operator+(Term a, Term b) { return Binary(kAdd, a, b); }
Value operator-(Term a, Term b) { return Binary(kSubtract, a, b); }
Value operator*(Term a, Term b) { return Binary(kMultiply, a, b); }
Value operator/(Term a, Term b) { return Binary(kDivide, a, b); }
Value operator%(Term a, Term b) { return Binary(kRemainder, a, b); }
Value operator&(Term a, Term b) { return Binary(kAnd, a, b); }
Value operator|(Term a, Term b) { return Binary(kOr, a, b); }
Value operator^(Term a, Term b) { return Binary(kXor, a, b); }
Value ShiftLeft(Term a, Term b) { return Binary(kShiftLeft, a, b); }
Value ShiftRightArithmetic(Term a, Term b) { return Binary(kShiftRightArithmetic, a, b); }
Value ShiftRightLogical(Term a, Term b) { return Binary(kShiftRightLogical, a, b); }
Value Max(Term a, Term b) { return Binary(kMax, a, b); }
Value Min(Term a, Term b) { return Binary(kMin, a, b); }
Value Pow(Term a, Term b) { return Binary(kPow, a, b); }
Value Atan2(Term y, Term x) { return Binary(kAtan2, y, x); }
Value Complex(Term real, Term imaginary) { return Binary(kComplex, real, imaginary); }

Value Combine(Combiner combiner, Value a, Value b) {
  const bool logical = a.type() == DType::kBool;
  switch (combiner) {
    case Combiner::kAdd:
      return logical ? a | b : a + b;
    case Combiner::kSubtract:
      return a - b;
    case Combiner::kMultiply:
      return logical ? a & b : a * b;
    case Combiner::kMin:
      return logical ? a & b : Min(a, b);
    case Combiner::kMax:
      return logical ? a | b : Max(a, b);
    case Combiner::kAnd:
      return a & b;
    case Combiner::kOr:
      return a | b;
    case Combiner::kReplace:
      break;
  }
  return b;
}

Value Eq(Term a, Term b, Order order) { return Compare(kEq, a, b, order); }
Value Ne(Term a, Term b, Order order) { return Compare(kNe, a, b, order); }
Value Lt(Term a, Term b, Order order) { return Compare(kLt, a, b, order); }
Value Le(Term a, Term b, Order order) { return Compare(kLe, a, b, order); }
Value Gt(Term a, Term b, Order order) { return Compare(kGt, a, b, order); }
Value Ge(Term a, Term b, Order order) { return Compare(kGe, a, b, order); }

Value Select(Value condition, Term then, Term otherwise) {
  const auto operands = Aligned<3>({condition, then, otherwise}, ElementOf(then, otherwise));
  const Value selected = StateOf(condition).Emit(kSelect, operands);
  const Tensor* known = SharedLiteral(condition);
  if (known == nullptr || known->bytes().size() != 1 || selected.is_dynamic()) return selected;
  return operands[known->Int() != 0 ? 1 : 2];
}

Value Clamp(Term low, Value x, Term high) {
  return StateOf(x).Emit(kClamp, Aligned<3>({low, x, high}, x.type()));
}

Value Convert(Value x, DType type) {
  type = StorageType(type);
  if (x.type() == type) return x;
  Value converted;
  if (type == DType::kBool) {
    converted = Ne(x, 0);
  } else if (IsComplex(x.type()) && !IsComplex(type)) {
    converted = Convert(Real(x), type);
  } else {
    const Value from = IsComplex(type) && !IsComplex(x.type()) ? Convert(x, RealType(type)) : x;
    converted = StateOf(x).Emit(kConvert, {from}, {.type = &x.builder().ArrayType(type, {})});
  }
  const Tensor* known = SharedLiteral(x) != nullptr ? Evaluate(converted) : nullptr;
  return known != nullptr ? x.builder().Constant(*known) : converted;
}

Value Bitcast(Value x, DType type) {
  if (x.type() == StorageType(type)) return x;
  return StateOf(x).Emit(kBitcast, {x}, {.type = &x.builder().ArrayType(type, {})});
}

Value ReducePrecision(Value x, int exponent_bits, int mantissa_bits) {
  Require(exponent_bits >= 1 && mantissa_bits >= 0,
          "a float cannot have {} exponent bits and {} mantissa bits", exponent_bits,
          mantissa_bits);
  Builder::State& state = StateOf(x);
  return state.Emit(
      kReducePrecision, {x},
      {.attributes = state.Keep(PrecisionAttributes{{}, exponent_bits, mantissa_bits})});
}

}  // namespace trestle::hlo

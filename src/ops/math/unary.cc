// Elementary functions of one variable, real and complex.
#include <algorithm>
#include <numbers>
#include <string_view>

#include "ops/math/activations.h"
#include "ops/math/pointwise.h"

namespace trestle::ops {
namespace {

using enum Width;

Value Negate(Value x) { return -x; }
Value Reciprocal(Value x) { return 1 / x; }
Value Round(Value x) { return IsInteger(x.type()) ? x : RoundEven(x); }
Value IsInf(Value x) { return Eq(Abs(x), kInfinity); }
Value Angle(Value z) { return Atan2(Imag(z), Real(z)); }

// ---- Real arguments.

// Past this, 1 is lost beside x * x, and x * x is still far from overflowing.
constexpr double kHuge = 1e9;

// e^x / 2, which is finite for slightly larger x than e^x is.
Value HalfExp(Value x) {
  const Value root = Exp(0.5 * x);
  return (0.5 * root) * root;
}

Value RealCosh(Value x) {
  const Value half = HalfExp(Abs(x));
  return half + 0.25 / half;
}

Value RealSinh(Value x) {
  const Value size = Abs(x);
  const Value grown = Expm1(size);
  return Sign(x) * Select(Lt(size, 20), 0.5 * (grown + grown / (grown + 1)), HalfExp(size));
}

Value LogOfTwice(Value x) { return Log(x) + std::numbers::ln2; }

Value RealAsinh(Value x) {
  const Value size = Abs(x);
  const Value square = Square(x);
  const Value moderate = Log1p(size + square / (1 + Sqrt(1 + square)));
  return Sign(x) * Select(Lt(size, kHuge), moderate, LogOfTwice(size));
}

Value RealAcosh(Value x) {
  const Value excess = x - 1;
  return Select(Lt(x, kHuge), Log1p(excess + Sqrt(excess) * Sqrt(x + 1)), LogOfTwice(x));
}

// sqrt(1 - x^2), without cancellation near 1.
Value OtherLeg(Value x) { return Sqrt((1 - x) * (1 + x)); }

// ---- Complex arguments. The inverse functions follow Kahan, "Branch Cuts for Complex Elementary
// Functions". On a cut, the sign of a zero imaginary part picks the side.

// A complex sum would turn an imaginary -0 into +0.
Value PlusReal(Value z, int offset) { return Complex(Real(z) + offset, Imag(z)); }
Value TimesI(Value z) { return Complex(-Imag(z), Real(z)); }
Value OverI(Value z) { return Complex(Imag(z), -Real(z)); }

// The square root, whose imaginary part takes the sign of that of z even when that is zero.
Value SignedSqrt(Value z) {
  const Value root = Sqrt(z);
  const Value size = Abs(Imag(root));
  return Complex(Real(root), Select(Lt(Imag(z), 0, Order::kTotal), -size, size));
}

Value Sinh(Value x) {
  if (!IsComplex(x.type())) return RealSinh(x);
  return Complex(RealSinh(Real(x)) * Cos(Imag(x)), RealCosh(Real(x)) * Sin(Imag(x)));
}

Value Cosh(Value x) {
  if (!IsComplex(x.type())) return RealCosh(x);
  return Complex(RealCosh(Real(x)) * Cos(Imag(x)), RealSinh(Real(x)) * Sin(Imag(x)));
}

Value Asin(Value x) {
  if (!IsComplex(x.type())) return Atan2(x, OtherLeg(x));
  const Value below = SignedSqrt(PlusReal(-x, 1));
  const Value above = SignedSqrt(PlusReal(x, 1));
  return Complex(Atan2(Real(x), Real(below * above)), RealAsinh(Imag(Conj(below) * above)));
}

Value Acos(Value x) {
  if (!IsComplex(x.type())) return Atan2(OtherLeg(x), x);
  const Value below = SignedSqrt(PlusReal(-x, 1));
  const Value above = SignedSqrt(PlusReal(x, 1));
  return Complex(2 * Atan2(Real(below), Real(above)), RealAsinh(Imag(Conj(above) * below)));
}

Value Acosh(Value x) {
  if (!IsComplex(x.type())) return RealAcosh(x);
  const Value below = SignedSqrt(PlusReal(x, -1));
  const Value above = SignedSqrt(PlusReal(x, 1));
  return Complex(RealAsinh(Real(Conj(below) * above)), 2 * Atan2(Imag(below), Real(above)));
}

Value Atanh(Value x) {
  const Value twice = Log1p(x) - Log1p(-x);
  return IsComplex(x.type()) ? Complex(0.5 * Real(twice), 0.5 * Imag(twice)) : 0.5 * twice;
}

Value Asinh(Value x) { return IsComplex(x.type()) ? OverI(Asin(TimesI(x))) : RealAsinh(x); }
Value Atan(Value x) { return IsComplex(x.type()) ? OverI(Atanh(TimesI(x))) : Atan2(x, 1); }

// ---- The chain of ops that TensorFlow's graph optimizer fuses into one node.

struct Step {
  std::string_view op;
  Value (*formula)(Value);
};
constexpr Step kSteps[] = {
    {"Abs", Abs},     {"Acos", Acos},        {"Acosh", Acosh},
    {"Asin", Asin},   {"Asinh", Asinh},      {"Atan", Atan},
    {"Atanh", Atanh}, {"Ceil", Ceil},        {"Cos", Cos},
    {"Cosh", Cosh},   {"Elu", Elu},          {"Exp", Exp},
    {"Expm1", Expm1}, {"Floor", Floor},      {"Inv", Reciprocal},
    {"Log", Log},     {"Log1p", Log1p},      {"Neg", Negate},
    {"Relu", Relu},   {"Relu6", Relu6},      {"Reciprocal", Reciprocal},
    {"Rint", Round},  {"Round", Round},      {"Rsqrt", Rsqrt},
    {"Selu", Selu},   {"Sigmoid", Logistic}, {"Sin", Sin},
    {"Sinh", Sinh},   {"Sqrt", Sqrt},        {"Square", Square},
    {"Tan", Tan},     {"Tanh", Tanh},
};

Results LowerComposition(Lowering& op) {
  Value x = op.input(0);
  for (const std::string_view name : op.attr("op_names").strings()) {
    const Step* step = std::ranges::find(kSteps, name, &Step::op);
    Require(step != std::end(kSteps), "op_names lists \"{}\", which cannot be composed", name);
    x = Convert(step->formula(Widen(x)), x.type());
  }
  return x;
}

constexpr TypeSet kInexact = kFloats | kComplexes;

constexpr OpSpec kOps[] = {
    Unary<Abs>("Abs", kBase),
    Unary<Negate>("Neg", kFallback),
    Unary<Sign>("Sign", kBase),
    Unary<Square>("Square", kFallback),
    Unary<Reciprocal>("Reciprocal", kBase),
    Unary<Reciprocal>("Inv", kFallback),
    Unary<Sqrt>("Sqrt", kBase),
    Unary<Rsqrt>("Rsqrt", kBase),

    Unary<Ceil>("Ceil", kBase),
    Unary<Floor>("Floor", kBase),
    Unary<Round>("Rint", kFallback),
    Unary<Round>("Round", kFallback, kReals),
    Unary<IsFinite>("IsFinite", kBase),
    Unary<IsInf>("IsInf", kBase),
    Unary<IsNan>("IsNan", kBase),

    Unary<Not>("LogicalNot", kFallback),
    Unary<Not>("Invert", kFallback),
    Pointwise("PopulationCount", kFallback, SameAsInput<0>,
              [](Lowering& op) -> Results { return Convert(PopulationCount(op.input(0)), kU8); }),

    Unary<Real>("Real", kBase),
    Unary<Imag>("Imag", kBase),
    Unary<Abs>("ComplexAbs", kFallback),
    Unary<Angle>("Angle", kFallback),
    Unary<Conj>("Conj", kPreferred),

    Unary<Exp>("Exp", kBase),
    Unary<Expm1>("Expm1", kBase),
    Unary<Log>("Log", kFallback),
    Unary<Log1p>("Log1p", kBase),
    Unary<Logistic, kWide>("Sigmoid", kBase),

    Unary<Sin>("Sin", kFallback),
    Unary<Cos>("Cos", kBase),
    Unary<Tan>("Tan", kFallback, kInexact),
    Unary<Asin, kWide>("Asin", kFallback, kInexact),
    Unary<Acos, kWide>("Acos", kFallback, kInexact),
    Unary<Atan, kWide>("Atan", kBase, kInexact),
    Unary<Sinh, kWide>("Sinh", kPreferred),
    Unary<Cosh, kWide>("Cosh", kFallback),
    Unary<Tanh>("Tanh", kBase),
    Unary<Asinh, kWide>("Asinh", kFallback),
    Unary<Acosh, kWide>("Acosh", kFallback),
    Unary<Atanh, kWide>("Atanh", kFallback),

    Pointwise("_UnaryOpsComposition", kPreferred, SameAsInput<0>, LowerComposition),
};

}  // namespace

OpFamily UnaryOps() { return kOps; }

}  // namespace trestle::ops

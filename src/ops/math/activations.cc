// Activations, and the gradient ops of functions of one variable.
#include "ops/math/activations.h"

#include "ops/math/pointwise.h"

namespace trestle::ops {
namespace {

using enum Width;

// log(1 + e^x), arranged so that Exp cannot overflow.
Value Softplus(Value x) { return Relu(x) + Log1p(Exp(-Abs(x))); }
Value Softsign(Value x) { return x / (Abs(x) + 1); }

// Input 0, scaled by alpha wherever the last input is not positive: LeakyRelu and its gradient.
Results LowerLeaky(Lowering& op) {
  const Value x = op.input(0);
  return Select(Gt(op.input(-1), 0), x, x * double{op.attr("alpha").real()});
}

// These take the incoming gradient, then the activation's input x or its output y.
Value ReluGrad(Value dy, Value x) { return Masked(dy, Gt(x, 0)); }
Value Relu6Grad(Value dy, Value x) { return Masked(dy, Gt(x, 0) & Lt(x, 6)); }
Value EluGrad(Value dy, Value y) { return Select(Lt(y, 0), dy * (y + 1), dy); }
Value SeluGrad(Value dy, Value y) {
  return dy * Select(Lt(y, 0), y + kSeluScaledAlpha, kSeluScale);
}
Value SoftplusGrad(Value dy, Value x) { return dy * Logistic(x); }
Value SoftsignGrad(Value dy, Value x) { return dy / Square(Abs(x) + 1); }

// These take the function's output, then the incoming gradient. The first two leave the conjugate
// to their callers. For the others, a zero gradient stays zero at a pole.
Value SigmoidGrad(Value y, Value dy) { return dy * y * (1 - y); }
Value TanhGrad(Value y, Value dy) { return dy * (1 - Square(y)); }
Value UnlessZero(Value dy, Value dx) { return Select(Eq(dy, 0), dy, dx); }
Value ReciprocalGrad(Value y, Value dy) { return UnlessZero(dy, -Square(Conj(y)) * dy); }
Value SqrtGrad(Value y, Value dy) { return UnlessZero(dy, 0.5 * dy / Conj(y)); }
Value RsqrtGrad(Value y, Value dy) {
  const Value conjugate = Conj(y);
  return UnlessZero(dy, (dy * conjugate) * (-0.5 * Square(conjugate)));
}

template <auto kFormula, Width kWidth = kOwn>
constexpr OpSpec Gradient(std::string_view name, Tier tier) {
  return Pointwise(name, tier, SameAsAllInputs, ApplyFormula<kFormula, kWidth>);
}

constexpr OpSpec kOps[] = {
    Unary<Relu>("Relu", kBase),
    Unary<Relu6>("Relu6", kBase),
    Unary<Elu>("Elu", kFallback),
    Unary<Selu, kWide>("Selu", kFallback),
    Unary<Softplus, kWide>("Softplus", kPreferred),
    Unary<Softsign, kWide>("Softsign", kFallback),
    Pointwise("LeakyRelu", kFallback, SameAsInput<0>, LowerLeaky),
    Pointwise("LeakyReluGrad", kFallback, SameAsAllInputs, LowerLeaky),
    Gradient<ReluGrad>("ReluGrad", kBase),
    Gradient<Relu6Grad>("Relu6Grad", kFallback),
    Gradient<EluGrad>("EluGrad", kFallback),
    Gradient<SeluGrad>("SeluGrad", kFallback),
    Gradient<SoftplusGrad, kWide>("SoftplusGrad", kFallback),
    Gradient<SoftsignGrad, kWide>("SoftsignGrad", kFallback),
    Gradient<SigmoidGrad>("SigmoidGrad", kFallback),
    Gradient<TanhGrad>("TanhGrad", kBase),
    Gradient<ReciprocalGrad>("ReciprocalGrad", kFallback),
    Gradient<ReciprocalGrad>("InvGrad", kFallback),
    Gradient<SqrtGrad>("SqrtGrad", kBase),
    Gradient<RsqrtGrad>("RsqrtGrad", kPreferred),
};

}  // namespace

OpFamily ActivationOps() { return kOps; }

}  // namespace trestle::ops

// The error, gamma and zeta functions, and other integrals without a closed form.
#include "ops/math/special.h"

#include <array>
#include <cmath>
#include <numbers>

#include "ops/math/fits.h"
#include "ops/math/pointwise.h"

namespace trestle::ops {
namespace {

using enum Width;
using std::numbers::pi;
using std::numbers::sqrt2;

Value IsWhole(Value x) { return Eq(x, Floor(x)); }
Value IsEven(Value x) { return IsWhole(0.5 * x); }

// erfinv(x), given w = -log(1 - x^2). Callers can find w more exactly than x near 1 allows.
Value ErfInvWith(Value x, Value w) {
  const Value root = Sqrt(w);
  const Value tail = root * Polynomial(fits::kErfInvTail, Rsqrt(root));
  return x * Select(Lt(w, 6), Polynomial(fits::kErfInvCenter, w), tail);
}

// ---- Asymptotic series. They are exact to the last place for arguments from kAsymptotic on.

constexpr int kAsymptotic = 8;
// B2, B4, B6 and so on.
constexpr std::array kBernoulli = {1.0 / 6,       -1.0 / 30,      1.0 / 42, -1.0 / 30,
                                   5.0 / 66,      -691.0 / 2730,  7.0 / 6,  -3617.0 / 510,
                                   43867.0 / 798, -174611.0 / 330};

int BernoulliTerms(Value x) { return x.type() == kF64 ? kBernoulli.size() : 3; }

// The sum over even n of B(n) / (divisor(n) x^(n - 2)).
Value BernoulliSeries(Value x, int (*divisor)(int)) {
  const Value inverse_square = 1 / Square(x);
  const auto coefficient = [&](int k) { return kBernoulli.at(k - 1) / divisor(2 * k); };
  Term sum = coefficient(BernoulliTerms(x));
  for (int k = BernoulliTerms(x) - 1; k > 0; --k) sum = sum * inverse_square + coefficient(k);
  return sum.value;
}

// x, x + 1, ..., up to where the series take over, along a new last axis.
Value Ladder(Value x) { return InsertAxis(x, -1) + x.builder().Iota(x.type(), {kAsymptotic}, 0); }
Value SumOfLadder(Value terms) { return Sum(terms, {terms.rank() - 1}); }

// For x >= 0.
Value PositiveLgamma(Value x) {
  const Value log = Log(x);
  // Below 1, lgamma(x) = lgamma(x + 1) - log(x).
  const Value small = Lt(x, 1);
  const Value ratio = Polynomial(fits::kLgamma, Select(small, Log1p(x), log));
  const Value near = (x - 1) * Select(small, x, x - 2) * ratio - Select(small, log, 0);
  const Value stirling = (x - 0.5) * (log - 1) + 0.5 * (std::log(2 * pi) - 1) +
                         BernoulliSeries(x, [](int n) { return n * (n - 1); }) / x;
  return Select(Lt(x, kAsymptotic), near, stirling);
}

// Pi times the distance to the nearest integer: sin and tan of pi x itself would lose all digits.
Value ReducedAngle(Value x) { return pi * (x - RoundEven(x)); }

// Hurwitz's zeta function for s > 1 and q > 0, by the Euler-Maclaurin formula.
Value PositiveZeta(Value s, Value q) {
  const Value first_terms = SumOfLadder(Pow(Ladder(q), InsertAxis(-s, -1)));
  const Value w = q + kAsymptotic;
  const Value inverse_square = 1 / Square(w);
  const int terms = BernoulliTerms(s) + (s.type() == kF64 ? 0 : 2);
  Term series = kBernoulli.at(terms - 1);
  for (int k = terms - 1; k > 0; --k) {
    const Value rise = (s + (2 * k - 1)) * (s + 2 * k) * inverse_square;
    series = kBernoulli.at(k - 1) + series * rise / ((2 * k + 1) * (2 * k + 2));
  }
  // The power 1 - s still fits the type where the power -s has underflowed.
  const Value scale = Pow(w, 1 - s);
  const Value rest = scale * (1 / (s - 1) + 0.5 / w + 0.5 * s * inverse_square * series);
  return first_terms + Select(Eq(scale, 0), 0, rest);
}

// The sum of (q + k)^-s over k >= 0.
Value Zeta(Value s, Value q) {
  // For q < 0, s is whole, and the terms with a negative base mirror a stretch of another series.
  // The three series are summed side by side, along a new last axis.
  const Value negative = Le(q, 0);
  const Value fraction = q - Floor(q);
  const Value starts = Concat({InsertAxis(Select(negative, fraction, q), -1),
                               InsertAxis(Ceil(q) - q, -1), InsertAxis(1 - q, -1)},
                              -1);
  const Value sums = PositiveZeta(InsertAxis(s, -1), starts);
  const auto sum = [&](int i) { return RemoveAxis(SliceAxis(sums, -1, i, i + 1), -1); };
  const Value mirrored = sum(1) - sum(2);

  const Value even = IsEven(s);
  const Value regular = Select(IsWhole(s), sum(0) + Select(even, mirrored, -mirrored), kNan);
  const Value at_pole = Select(even, ScalarLike(s, kInfinity), kNan);
  const Value result = Select(negative, Select(IsWhole(q), at_pole, regular), sum(0));
  return Select(Eq(s, 1), kInfinity, Select(Lt(s, 1), kNan, result));
}

// (-1)^(n + 1) n! zeta(n + 1, x).
Value Polygamma(Value n, Value x) {
  const Value order = n + 1;
  const Value size = Exp(PositiveLgamma(order)) * Zeta(order, x);
  const Value result = Select(Eq(n, 0), Digamma(x), Select(IsEven(n), -size, size));
  return Select(IsWhole(n) & Ge(n, 0), result, kNan);
}

// ---- Other integrals.

Value Dawson(Value x) {
  const Value ratio = Select(Lt(Square(x), 40), Polynomial(fits::kDawsonNear, 4 / (Abs(x) + 4)),
                             Polynomial(fits::kDawsonFar, 1 / Square(x)));
  return ratio / (1 / x + 2 * x);
}

Value Expint(Value x) {
  const Value ratio = Select(Lt(x, 32), Polynomial(fits::kExpintNear, 8 / (x + 8)),
                             Polynomial(fits::kExpintFar, 1 / x));
  return Log(x) + Exp(x) * ratio / (1 + x);
}

// Li2(1 - x). Two reflections bring x between 1/2 and 1.
Value Spence(Value x) {
  const Value above_one = Gt(x, 1);
  const Value y = Select(above_one, 1 / x, x);
  const Value below_half = Lt(y, 0.5);
  const Value log = -Abs(Log(x));
  const Value u = -Select(below_half, Log1p(-y), log);
  const Value core = u * Polynomial(fits::kDilogarithm, u);
  const Value of_y = Select(below_half, pi * pi / 6 + Select(Eq(y, 0), 0, log * u) - core, core);
  return Select(Lt(x, 0), kNan, Select(above_one, -0.5 * Square(log) - of_y, of_y));
}

template <bool kSine>
Value Fresnel(Value x) {
  const Value square = Square(x);
  const Value near = kSine ? x * square * Polynomial(fits::kFresnelSin, Square(square))
                           : x * Polynomial(fits::kFresnelCos, Square(square));
  const Value inverse = 1 / Abs(x);
  const Value real = Polynomial(fits::kFresnelReal, inverse);
  const Value imaginary = Polynomial(fits::kFresnelImag, inverse);
  const Value angle = 2 * ReducedAngle(0.25 * square);
  const Value wave = kSine ? real * Sin(angle) + imaginary * Cos(angle)
                           : real * Cos(angle) - imaginary * Sin(angle);
  return Select(Lt(square, 4), near, Sign(x) * (0.5 + Select(IsFinite(square), wave * inverse, 0)));
}

// For formulas that add an axis of their own, which an array of dynamic size does not allow.
constexpr OpSpec StaticOnly(OpSpec spec) {
  spec.traits = 0;
  return spec;
}

constexpr OpSpec kOps[] = {
    Unary<Erf, kWide>("Erf", kFallback),
    Unary<Erfc, kWide>("Erfc", kFallback),
    Unary<ErfInv, kWide>("Erfinv", kFallback),
    Unary<Ndtri, kWide>("Ndtri", kFallback),
    Unary<Lgamma, kWide>("Lgamma", kBase),
    StaticOnly(Unary<Digamma, kWide>("Digamma", kFallback)),
    StaticOnly(Binary<Polygamma>("Polygamma", kFallback)),
    StaticOnly(Binary<Zeta>("Zeta", kFallback)),
    Unary<Dawson, kWide>("Dawsn", kFallback),
    Unary<Expint, kWide>("Expint", kFallback),
    Unary<Spence, kWide>("Spence", kFallback),
    Unary<Fresnel<true>, kWide>("FresnelSin", kFallback),
    Unary<Fresnel<false>, kWide>("FresnelCos", kFallback),
};

}  // namespace

Value Erfc(Value x) {
  // The fit ends at 28, where the result has underflowed in every type.
  const Value size = Min(Abs(x), 28);
  const Value tail =
      Exp(-Square(size)) * (Polynomial(fits::kErfc, 4 / (size + 4)) / (1 + 2 * size));
  return Select(Lt(x, 0), 2 - tail, tail);
}

Value ErfInv(Value x) {
  const Value size = Abs(x);
  const Value inside = ErfInvWith(x, -Log((1 - size) * (1 + size)));
  return Select(Eq(size, 1), x * kInfinity, inside);
}

Value Ndtri(Value p) {
  const Value x = 2 * p - 1;
  const Value inside = sqrt2 * ErfInvWith(x, -Log(4 * p * (1 - p)));
  return Select(Eq(p, 0) | Eq(p, 1), x * kInfinity, inside);
}

// Below zero, |Gamma(x) Gamma(-x)| = pi / |x sin(pi x)|.
Value Lgamma(Value x) {
  const Value size = Abs(x);
  const Value positive = PositiveLgamma(size);
  const Value reflected = Log(pi / Abs(Sin(ReducedAngle(x)))) - Log(size) - positive;
  return Select(Lt(x, 0), Select(IsWhole(x), kInfinity, reflected), positive);
}

// Below zero, digamma(x) = digamma(1 - x) - pi / tan(pi x).
Value Digamma(Value x) {
  const Value reflect = Le(x, 0);
  const Value start = Select(reflect, 1 - x, x);
  const Value w = start + kAsymptotic;
  const Value series = (0.5 + BernoulliSeries(w, [](int n) { return n; }) / w) / w;
  const Value positive = Log(w) - series - SumOfLadder(1 / Ladder(start));
  const Value reflected = Select(IsWhole(x), kNan, positive - pi / Tan(ReducedAngle(x)));
  return Select(reflect, reflected, positive);
}

OpFamily SpecialOps() { return kOps; }

}  // namespace trestle::ops

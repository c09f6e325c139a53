// Bessel functions of order 0 and 1. Each has one formula near zero, and another far from it.
#include <array>
#include <numbers>

#include "ops/math/fits.h"
#include "ops/math/pointwise.h"

namespace trestle::ops {
namespace {

using enum Width;

using ByOrder = std::array<Fit, 2>;
constexpr ByOrder kINear = {fits::kBesselI0Near, fits::kBesselI1Near};
constexpr ByOrder kIFar = {fits::kBesselI0Far, fits::kBesselI1Far};
constexpr ByOrder kKNear = {fits::kBesselK0Near, fits::kBesselK1Near};
constexpr ByOrder kKFar = {fits::kBesselK0Far, fits::kBesselK1Far};
constexpr ByOrder kJNear = {fits::kBesselJ0Near, fits::kBesselJ1Near};
constexpr ByOrder kYNear = {fits::kBesselY0Near, fits::kBesselY1Near};
constexpr ByOrder kWaveReal = {fits::kBesselH0Real, fits::kBesselH1Real};
constexpr ByOrder kWaveImag = {fits::kBesselH0Imag, fits::kBesselH1Imag};

// A polynomial in x^2, times x^order or over it.
Value Regular(const ByOrder& fit, int order, Value x) {
  const Value even = Polynomial(fit.at(order), Square(x));
  return order == 0 ? even : even * x;
}
Value Singular(const ByOrder& fit, int order, Value x) {
  const Value even = Polynomial(fit.at(order), Square(x));
  return order == 0 ? even : even / x;
}

// What is left far from zero, once the exponential or the wave is taken out.
Value Envelope(const ByOrder& fit, int order, Value size) {
  return Polynomial(fit.at(order), 1 / (size + 4)) / Sqrt(size);
}

// The functions of the first kind are even for order 0, and odd for order 1.
Value WithParity(int order, Value x, Value of_size) {
  return order == 0 ? of_size : Sign(x) * of_size;
}

// If `kScaled`, times exp(-|x|).
template <int kOrder, bool kScaled>
Value BesselI(Value x) {
  const Value size = Abs(x);
  const Value near = Regular(kINear, kOrder, x);
  const Value far = WithParity(kOrder, x, Envelope(kIFar, kOrder, size));
  return Select(Lt(size, 4), kScaled ? near * Exp(-size) : near, kScaled ? far : far * Exp(size));
}

// If `kScaled`, times exp(x).
template <int kOrder, bool kScaled>
Value BesselK(Value x) {
  const Value logarithmic = Log(x) * Regular(kINear, kOrder, x);
  const Value near = Singular(kKNear, kOrder, x) + (kOrder == 0 ? -logarithmic : logarithmic);
  const Value far = Envelope(kKFar, kOrder, x);
  const Value result =
      Select(Lt(x, 2), kScaled ? near * Exp(x) : near, kScaled ? far : far * Exp(-x));
  return Select(Le(x, 0), kInfinity, result);
}

// Far from zero, J and Y are the real and the imaginary part of an envelope times exp(ix).
template <int kOrder>
Value BesselJ(Value x) {
  const Value size = Abs(x);
  const Value far =
      Envelope(kWaveReal, kOrder, size) * Cos(size) - Envelope(kWaveImag, kOrder, size) * Sin(size);
  return Select(Lt(size, 4), Regular(kJNear, kOrder, x), WithParity(kOrder, x, far));
}

template <int kOrder>
Value BesselY(Value x) {
  const Value near =
      Singular(kYNear, kOrder, x) + 2 * std::numbers::inv_pi * Log(x) * Regular(kJNear, kOrder, x);
  const Value far =
      Envelope(kWaveReal, kOrder, x) * Sin(x) + Envelope(kWaveImag, kOrder, x) * Cos(x);
  return Select(Le(x, 0), -kInfinity, Select(Lt(x, 4), near, far));
}

constexpr OpSpec kOps[] = {
    Unary<BesselI<0, false>, kWide>("BesselI0", kFallback),
    Unary<BesselI<1, false>, kWide>("BesselI1", kFallback),
    Unary<BesselI<0, true>, kWide>("BesselI0e", kFallback),
    Unary<BesselI<1, true>, kWide>("BesselI1e", kFallback),
    Unary<BesselK<0, false>, kWide>("BesselK0", kFallback),
    Unary<BesselK<1, false>, kWide>("BesselK1", kFallback),
    Unary<BesselK<0, true>, kWide>("BesselK0e", kFallback),
    Unary<BesselK<1, true>, kWide>("BesselK1e", kFallback),
    Unary<BesselJ<0>, kWide>("BesselJ0", kFallback),
    Unary<BesselJ<1>, kWide>("BesselJ1", kFallback),
    Unary<BesselY<0>, kWide>("BesselY0", kFallback),
    Unary<BesselY<1>, kWide>("BesselY1", kFallback),
};

}  // namespace

OpFamily BesselOps() { return kOps; }

}  // namespace trestle::ops

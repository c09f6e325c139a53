#pragma once

#include "absl/types/span.h"
#include "ops/prelude.h"

namespace trestle::ops {

// A polynomial in (v - center), for each float type, with the highest power first.
struct Fit {
  double center;
  absl::Span<const double> float32;
  absl::Span<const double> float64;
};

inline Value Polynomial(const Fit& fit, Value v) {
  const absl::Span<const double> coefficients = v.type() == kF64 ? fit.float64 : fit.float32;
  const Value offset = v - fit.center;
  Term sum = coefficients.front();
  for (const double coefficient : coefficients.subspan(1)) sum = sum * offset + coefficient;
  return sum.value;
}

}  // namespace trestle::ops

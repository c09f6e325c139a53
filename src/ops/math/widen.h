// Floats of 16 bits or fewer lose too much in long sums and in formulas of several steps. Such work
// is done in float32, and rounded once at the end.
#pragma once

#include "ops/prelude.h"

namespace trestle::ops {

// float32 for the narrow floats; any other type itself.
constexpr DType WideType(DType type) { return IsFloat(type) && type != kF64 ? kF32 : type; }

inline Value Widen(Value x) { return Convert(x, WideType(x.type())); }

// The sum over `axes`, accumulated in the wide type and returned in that of x.
inline Value Sum(Value x, Ints axes) {
  return Convert(Reduce(Widen(x), Combiner::kAdd, axes), x.type());
}

}  // namespace trestle::ops

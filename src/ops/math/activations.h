// The activations that fused ops apply too.
#pragma once

#include "ops/prelude.h"

namespace trestle::ops {

inline Value Relu(Value x) { return Max(x, 0); }
inline Value Relu6(Value x) { return Min(Relu(x), 6); }
inline Value Elu(Value x) { return Select(Lt(x, 0), Expm1(x), x); }

inline constexpr double kSeluScale = 1.0507009873554805;
inline constexpr double kSeluScaledAlpha = 1.7580993408473768;
inline Value Selu(Value x) { return Select(Lt(x, 0), kSeluScaledAlpha * Expm1(x), kSeluScale * x); }

}  // namespace trestle::ops

// Rows for ops that apply one formula to each element, and the formulas that several files share.
#pragma once

#include <concepts>
#include <limits>
#include <string_view>

#include "ops/math/widen.h"
#include "ops/prelude.h"

namespace trestle::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// kWide computes narrow floats in float32, for formulas of more than one rounding.
enum class Width : uint8_t { kOwn, kWide };

// Passes the op's inputs, one to three of them, to the formula.
template <auto kFormula, Width kWidth>
Results ApplyFormula(Lowering& op) {
  const auto input = [&](int i) {
    return kWidth == Width::kWide ? Widen(op.input(i)) : op.input(i);
  };
  Value result;
  if constexpr (std::invocable<decltype(kFormula), Value>) {
    result = kFormula(input(0));
  } else if constexpr (std::invocable<decltype(kFormula), Value, Value>) {
    result = kFormula(input(0), input(1));
  } else {
    result = kFormula(input(0), input(1), input(2));
  }
  return kWidth == Width::kWide ? Convert(result, op.output_type()) : result;
}

constexpr OpSpec Pointwise(std::string_view name, Tier tier, ShapeRule shape, LowerRule lower,
                           TypeSet types = kArrayTypes) {
  return {.name = name,
          .tier = tier,
          .types = types,
          .traits = kDynamicSizes,
          .shape = shape,
          .lower = lower};
}

template <auto kFormula, Width kWidth = Width::kOwn>
constexpr OpSpec Unary(std::string_view name, Tier tier, TypeSet types = kArrayTypes) {
  return Pointwise(name, tier, SameAsInput<0>, ApplyFormula<kFormula, kWidth>, types);
}

// The operands broadcast together.
template <auto kFormula, Width kWidth = Width::kOwn>
constexpr OpSpec Binary(std::string_view name, Tier tier, TypeSet types = kArrayTypes) {
  return Pointwise(name, tier, BroadcastOfInputs, ApplyFormula<kFormula, kWidth>, types);
}

inline Value Square(Value x) { return x * x; }

// x times a mask of ones and zeros, so NaN where x is not finite and the mask is zero. XLA would
// simplify the product itself to a choice between x and zero.
inline Value Masked(Value x, Value mask) { return Select(mask, x, x * 0); }

// x / y, correctly rounded, for a quotient that is about to be rounded to a whole number. XLA
// multiplies by the reciprocal of a constant divisor, and 49 * (1 / 49) is below 1. Making the
// divisor depend on x, in a way that changes no result, prevents that.
inline Value ExactQuotient(Value x, Value y) { return x / Select(IsNan(x), x, y); }

}  // namespace trestle::ops

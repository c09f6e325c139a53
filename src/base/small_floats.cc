#include "base/small_floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace trestle {
namespace {

struct Layout {
  explicit Layout(DType type)
      : format(FormatOf(type)),
        sign(1U << (format.exponent_bits + format.mantissa_bits)),
        unit(1U << format.mantissa_bits),
        has_negative_zero(format.has_infinity || type == DType::kF8E4M3FN) {}

  uint32_t infinity() const { return sign - unit; }
  // The types without a negative zero use its bits for their one NaN.
  uint32_t nan() const {
    if (format.has_infinity) return infinity() + (unit / 2);
    return has_negative_zero ? sign - 1 : sign;
  }

  FloatFormat format;
  uint32_t sign;
  uint32_t unit;  // One step of the exponent.
  bool has_negative_zero;
};

}  // namespace

double DecodeSmallFloat(uint32_t bits, DType type) {
  const Layout layout(type);
  const uint32_t magnitude = bits & (layout.sign - 1);
  const double sign = (bits & layout.sign) != 0 ? -1 : 1;
  if (layout.format.has_infinity && magnitude == layout.infinity()) {
    return sign * std::numeric_limits<double>::infinity();
  }
  if (layout.format.has_infinity ? magnitude > layout.infinity()
                                 : (layout.has_negative_zero ? magnitude : bits) == layout.nan()) {
    return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
  }
  const int exponent = static_cast<int>(magnitude / layout.unit);
  const uint32_t significand = (magnitude % layout.unit) + (exponent > 0 ? layout.unit : 0);
  return sign * std::ldexp(significand, std::max(exponent, 1) - layout.format.bias -
                                            layout.format.mantissa_bits);
}

uint32_t EncodeSmallFloat(double value, DType type) {
  const Layout layout(type);
  const FloatFormat& format = layout.format;
  const uint32_t sign = std::signbit(value) ? layout.sign : 0;
  const uint32_t overflow = sign | (format.has_infinity ? layout.infinity() : layout.nan());
  if (std::isnan(value)) return sign | layout.nan();
  if (std::isinf(value)) return overflow;

  const int least = 1 - format.bias;
  const int exponent = value == 0 ? least : std::max(std::ilogb(value), least);
  const double steps = std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits - exponent));
  if (std::ldexp(steps, exponent - format.mantissa_bits) > format.largest) return overflow;
  // The leading one of a normal number carries into the exponent.
  const uint32_t magnitude = ((exponent - least) * layout.unit) + static_cast<uint32_t>(steps);
  return magnitude == 0 && !layout.has_negative_zero ? 0 : sign | magnitude;
}

}  // namespace trestle

// The float types of 8 and 16 bits, which C++ lacks.
#pragma once

#include <cstdint>

#include "trestle/base/dtype.h"

namespace trestle {

double DecodeSmallFloat(uint32_t bits, DType type);
// Rounds to nearest even. Overflow gives infinity, or NaN in a type that has none.
uint32_t EncodeSmallFloat(double value, DType type);

}  // namespace trestle

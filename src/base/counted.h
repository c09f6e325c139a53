#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "trestle/base/error.h"

namespace trestle {

// "1 node", or "2 nodes".
inline std::string Counted(int64_t count, std::string_view noun) {
  return Format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace trestle

#pragma once

#include <charconv>
#include <string_view>

#include "trestle/base/limits.h"

namespace trestle {

struct SplitName {
  std::string_view node;
  int index = 0;
  bool has_index = false;
};

// Splits "node:1". Anything but a colon and an index at the end is part of the name.
inline SplitName SplitTensorName(std::string_view name) {
  size_t digits = name.size();
  while (digits > 0 && name[digits - 1] >= '0' && name[digits - 1] <= '9') --digits;
  int index = 0;
  if (digits < 2 || name[digits - 1] != ':' ||
      std::from_chars(name.data() + digits, name.data() + name.size(), index).ec != std::errc() ||
      index >= kMaxPorts) {
    return {name};
  }
  return {name.substr(0, digits - 1), index, true};
}

}  // namespace trestle

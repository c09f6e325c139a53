// The little that the manifest, the reports and the pictures need of JSON and DOT.
#pragma once

#include <string>
#include <string_view>

#include "trestle/base/error.h"

namespace trestle {

// A string literal of either language.
inline std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    if (c == '\n') {
      quoted += "\\n";
    } else if (c >= 0 && c < ' ') {
      quoted += Format("\\u{:04x}", int{c});
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

// A JSON array with each item on a line of its own, or all on one if `indent` is empty.
template <typename Items, typename Print>
std::string JsonArray(const Items& items, std::string_view indent, Print print) {
  std::string array = "[";
  for (const auto& item : items) {
    if (array.size() > 1) array += indent.empty() ? ", " : ",";
    if (!indent.empty()) array += Format("\n{}  ", indent);
    array += print(item);
  }
  return array + (indent.empty() || items.empty() ? "]" : Format("\n{}]", indent));
}

}  // namespace trestle

#include "cli/shape_flag.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "trestle/base/error.h"

namespace trestle::cli {

NamedShape ParseNamedShape(const std::string& text) {
  const size_t sign = text.rfind('=');
  if (sign == std::string::npos) return {text, Shape()};
  const absl::string_view sizes =
      absl::StripSuffix(absl::StripPrefix(absl::string_view(text).substr(sign + 1), "["), "]");
  Dims dims;
  if (!sizes.empty()) {
    for (const absl::string_view size : absl::StrSplit(sizes, absl::ByAnyChar(",x"))) {
      int64_t& dim = dims.emplace_back(kUnknown);
      Require(size == "?" || (absl::SimpleAtoi(size, &dim) && dim >= kUnknown),
              "each size in '{}' must be a number or '?'", text);
    }
  }
  return {text.substr(0, sign), dims};
}

}  // namespace trestle::cli

#pragma once

#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace trestle {

// "; did you mean a or b?" with the candidates nearest to a misspelt name, or "" if none is near.
std::string DidYouMean(std::string_view name, absl::Span<const std::string_view> candidates);

}  // namespace trestle

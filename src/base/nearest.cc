#include "base/nearest.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace trestle {
namespace {

// The edits between two names, ignoring case; anything above `most` if there are more than that.
size_t Distance(std::string_view a, std::string_view b, size_t most) {
  if (std::max(a.size(), b.size()) - std::min(a.size(), b.size()) > most) return most + 1;
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j]));
      const size_t best = std::min({diagonal + (same ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], best);
    }
    if (std::ranges::min(row) > most) return most + 1;
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(std::string_view name, absl::Span<const std::string_view> candidates) {
  constexpr size_t kShown = 3;
  constexpr size_t kLongestName = 512;
  if (name.size() > kLongestName) return "";
  size_t best = std::clamp<size_t>(name.size() / 2, 1, 3);
  std::vector<std::string_view> nearest;
  for (const std::string_view candidate : candidates) {
    // Leaving out the name scope counts as one slip.
    const std::string_view last_part = candidate.substr(candidate.rfind('/') + 1);
    const size_t distance = last_part == name ? 1 : Distance(name, candidate, best);
    if (distance < best) nearest.clear();
    best = std::min(best, distance);
    if (distance == best && nearest.size() < kShown) nearest.push_back(candidate);
  }
  std::string text;
  for (const std::string_view candidate : nearest) {
    text.append(text.empty() ? "; did you mean " : " or ").append(candidate);
  }
  return text.empty() ? text : text + "?";
}

}  // namespace trestle

// Hash tables keyed by std::string_view, which some builds of Abseil hash slowly or not at all.
#pragma once

#include <cstddef>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/strings/string_view.h"

namespace trestle {

struct StringHash {
  size_t operator()(std::string_view text) const {
    return absl::Hash<absl::string_view>()(absl::string_view(text.data(), text.size()));
  }
};

// The keys' bytes must outlive the map.
template <typename T>
using StringMap = absl::flat_hash_map<std::string_view, T, StringHash, std::equal_to<>>;

}  // namespace trestle

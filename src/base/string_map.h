// Hash tables keyed by std::string_view, which some builds of Abseil hash slowly or not at all.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "base/hash.h"

namespace trestle {

struct StringHash {
  size_t operator()(std::string_view text) const {
    // The address differs from run to run, so a file cannot be made whose names all collide.
    static constexpr char kSomewhere = 0;
    return Fingerprint(text, std::bit_cast<uintptr_t>(&kSomewhere));
  }
};

// The keys' bytes must outlive the map.
template <typename T>
using StringMap = absl::flat_hash_map<std::string_view, T, StringHash, std::equal_to<>>;

}  // namespace trestle

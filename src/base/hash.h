#pragma once

#include <cstdint>
#include <string_view>

namespace trestle {

// The same in every process and on every machine, so it may go into a name or a file.
uint64_t Fingerprint(std::string_view bytes, uint64_t seed = 0);

}  // namespace trestle

// Shardings travel as serialized OpSharding messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "trestle/hlo/value.h"

namespace trestle::hlo {

// Puts all of a value on one logical core.
std::string PinnedSharding(const Type& type, int64_t core);
// One part for each array of a tuple. An empty part is the message that says "replicated".
std::string TupleSharding(absl::Span<const std::string> parts);
// As XLA's parser reads it, such as "{devices=[2,1]0,1}".
std::string ShardingText(std::string_view sharding);

}  // namespace trestle::hlo

#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"

namespace trestle {

// Takes a writer's output piece by piece, in order. A piece is valid only during the call.
using Sink = absl::FunctionRef<void(std::string_view)>;

}  // namespace trestle

#pragma once

#include <optional>
#include <string_view>

#include "base/arena.h"
#include "trestle/graph/signature.h"

namespace trestle {

// The serialized OpDef of one of TensorFlow's ops, without its name.
std::optional<std::string_view> BuiltInOpDef(std::string_view op);

// The result lives in the arena and points into `op_def`.
Signature& DecodeSignature(std::string_view op_def, Arena& arena);

}  // namespace trestle

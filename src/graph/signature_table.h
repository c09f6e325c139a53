#pragma once

#include <string_view>

#include "base/arena.h"
#include "trestle/graph/signature.h"

namespace trestle {

// That of one of TensorFlow's ops, or null. It lasts as long as the process.
const Signature* BuiltInSignature(std::string_view op);

// The result lives in the arena and points into `op_def`.
Signature& DecodeSignature(std::string_view op_def, Arena& arena);

}  // namespace trestle

// The attributes that several rooms use, beside the public ones.
#pragma once

#include <string_view>

#include "trestle/attributes.h"  // IWYU pragma: export

namespace trestle {

// Entries "loc:@node": the nodes whose device this one shares.
inline constexpr std::string_view kColocationAttr = "_class";
inline constexpr std::string_view kColocationPrefix = "loc:@";
// The shapes that tracing saw.
inline constexpr std::string_view kOutputShapesAttr = "_output_shapes";
// On a SymbolicGradient: the function that has been made for it.
inline constexpr std::string_view kGradientAttr = "_gradient";
// On a device node that is or holds a host transfer: the tokens that it waits for.
inline constexpr std::string_view kTokenInputsAttr = "_xla_token_input_nodes";

}  // namespace trestle

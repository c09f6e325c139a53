// What can be known of a value at compile time. Nothing is computed until it is asked for, answers
// are remembered, and no tensor grows past kMaxFoldedBytes. Values of outer blocks are seen from
// inner ones; a block's arguments are unknown.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trestle/base/tensor.h"
#include "trestle/hlo/value.h"

namespace trestle::hlo {

// Null unless every element is known. The tensor lives as long as the builder.
const Tensor* Evaluate(Value value);

// The elements of a small array of integers, as far as each is known: a shape vector may have a
// known entry beside one that depends on a parameter.
std::vector<std::optional<int64_t>> EvaluateElements(Value value);

// a[i] - b[i] for two small arrays of integers of one shape, wherever that is known even though
// neither side is: `i + 1` and `i` differ by 1.
std::vector<std::optional<int64_t>> EvaluateDifferences(Value a, Value b);

// Why Evaluate gives null: values from this one back to a parameter, a block's argument, a random
// draw or an instruction that is not evaluated, each an operand of the one before.
Values WhyUnknown(Value value);

}  // namespace trestle::hlo

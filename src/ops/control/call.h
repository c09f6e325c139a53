#pragma once

#include "trestle/hlo/value.h"

namespace trestle::ops {

// TensorFlow's test of a condition: a scalar is true unless it is zero, anything else unless it is
// empty.
hlo::Value Truth(hlo::Value condition);

}  // namespace trestle::ops

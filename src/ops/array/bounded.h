// What array ops do when a size is known only at run time, but has a bound.
#pragma once

#include <cstdint>

#include "trestle/ops/op.h"

namespace trestle::ops {

// x, broadcast or reshaped to the sizes that an input lists. Fails if those have no bounds.
hlo::Value BroadcastToListed(Lowering& op, hlo::Value x, int input);
hlo::Value ReshapeToListed(Lowering& op, hlo::Value x, int input);

// The int32 numbers from zero up to `count`. Null if that has no bound.
hlo::Value CountUpTo(hlo::Value count);

// x[begin:end:stride] along one axis, as in Python. An end that is null is open.
hlo::Value SliceAtRunTime(hlo::Value x, int axis, hlo::Value begin, hlo::Value end, int64_t stride);

}  // namespace trestle::ops

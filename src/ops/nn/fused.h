#pragma once

#include "ops/prelude.h"

namespace trestle::ops {

// Applies what the attribute `fused_ops` lists to a product or a convolution `x`. The inputs from
// the third on are those ops' other operands.
Value ApplyFusedOps(const Lowering& op, Value x, int channel_axis);

}  // namespace trestle::ops

// Arrays whose sizes are known only at run time. Their elements lie as in an array of the bounds,
// with unspecified values past the sizes. Where XLA leaves open what an instruction does to such
// sizes, it is applied to the whole array, and the sizes are set again.
#pragma once

#include "trestle/hlo/value.h"

namespace trestle::hlo {

// The whole array, up to its bounds.
Value WithoutDynamicSizes(Value x);
// `x`, with the dynamic sizes of `like` on the axes where it has none.
Value WithSizesOf(Value x, Value like);

// These take the bounds for sizes.
Value ReshapeDynamic(Value x, Ints dims);
Value BroadcastDynamic(Value x, Ints dims, Ints axes);
Value SliceDynamic(Value x, Ints starts, Ints limits, Ints strides);

}  // namespace trestle::hlo

// Arrays whose sizes are known only at run time, within static bounds. Their elements lie as in an
// array of the bounds, with unspecified values past the sizes.
//
// An instruction on such arrays is made on the whole ones, masked where it would mix those values
// in, and the result's sizes are set again. So XLA sees a dynamic size only where an array leaves a
// computation, and the evaluator sees the sizes as ordinary scalars.
#pragma once

#include "hlo/opcode.h"
#include "trestle/hlo/value.h"

namespace trestle::hlo {

// For each axis an int32 scalar, or null where the size is static.
using Sizes = Values;

Sizes SizesOf(Value x);
Value WithSizes(Value x, const Sizes& sizes);
// The whole array, up to its bounds.
Value Whole(Value x);
// The same, with `fill` past the sizes.
Value Masked(Value x, Term fill);
// The elements of x in row-major order, under other bounds and sizes.
Value Reshape(Value x, Ints bounds, const Sizes& sizes);

// A value that is known at compile time and is nowhere less than this small array of sizes. Null
// unless that follows from the bounds of dynamic axes and from minimums.
Value UpperBound(Value sizes);

// For the builder, when an operand is dynamic.
struct Details;
Value EmitDynamic(Opcode opcode, ValueSpan operands, const Details& details);
Value ReshapeDynamic(Value x, Ints bounds);
Value BroadcastDynamic(Value x, Ints bounds, Ints axes);

}  // namespace trestle::hlo

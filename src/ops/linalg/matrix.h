// Batches of matrices: arrays whose last two axes are rows and columns.
#pragma once

#include <cstdint>

#include "ops/prelude.h"

namespace trestle::ops {

// ---- Shapes.

// All but the last two axes, of a shape that has at least two.
Shape BatchOf(const Shape& matrices);
Shape Batched(const Shape& batch, Ints tail);
// The input's shape; fails unless its matrices may be square.
Shape SquareShape(const Op& op, int input);

// ---- Values.

// The gap between 1 and the next number of a float or complex type.
double Epsilon(DType type);
Value BroadcastBatch(Value x, Ints batch);
Value Adjoint(Value x);
// Of equal batches, at full precision.
Value MatrixProduct(Value a, Value b);
// The int32 index of each element of one matrix.
Value RowIndex(Value x);
Value ColumnIndex(Value x);
Value IdentityMatrices(Builder& builder, DType type, Ints dims);
Value MainDiagonal(Value x);
// The Hermitian matrices that have x's lower, or upper, triangle.
Value Hermitian(Value x, bool lower);
// Whether all of a matrix's flags are set, with two last axes of size one.
Value AllInMatrix(Value flags);
// x times, or over, a real array; a complex x is treated part by part.
Value TimesReal(Value x, Value factor);
Value OverReal(Value x, Value divisor);
// x / |x|, and 1 at zero.
Value Phase(Value x);
// A power of two near the largest magnitude along `axes`, which keep a size of one. Dividing by it
// is exact, and lets the entries be squared without overflow or underflow.
Value ScaleOf(Value x, Ints axes);

// ---- Results.

// Converts each value to its output's type.
Results AsOutputs(const Lowering& op, ValueSpan values);
// Zeros for every output. XLA's decompositions do not take empty matrices.
Results ZeroOutputs(const Lowering& op);

}  // namespace trestle::ops

#include "ops/linalg/matrix.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace trestle::ops {

Shape BatchOf(const Shape& matrices) {
  if (!matrices.has_rank()) return {};
  return Ints(matrices.dims()).first(matrices.rank() - 2);
}

Shape Batched(const Shape& batch, Ints tail) {
  if (!batch.has_rank()) return {};
  return Joined(batch.dims(), tail);
}

Shape SquareShape(const Op& op, int input) {
  const Shape& shape = op.shape_at_least(input, 2);
  Require(Compatible(shape.dim(-2), shape.dim(-1)), "{} has shape {}, but must be square",
          op.InputName(input), shape);
  const int64_t n = Merge(shape.dim(-2), shape.dim(-1));
  return Batched(BatchOf(shape), {n, n});
}

double Epsilon(DType type) { return std::ldexp(1, -FormatOf(RealType(type)).mantissa_bits); }

Value BroadcastBatch(Value x, Ints batch) {
  return BroadcastTo(x, Joined(batch, Ints(x.dims()).last(2)));
}

Value Adjoint(Value x) { return Conj(SwapLastTwoAxes(x)); }

Value MatrixProduct(Value a, Value b) {
  const Dims batch = Sequence(0, a.rank() - 2);
  return Dot(a, b, {{a.rank() - 1}, {b.rank() - 2}, batch, batch}, Precision::kHighest);
}

Value RowIndex(Value x) { return x.builder().Iota(kI32, Ints(x.dims()).last(2), 0); }
Value ColumnIndex(Value x) { return x.builder().Iota(kI32, Ints(x.dims()).last(2), 1); }

Value IdentityMatrices(Builder& builder, DType type, Ints dims) {
  const Value zeros = builder.Scalar(type, 0, dims);
  return Select(Eq(RowIndex(zeros), ColumnIndex(zeros)), builder.Scalar(type, 1), zeros);
}

Value MainDiagonal(Value x) {
  const int64_t columns = x.dim(-1);
  const int64_t length = std::min(x.dim(-2), columns);
  const Value flat = Reshape(x, Batched(BatchOf(x.shape()), {x.dim(-2) * columns}).dims());
  const int64_t limit = std::min(length * (columns + 1), flat.dim(-1));
  return SliceAxis(flat, flat.rank() - 1, 0, limit, columns + 1);
}

Value Hermitian(Value x, bool lower) {
  const Value row = RowIndex(x);
  const Value column = ColumnIndex(x);
  const Value mirrored = Select(lower ? Ge(row, column) : Le(row, column), x, Adjoint(x));
  if (!IsComplex(x.type())) return mirrored;
  return Select(Eq(row, column), Convert(Real(x), x.type()), mirrored);
}

Value AllInMatrix(Value flags) {
  const Value all = Reduce(flags, Combiner::kAnd, {flags.rank() - 2, flags.rank() - 1});
  return Reshape(all, Joined(all.dims(), {1, 1}));
}

Value TimesReal(Value x, Value factor) {
  return IsComplex(x.type()) ? Complex(Real(x) * factor, Imag(x) * factor) : x * factor;
}

Value OverReal(Value x, Value divisor) {
  return IsComplex(x.type()) ? Complex(Real(x) / divisor, Imag(x) / divisor) : x / divisor;
}

Value Phase(Value x) {
  const Value magnitude = Abs(x);
  return Select(Eq(magnitude, 0), 1, OverReal(x, magnitude));
}

Value ScaleOf(Value x, Ints axes) {
  Dims dims = x.dims();
  for (const int64_t axis : axes) dims[axis] = 1;
  const Value largest = Reshape(Reduce(Abs(x), Combiner::kMax, axes), dims);
  // Both the scale and its reciprocal stay normal numbers.
  const int limit = FormatOf(largest.type()).bias - 1;
  const Value exponent = Clamp(-limit, Floor(Log(largest) * std::numbers::log2e), limit);
  return Pow(2, Select(IsFinite(largest), exponent, 0));
}

Results AsOutputs(const Lowering& op, ValueSpan values) {
  Results results;
  for (int i = 0; i < op.num_outputs(); ++i) {
    results.emplace_back(Convert(values[i], op.output_type(i)));
  }
  return results;
}

Results ZeroOutputs(const Lowering& op) {
  Results results;
  for (int i = 0; i < op.num_outputs(); ++i) {
    results.emplace_back(op.builder().Scalar(op.output_type(i), 0, op.output_dims(i)));
  }
  return results;
}

}  // namespace trestle::ops

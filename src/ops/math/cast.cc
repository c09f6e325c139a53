// Changes of element type, by value and by bits.
#include "ops/math/pointwise.h"

namespace trestle::ops {
namespace {

// Clears the mantissa bits that `narrow` has no room for, so that converting does not round.
Value Truncated(Value x, DType narrow) {
  if (IsComplex(x.type())) return Complex(Truncated(Real(x), narrow), Truncated(Imag(x), narrow));
  const int excess = FormatOf(x.type()).mantissa_bits - FormatOf(narrow).mantissa_bits;
  if (excess <= 0) return x;
  const Value bits = Bitcast(x, SignedType(BitWidth(x.type()))) & -(int64_t{1} << excess);
  return Select(IsNan(x), x, Bitcast(bits, x.type()));
}

Results LowerCast(Lowering& op) {
  Value x = op.input(0);
  const DType to = StorageType(op.output_type());
  // TensorFlow truncates to bfloat16 from float32 alone.
  const bool can_truncate =
      IsFloat(RealType(x.type())) && IsFloat(RealType(to)) && (to != kBF16 || x.type() == kF32);
  if (can_truncate && op.attr("Truncate").boolean()) x = Truncated(x, RealType(to));
  // A complex number is true if its real part is.
  return Convert(to == kBool ? Real(x) : x, to);
}

Shapes BitcastShape(Op& op) {
  const int from = ByteWidth(op.type(0));
  const int to = ByteWidth(op.output_type());
  const Shape& shape = op.shape(0);
  if (from == to || !shape.has_rank()) return shape;
  if (from > to) return Joined(shape.dims(), {from / to});
  Require(shape.rank() > 0 && Compatible(shape.dim(-1), to / from),
          "one {} is made of {} elements of {}, which must be the last axis of {}",
          op.output_type(), to / from, op.type(0), shape);
  return Dims(shape.dims().begin(), shape.dims().end() - 1);
}

// XLA has no bitcast of complex numbers, so they pass as pairs of their parts.
Results LowerBitcast(Lowering& op) {
  Value x = op.input(0);
  const DType to = StorageType(op.output_type());
  if (x.type() == to) return x;
  if (!IsComplex(x.type()) && !IsComplex(to)) return Bitcast(x, to);

  if (IsComplex(x.type())) x = Concat({InsertAxis(Real(x), -1), InsertAxis(Imag(x), -1)}, -1);
  const DType part = RealType(to);
  const int64_t group = ByteWidth(part) / ByteWidth(x.type());
  if (group > 1) x = Reshape(x, {x.size() / group, group});
  x = Bitcast(x, part);
  if (IsComplex(to)) {
    x = Reshape(x, {x.size() / 2, 2});
    x = Complex(SliceAxis(x, 1, 0, 1), SliceAxis(x, 1, 1, 2));
  }
  return Reshape(x, op.output_dims());
}

constexpr OpSpec kOps[] = {
    Pointwise("Cast", kFallback, SameAsInput<0>, LowerCast),
    {.name = "Bitcast",
     .tier = kPreferred,
     .traits = kDynamicSizes,
     .shape = BitcastShape,
     .lower = LowerBitcast},
};

}  // namespace

OpFamily CastOps() { return kOps; }

}  // namespace trestle::ops

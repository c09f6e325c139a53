#include "hlo/dynamic.h"

#include <algorithm>

#include "hlo/state.h"
#include "trestle/base/error.h"

namespace trestle::hlo {
namespace {

Value Resized(Value x, Value size, int64_t axis, uint64_t dynamic_axes) {
  const Type& type = x.builder().ArrayType(x.type(), x.dims(), dynamic_axes);
  return StateOf(x).Emit(Opcode::kSetDimensionSize, {x, size}, StateOf(x).Along({axis}, &type));
}

Value Bound(Value x, int64_t axis) {
  Require(x.dim(axis) <= INT32_MAX, Cause::kLimit, "the size {} does not fit an int32",
          x.dim(axis));
  return x.builder().Scalar(DType::kI32, x.dim(axis));
}

}  // namespace

Value SetDimensionSize(Value x, Value size, int64_t axis) {
  axis = NormalizeAxis(axis, x.rank());
  if (x.dim(axis) == 0) return x;
  return Resized(x, size, axis, x.full_type().dynamic_axes | AxisBit(axis));
}

Value RemoveDynamicSize(Value x, int64_t axis) {
  const int position = NormalizeAxis(axis, x.rank());
  if (!x.is_dynamic(position)) return x;
  const uint64_t others = x.full_type().dynamic_axes & ~AxisBit(position);
  if (InstructionOf(x).opcode == Opcode::kSetDimensionSize) {
    const int64_t resized = InstructionOf(x).attributes->dimensions[0];
    const Value inner = RemoveDynamicSize(OperandOf(x), position);
    return resized == position ? inner : Resized(inner, OperandOf(x, 1), resized, others);
  }
  return Resized(x, Bound(x, position), position, others);
}

Value DimensionSize(Value x, int64_t axis) {
  const int position = NormalizeAxis(axis, x.rank());
  if (!x.is_dynamic(position)) return Bound(x, position);
  for (; InstructionOf(x).opcode == Opcode::kSetDimensionSize; x = OperandOf(x)) {
    if (InstructionOf(x).attributes->dimensions[0] == position) return OperandOf(x, 1);
  }
  return StateOf(x).Emit(Opcode::kGetDimensionSize, {x}, StateOf(x).Along({position}));
}

Value WithoutDynamicSizes(Value x) {
  for (int axis = 0; x.is_dynamic(); ++axis) x = RemoveDynamicSize(x, axis);
  return x;
}

Value WithSizesOf(Value x, Value like) {
  for (int axis = 0; like.is_dynamic() && axis < like.rank(); ++axis) {
    if (like.is_dynamic(axis) && !x.is_dynamic(axis))
      x = SetDimensionSize(x, DimensionSize(like, axis), axis);
  }
  return x;
}

Value ReshapeDynamic(Value x, Ints dims) {
  Value result = Reshape(WithoutDynamicSizes(x), dims);
  if (result.size() == 0) return result;
  // The elements stay in place if a dynamic axis starts where an axis of the result does.
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!x.is_dynamic(axis)) continue;
    const int64_t before = Product(Ints(x.dims()).first(axis));
    int target = 0;
    int64_t passed = 1;
    while (target < result.rank() && (passed < before || result.is_dynamic(target) ||
                                      (dims[target] == 1 && x.dim(axis) != 1))) {
      passed *= dims[target++];
    }
    Require(target < result.rank() && passed == before &&
                (dims[target] % x.dim(axis) == 0 || x.dim(axis) % dims[target] == 0),
            Cause::kDynamicShape,
            "cannot reshape {} to {}: axis {} has a size known only at run time", x.full_type(),
            dims, axis);
    Value size = DimensionSize(x, axis);
    if (dims[target] > x.dim(axis)) size = size * (dims[target] / x.dim(axis));
    if (dims[target] < x.dim(axis)) size = size / (x.dim(axis) / dims[target]);
    result = SetDimensionSize(result, size, target);
  }
  return result;
}

Value BroadcastDynamic(Value x, Ints dims, Ints axes) {
  Value result = BroadcastInDim(WithoutDynamicSizes(x), dims, axes);
  for (int a = 0; a < x.rank(); ++a) {
    if (x.is_dynamic(a) && x.dim(a) == dims[axes[a]])
      result = SetDimensionSize(result, DimensionSize(x, a), axes[a]);
  }
  return result;
}

Value SliceDynamic(Value x, Ints starts, Ints limits, Ints strides) {
  Value result = Slice(WithoutDynamicSizes(x), starts, limits, strides);
  if (result.dims() == x.dims()) return x;
  for (int a = 0; a < x.rank(); ++a) {
    if (!x.is_dynamic(a)) continue;
    Value size = DimensionSize(x, a);
    if (result.dim(a) != x.dim(a)) {
      const int64_t stride = std::min(strides[a], x.dim(a));
      size = (Clamp(starts[a], size, limits[a]) + (stride - 1 - starts[a])) / stride;
    }
    result = SetDimensionSize(result, size, a);
  }
  return result;
}

}  // namespace trestle::hlo

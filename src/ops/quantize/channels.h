// Quantization parameters hold for a whole tensor, or there is one for each index of an axis.
#pragma once

#include <cstdint>

#include "ops/prelude.h"

namespace trestle::ops {

// The axis of parameters that hold for the whole tensor.
inline constexpr int64_t kPerTensor = -1;

// The shape that the parameters of `data` have: a scalar, or a vector as long as the axis.
inline Shape ParameterShape(const Shape& data, int64_t axis) {
  Require(axis >= kPerTensor, "the quantization axis must be at least -1, but is {}", axis);
  return axis == kPerTensor ? Dims{} : Dims{data.dim(axis)};
}

// Checks two consecutive inputs, such as a minimum and a maximum, against that shape. As in
// TensorFlow's kernels, any tensor of one element serves as a scalar.
inline void CheckParameters(Op& op, int first, const Shape& data, int64_t axis) {
  const Shape wanted = ParameterShape(data, axis);
  for (const int input : {first, first + 1}) {
    const Shape& shape = op.shape(input);
    if (axis == kPerTensor ? !Compatible(shape.size(), 1) : !Compatible(shape, wanted)) {
      Fail("{} must have shape {} to go with a tensor of shape {}, but has {}", op.InputName(input),
           wanted, data, shape);
    }
  }
}

// Gives parameters the shape that broadcasts them along `axis` of a tensor of this rank.
inline Value AlongAxis(Value parameters, int64_t axis, int rank) {
  if (axis == kPerTensor) return Reshape(parameters, {});
  Dims dims(rank - axis, 1);
  dims[0] = parameters.size();
  return Reshape(parameters, dims);
}

// The axes that one parameter covers.
inline Dims CoveredAxes(int64_t axis, int rank) {
  return axis == kPerTensor ? Sequence(0, rank) : OtherAxes({axis}, rank);
}

}  // namespace trestle::ops

// Shape rules that many ops share.
#pragma once

#include "trestle/ops/op.h"

namespace trestle {

// Every output has the shape of this input.
template <int kInput>
Shapes SameAsInput(Op& op) {
  return Shapes(op.num_outputs(), op.shape(kInput));
}
// Every input and output has one shape.
Shapes SameAsAllInputs(Op& op);
// Each input is a scalar or has the shape of the output.
Shapes SameAsNonScalarInputs(Op& op);
// The inputs broadcast together.
Shapes BroadcastOfInputs(Op& op);
// Every output is a scalar. Also for ops without outputs.
Shapes ScalarOutputs(Op& op);
// Nothing is known of the outputs.
Shapes UnknownOutputs(Op& op);
// Output i is input i, with whatever a handle holds.
Shapes ForwardedInputs(Op& op);
// The output has the sizes that this input lists.
template <int kInput>
Shapes ShapeFromInput(Op& op) {
  return op.known_shape(kInput);
}

}  // namespace trestle

#include "trestle/ops/common_shapes.h"

namespace trestle {

Shapes SameAsAllInputs(Op& op) {
  Shape shape;
  for (int input = 0; input < op.num_inputs(); ++input) shape = Merge(shape, op.shape(input));
  return Shapes(op.num_outputs(), ShapeFact(std::move(shape)));
}

Shapes SameAsNonScalarInputs(Op& op) {
  Shape shape;
  bool all_scalars = true;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.shape(i).rank() == 0) continue;
    all_scalars = false;
    shape = Merge(shape, op.shape(i));
  }
  return all_scalars ? Shape::Scalar() : shape;
}

Shapes BroadcastOfInputs(Op& op) {
  Shapes shapes = op.shape(0);
  Shape& shape = shapes.front().shape;
  for (int input = 1; input < op.num_inputs(); ++input) {
    if (shape != op.shape(input)) shape = BroadcastShapes(shape, op.shape(input));
  }
  if (op.num_outputs() != 1) shapes.resize(op.num_outputs(), ShapeFact(shape));
  return shapes;
}

Shapes ScalarOutputs(Op& op) { return Shapes(op.num_outputs(), ShapeFact(Shape::OfRank(0))); }

Shapes UnknownOutputs(Op& /*op*/) { return {}; }

Shapes ForwardedInputs(Op& op) {
  Require(op.num_outputs() <= op.num_inputs(), "it has {} outputs, but only {} inputs to pass on",
          op.num_outputs(), op.num_inputs());
  Shapes shapes;
  for (int i = 0; i < op.num_outputs(); ++i) shapes.push_back(op.fact(i));
  return shapes;
}

}  // namespace trestle

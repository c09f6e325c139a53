// The last steps of a classifier: bias, softmax and cross entropy.
#include "ops/math/pointwise.h"
#include "ops/math/widen.h"

namespace trestle::ops {
namespace {

// ---- Bias.

// At every rank, NCHW has the channels second and NHWC has them last.
int64_t ChannelAxis(const Op& op, int rank) {
  const Attr* format = op.op_name() == "BiasAddV1" ? nullptr : op.find_attr("data_format");
  return format != nullptr && format->string() == "NCHW" ? 1 : rank - 1;
}

Shapes BiasAddShape(Op& op) {
  const Shape& shape = op.shape_at_least(0, 2);
  const int64_t length = op.shape(1, 1).dim(0);
  if (!shape.has_rank()) return shape;
  Dims dims = shape.dims();
  const int64_t axis = ChannelAxis(op, shape.rank());
  Require(Compatible(dims[axis], length), "the bias has {} elements, but axis {} of {} has {}",
          length, axis, shape, dims[axis]);
  dims[axis] = Merge(dims[axis], length);
  return dims;
}

Results LowerBiasAdd(Lowering& op) {
  const Value x = op.input(0);
  return x + BroadcastInDim(op.input(1), x.dims(), {ChannelAxis(op, x.rank())});
}

Shapes BiasAddGradShape(Op& op) {
  const Shape& shape = op.shape_at_least(0, 2);
  return Dims{shape.dim(ChannelAxis(op, shape.rank()))};
}

Results LowerBiasAddGrad(Lowering& op) {
  const Value dy = op.input(0);
  return Sum(dy, OtherAxes({ChannelAxis(op, dy.rank())}, dy.rank()));
}

// ---- Softmax, over the last axis and in the wide type.

// A value for each row, at every element of the row.
Value AlongRows(Value per_row, Value like) {
  return BroadcastInDim(per_row, like.dims(), Sequence(0, per_row.rank()));
}

// The largest logit of each row is taken out first, so that no exponential overflows.
struct Softmax {
  explicit Softmax(Value logits) {
    const Value wide = Widen(logits);
    const int64_t last = wide.rank() - 1;
    shifted = wide - AlongRows(Reduce(wide, Combiner::kMax, {last}), wide);
    weights = Exp(shifted);
    total = Sum(weights, {last});
  }
  Value Probabilities() const { return weights / AlongRows(total, weights); }
  Value LogProbabilities() const { return shifted - AlongRows(Log(total), shifted); }

  Value shifted;
  Value weights;
  Value total;
};

Shapes SoftmaxShape(Op& op) { return op.shape_at_least(0, 1); }

template <Value (Softmax::*kResult)() const>
Results LowerSoftmax(Lowering& op) {
  return Convert((Softmax(op.input(0)).*kResult)(), op.type(0));
}

// ---- Cross entropy: the loss of each row, and its gradient by the logits.

Shapes CrossEntropyShape(Op& op) {
  const auto at_most_matrix = [&](int i) {
    return op.shape(i).has_rank() ? op.shape(i) : Shape::OfRank(2);
  };
  const Shape both = BroadcastShapes(at_most_matrix(0), at_most_matrix(1));
  Require(both.rank() == 2, "logits of shape {} and labels of shape {} must broadcast to a matrix",
          op.shape(0), op.shape(1));
  return {Dims{both.dim(0)}, both};
}

Results LowerCrossEntropy(Lowering& op) {
  const Softmax softmax(BroadcastTo(op.input(0), op.output_dims(1)));
  const Value labels = Widen(op.input(1));
  return {Convert(-Sum(labels * softmax.LogProbabilities(), {1}), op.type(0)),
          Convert(softmax.Probabilities() - labels, op.type(0))};
}

Shapes SparseCrossEntropyShape(Op& op) {
  const Shape logits = op.shape(0, 2);
  const int64_t labels = op.shape(1, 1).dim(0);
  Require(Compatible(logits.dim(0), labels), "there are {} labels for logits of shape {}", labels,
          logits);
  Require(logits.dim(1) != 0, "logits of shape {} have no classes", logits);
  const int64_t rows = Merge(logits.dim(0), labels);
  return {Dims{rows}, Dims{rows, logits.dim(1)}};
}

// A label out of range, which TensorFlow's CPU kernel refuses, makes its row NaN, as on a GPU.
Results LowerSparseCrossEntropy(Lowering& op) {
  Softmax softmax(op.input(0));
  const Value labels = op.input(1);
  const Dims& dims = op.output_dims(1);
  softmax.total = Select(Ge(labels, 0) & Lt(labels, dims[1]), softmax.total, kNan);
  const Value chosen =
      Eq(op.builder().Iota(labels.type(), dims, 1), AlongRows(labels, softmax.shifted));
  const Value loss = Log(softmax.total) - Sum(Select(chosen, softmax.shifted, 0), {1});
  const Value gradient = softmax.Probabilities() - Convert(chosen, loss.type());
  return {Convert(loss, op.type(0)), Convert(gradient, op.type(0))};
}

constexpr OpSpec kOps[] = {
    Pointwise("BiasAdd", kFallback, BiasAddShape, LowerBiasAdd),
    Pointwise("BiasAddV1", kFallback, BiasAddShape, LowerBiasAdd),
    {.name = "BiasAddGrad",
     .traits = kDynamicSizes,
     .shape = BiasAddGradShape,
     .lower = LowerBiasAddGrad},
    {.name = "Softmax",
     .traits = kDynamicSizes,
     .shape = SoftmaxShape,
     .lower = LowerSoftmax<&Softmax::Probabilities>},
    {.name = "LogSoftmax",
     .traits = kDynamicSizes,
     .shape = SoftmaxShape,
     .lower = LowerSoftmax<&Softmax::LogProbabilities>},
    {.name = "SoftmaxCrossEntropyWithLogits",
     .tier = kPreferred,
     .traits = kDynamicSizes,
     .shape = CrossEntropyShape,
     .lower = LowerCrossEntropy},
    {.name = "SparseSoftmaxCrossEntropyWithLogits",
     .tier = kPreferred,
     .traits = kDynamicSizes,
     .shape = SparseCrossEntropyShape,
     .lower = LowerSparseCrossEntropy},
};

}  // namespace

OpFamily ClassifyOps() { return kOps; }

}  // namespace trestle::ops

// Ops that only steer tensors: V1 control flow, and the markers at a cluster's boundary.
#include <utility>

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Shapes SwitchShape(Op& op) {
  op.RequireScalar(1);
  return Shapes(op.num_outputs(), op.fact(0));
}

Shapes MergeShape(Op& op) {
  Shape shape = op.shape(0);
  for (int i = 1; i < op.num_inputs(); ++i) shape = Relax(shape, op.shape(i));
  return {shape, Shape::Scalar()};
}

Shapes CopiesOfInput(Op& op) { return Shapes(op.num_outputs(), op.fact(0)); }

// All replicas, or all cores, get tensors of one shape.
ShapeFact CommonInput(Op& op) {
  ShapeFact common = op.fact(0);
  for (int i = 1; i < op.num_inputs(); ++i) {
    common.shape = Merge(common.shape, op.shape(i));
    if (common.held.empty()) common.held = op.fact(i).held;
  }
  return common;
}

Shapes ReplicatedInputShape(Op& op) { return CommonInput(op); }

// Into how many pieces each axis is cut.
Dims Pieces(Op& op, int rank, int64_t cores) {
  Dims pieces(rank, 1);
  if (const Attr* axis = op.find_attr("partition_dim")) {
    if (axis->integer() != -1) pieces[NormalizeAxis(axis->integer(), rank)] = cores;
    return pieces;
  }
  const Ints listed = op.attr("partition_dims").integers();
  if (listed.empty()) return pieces;
  Require(std::cmp_equal(listed.size(), rank), "partition_dims is {}, but the tensor has rank {}",
          listed, rank);
  for (const int64_t count : listed) Require(count > 0, "partition_dims is {}", listed);
  return {listed.begin(), listed.end()};
}

Shapes PartitionedInputShape(Op& op) {
  ShapeFact whole = CommonInput(op);
  if (op.type(0) == kResource && whole.held.empty()) return whole;
  Shape& shape = op.type(0) == kResource ? whole.held[0].shape : whole.shape;
  if (!shape.has_rank()) return whole;
  Dims dims = Pieces(op, shape.rank(), op.num_inputs());
  for (int i = 0; i < shape.rank(); ++i) dims[i] = MultiplySizes(dims[i], shape.dim(i));
  shape = dims;
  return whole;
}

Shapes PartitionedOutputShape(Op& op) {
  const Shape& whole = op.shape(0);
  if (!whole.has_rank()) return {};
  Dims dims = Pieces(op, whole.rank(), op.num_outputs());
  for (int i = 0; i < whole.rank(); ++i) {
    const int64_t size = whole.dim(i);
    Require(size < 0 || size % dims[i] == 0, "axis {} of {} does not divide into {} pieces", i,
            whole, dims[i]);
    dims[i] = size < 0 ? kUnknown : size / dims[i];
  }
  return Shapes(op.num_outputs(), dims);
}

constexpr OpSpec Forwarding(std::string_view name) {
  return {.name = name, .traits = kForwards, .shape = ForwardedInputs};
}

constexpr OpSpec kOps[] = {
    {.name = "Switch", .shape = SwitchShape},
    {.name = "RefSwitch", .shape = SwitchShape},
    {.name = "_SwitchN", .shape = SwitchShape},
    {.name = "Merge", .shape = MergeShape},
    {.name = "RefMerge", .shape = MergeShape},
    {.name = "_XlaMerge", .shape = MergeShape},
    Forwarding("Enter"),
    Forwarding("RefEnter"),
    Forwarding("Exit"),
    Forwarding("RefExit"),
    Forwarding("NextIteration"),
    Forwarding("RefNextIteration"),
    {.name = "LoopCond", .shape = ScalarOutputs},

    {.name = "TPUReplicatedInput", .shape = ReplicatedInputShape},
    {.name = "TPUReplicatedOutput", .shape = CopiesOfInput},
    {.name = "TPUPartitionedInput", .shape = PartitionedInputShape},
    {.name = "TPUPartitionedInputV2", .shape = PartitionedInputShape},
    {.name = "TPUPartitionedOutput", .shape = PartitionedOutputShape},
    {.name = "TPUPartitionedOutputV2", .shape = PartitionedOutputShape},
    {.name = "TPUCompilationResult", .shape = ScalarOutputs},
    {.name = "ConfigureDistributedTPU", .shape = ScalarOutputs},
    Forwarding("XlaClusterOutput"),
};

}  // namespace

OpFamily DataflowOps() { return kOps; }

}  // namespace trestle::ops

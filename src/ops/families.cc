#include "ops/families.h"

namespace trestle::ops {

// Each is defined in the file of its name. They are declared here, where they are used, so that
// adding a family recompiles no other.
OpFamily ActivationOps();
OpFamily BinaryOps();
OpFamily BlockOps();
OpFamily CollectiveOps();
OpFamily InstructionOps();
OpFamily SelectionOps();
OpFamily ShardingOps();
OpFamily TransferOps();
OpFamily CastOps();
OpFamily ColourOps();
OpFamily DataflowOps();
OpFamily HostContainerOps();
OpFamily StringOps();
OpFamily ConvolutionOps();
OpFamily DecompositionOps();
OpFamily EinsumOps();
OpFamily FftOps();
OpFamily MatMulOps();
OpFamily PatchOps();
OpFamily PoolingOps();
OpFamily ResizeOps();
OpFamily SolverOps();
OpFamily SuppressionOps();
OpFamily TridiagonalOps();
OpFamily WarpOps();
OpFamily ClassifyOps();
OpFamily IncompleteOps();
OpFamily NormalizeOps();
OpFamily RangeQuantizeOps();
OpFamily ReduceOps();
OpFamily SpecialOps();
OpFamily UnaryOps();
OpFamily UniformQuantizeOps();
OpFamily BesselOps();
OpFamily CallOps();
OpFamily PlainOps();
OpFamily VariableOps();
OpFamily OptimizerOps();
OpFamily TensorListOps();
OpFamily TensorArrayOps();
OpFamily RandomOps();
OpFamily DiagonalOps();
OpFamily FillOps();
OpFamily GatherOps();
OpFamily JoinOps();
OpFamily MeasureOps();
OpFamily OrderOps();
OpFamily PadOps();
OpFamily ReshapeOps();
OpFamily SegmentOps();
OpFamily SliceOps();

absl::Span<OpFamily (*const)()> Families() {
  // clang-format off
  static constexpr OpFamily (*kFamilies[])() = {
      ActivationOps,
      BinaryOps,
      CollectiveOps,
      InstructionOps,
      SelectionOps,
      ShardingOps,
      TransferOps,
      CastOps,
      ColourOps,
      DataflowOps,
      HostContainerOps,
      StringOps,
      ConvolutionOps,
      DecompositionOps,
      EinsumOps,
      FftOps,
      MatMulOps,
      PatchOps,
      PoolingOps,
      ResizeOps,
      SolverOps,
      SuppressionOps,
      TridiagonalOps,
      WarpOps,
      ClassifyOps,
      IncompleteOps,
      NormalizeOps,
      RangeQuantizeOps,
      ReduceOps,
      SpecialOps,
      UnaryOps,
      UniformQuantizeOps,
      BesselOps,
      CallOps,
      PlainOps,
      VariableOps,
      OptimizerOps,
      TensorListOps,
      TensorArrayOps,
      RandomOps,
      DiagonalOps,
      FillOps,
      GatherOps,
      JoinOps,
      MeasureOps,
      OrderOps,
      PadOps,
      BlockOps,
      ReshapeOps,
      SegmentOps,
      SliceOps,
  };
  // clang-format on
  return kFamilies;
}

}  // namespace trestle::ops

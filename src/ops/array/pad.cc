// Ops that pad tensors.
#include <algorithm>
#include <string_view>

#include "ops/array/edges.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// The shape of input 0, with the edges of input 1 added or taken away.
template <int64_t (*kResize)(int64_t, int64_t)>
Shapes ResizedByEdges(Op& op) {
  if (op.num_inputs() > 2) op.RequireScalar(2);
  const int64_t rank = EdgeRows(op, 1, op.shape(0).rank());
  if (rank == kUnknown) return Shape();
  const Edges edges = KnownEdges(op, 1, rank);
  Dims dims(rank);
  for (int axis = 0; axis < rank; ++axis) {
    dims[axis] = kResize(op.shape(0).dim(axis), edges.both(axis));
  }
  return dims;
}

Results LowerPad(Lowering& op) {
  const Edges edges = KnownEdges(op, 1, op.input(0).rank());
  return Pad(op.input(0), op.num_inputs() > 2 ? Term(op.input(2)) : Term(0), edges.low, edges.high);
}

// How many elements at each end of an unpadded axis are not mirrored.
int MirrorSkip(Op& op, const Edges& edges, int axis, int64_t size) {
  const std::string_view mode = op.attr("mode").string();
  const int skip = mode == "REFLECT" ? 1 : 0;
  const int64_t widest = std::max(edges.low[axis], edges.high[axis]);
  Require(widest <= size - skip, "{} cannot add {} elements to axis {}, whose size is {}", mode,
          widest, axis, size);
  return skip;
}

Value Mirrored(Value x, int axis, int64_t start, int64_t count) {
  return Reverse(SliceAxis(x, axis, start, start + count), {axis});
}

Results LowerMirrorPad(Lowering& op) {
  Value x = op.input(0);
  const Edges edges = KnownEdges(op, 1, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (edges.both(axis) == 0) continue;
    const int skip = MirrorSkip(op, edges, axis, x.dim(axis));
    const int64_t high = edges.high[axis];
    x = Concat({Mirrored(x, axis, skip, edges.low[axis]), x,
                Mirrored(x, axis, x.dim(axis) - skip - high, high)},
               axis);
  }
  return x;
}

// Folds each edge back onto the elements that it mirrors.
Results LowerMirrorPadGrad(Lowering& op) {
  Value x = op.input(0);
  const Edges edges = KnownEdges(op, 1, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (edges.both(axis) == 0) continue;
    const int64_t size = op.output_dims()[axis];
    const int skip = MirrorSkip(op, edges, axis, size);
    const int64_t low = edges.low[axis];
    const int64_t high = edges.high[axis];
    x = SliceAxis(x, axis, low, low + size) +
        PadAxis(Mirrored(x, axis, 0, low), 0, axis, skip, size - skip - low) +
        PadAxis(Mirrored(x, axis, low + size, high), 0, axis, size - skip - high, skip);
  }
  return x;
}

constexpr OpSpec kOps[] = {
    {.name = "Pad",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = ResizedByEdges<AddSizes>,
     .lower = LowerPad},
    {.name = "PadV2",
     .tier = kPreferred,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = ResizedByEdges<AddSizes>,
     .lower = LowerPad},
    {.name = "MirrorPad",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = ResizedByEdges<AddSizes>,
     .lower = LowerMirrorPad},
    {.name = "MirrorPadGrad",
     .tier = kFallback,
     .types = kNumbers,
     .constant_inputs = {1},
     .shape = ResizedByEdges<ReduceSize>,
     .lower = LowerMirrorPadGrad},
};

}  // namespace

OpFamily PadOps() { return kOps; }

}  // namespace trestle::ops

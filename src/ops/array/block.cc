// Ops that move blocks of space into the batch or the channels, and back.
#include <string_view>

#include "ops/array/edges.h"
#include "ops/array/geometry.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// The block's size and the edges, for each axis that follows the batch.
struct Blocks {
  Dims sizes;
  Edges edges;

  int rank() const { return static_cast<int>(sizes.size()); }
};

// The ND ops have an input for the block; the older ones take square blocks of an image.
bool HasBlockInput(Op& op) { return op.num_inputs() == 3; }

int64_t BlockRank(Op& op) {
  return EdgeRows(op, -1, HasBlockInput(op) ? op.shape(1, 1).dim(0) : 2);
}

Blocks KnownBlocks(Op& op) {
  const int64_t rank = BlockRank(op);
  Blocks blocks = {
      HasBlockInput(op) ? KnownSizes(op, 1, rank) : Dims(rank, op.attr("block_size").integer()),
      KnownEdges(op, -1, rank)};
  Require(Product(blocks.sizes) != 0, "the block {} is empty", blocks.sizes);
  return blocks;
}

template <bool kToBatch>
Shapes BatchBlocksShape(Op& op) {
  const Shape x = HasBlockInput(op) ? op.shape(0) : op.shape(0, 4);
  if (BlockRank(op) == kUnknown || !x.has_rank()) return WithoutSizes(x);
  const Blocks blocks = KnownBlocks(op);
  Require(x.rank() > blocks.rank(), "shape {} has too few axes for the block {}", x, blocks.sizes);
  Dims dims = x.dims();
  dims[0] = (kToBatch ? MultiplySizes : DivideSize)(dims[0], Product(blocks.sizes));
  for (int i = 0; i < blocks.rank(); ++i) {
    int64_t& size = dims[1 + i];
    size = kToBatch ? DivideSize(AddSizes(size, blocks.edges.both(i)), blocks.sizes[i])
                    : ReduceSize(MultiplySizes(size, blocks.sizes[i]), blocks.edges.both(i));
  }
  return dims;
}

// The axes that lie between the two layouts, given the sizes on the batch side.
struct BlockLayout {
  BlockLayout(const Blocks& blocks, Ints batched) {
    const int rank = blocks.rank();
    const Ints rest = batched.subspan(1 + rank);
    spatial = padded = {batched[0] / Product(blocks.sizes)};
    Dims cell_axes;
    for (int i = 0; i < rank; ++i) {
      spatial.insert(spatial.end(), {batched[1 + i], blocks.sizes[i]});
      padded.push_back(batched[1 + i] * blocks.sizes[i]);
      cell_axes.push_back(1 + (2 * i));
      order.push_back(2 + (2 * i));
    }
    order = Joined(Joined(order, {0}, cell_axes), {1 + (2 * rank)});
    spatial.push_back(Product(rest));
    padded = Joined(padded, rest);
    low = Joined({0}, blocks.edges.low, Dims(rest.size(), 0));
    high = Joined({0}, blocks.edges.high, Dims(rest.size(), 0));
  }

  Dims padded;   // [batch, space..., rest...]
  Dims spatial;  // [batch, cells, block, cells, block..., rest]
  Dims order;    // From that to [block..., batch, cells..., rest]
  Dims low, high;
};

Results LowerSpaceToBatch(Lowering& op) {
  const BlockLayout layout(KnownBlocks(op), op.output_dims());
  const Value padded = Pad(op.input(0), 0, layout.low, layout.high);
  return Reshape(Transpose(Reshape(padded, layout.spatial), layout.order), op.output_dims());
}

Results LowerBatchToSpace(Lowering& op) {
  const BlockLayout layout(KnownBlocks(op), op.input(0).dims());
  const Value split = Reshape(op.input(0), Pick(layout.spatial, layout.order));
  const Value padded = Reshape(Transpose(split, InversePermutation(layout.order)), layout.padded);
  Dims limits = layout.padded;
  for (size_t axis = 0; axis < limits.size(); ++axis) limits[axis] -= layout.high[axis];
  return Slice(padded, layout.low, limits);
}

// The axes of an image in the order batch, height, width, channels. NCHW_VECT_C has a second axis
// for the channels, of size four.
Dims ImageAxes(Op& op) {
  const std::string_view format = op.attr("data_format").string();
  if (format == "NHWC") return {0, 1, 2, 3};
  return format == "NCHW" ? Dims{0, 2, 3, 1} : Dims{0, 2, 3, 1, 4};
}

template <bool kToDepth>
Shapes DepthBlocksShape(Op& op) {
  const Dims axes = ImageAxes(op);
  Dims dims = op.shape(0, static_cast<int>(axes.size())).dims();
  const int64_t block = op.attr("block_size").integer();
  for (const int64_t axis : {axes[1], axes[2]}) {
    dims[axis] = (kToDepth ? DivideSize : MultiplySizes)(dims[axis], block);
  }
  dims[axes[3]] =
      (kToDepth ? MultiplySizes : DivideSize)(dims[axes[3]], MultiplySizes(block, block));
  return dims;
}

// Either direction swaps the rows within a block with the columns of blocks.
template <bool kToDepth>
Results LowerDepthBlocks(Lowering& op) {
  const Dims axes = ImageAxes(op);
  const int64_t block = op.attr("block_size").integer();
  const Value x = Transpose(op.input(0), axes);
  const Dims result = Pick(op.output_dims(), axes);
  const Ints deep = kToDepth ? result : x.dims();
  const int64_t block_row = Product(deep.subspan(3)) / block;
  const Dims split = {deep[0], deep[1], kToDepth ? block : deep[2], kToDepth ? deep[2] : block,
                      block_row};
  return Transpose(Reshape(Transpose(Reshape(x, split), {0, 1, 3, 2, 4}), result),
                   InversePermutation(axes));
}

constexpr OpSpec kOps[] = {
    {.name = "SpaceToBatch",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = BatchBlocksShape<true>,
     .lower = LowerSpaceToBatch},
    {.name = "SpaceToBatchND",
     .tier = kFallback,
     .constant_inputs = {1, 2},
     .shape = BatchBlocksShape<true>,
     .lower = LowerSpaceToBatch},
    {.name = "BatchToSpace",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = BatchBlocksShape<false>,
     .lower = LowerBatchToSpace},
    {.name = "BatchToSpaceND",
     .tier = kPreferred,
     .constant_inputs = {1, 2},
     .shape = BatchBlocksShape<false>,
     .lower = LowerBatchToSpace},
    {.name = "SpaceToDepth",
     .tier = kFallback,
     .shape = DepthBlocksShape<true>,
     .lower = LowerDepthBlocks<true>},
    {.name = "DepthToSpace",
     .tier = kFallback,
     .shape = DepthBlocksShape<false>,
     .lower = LowerDepthBlocks<false>},
};

}  // namespace

OpFamily BlockOps() { return kOps; }

}  // namespace trestle::ops

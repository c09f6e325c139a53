// Ops that give the elements of one tensor another shape or order.
#include <algorithm>
#include <optional>

#include "ops/array/bounded.h"
#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

Results ReshapeToOutput(Lowering& op) { return Reshape(op.input(0), op.output_dims()); }

// The size that -1 stands for among `others`. Where those hold a zero, zeros count on neither side.
int64_t MissingSize(const Shape& x, Ints others) {
  if (!x.has_rank()) return kUnknown;
  const bool has_zero = Product(others) == 0;
  const auto count = [has_zero](Ints dims) {
    int64_t product = 1;
    for (const int64_t size : dims) {
      if (size != 0 || !has_zero) product = MultiplySizes(product, size);
    }
    return product;
  };
  const int64_t elements = count(x.dims());
  const int64_t given = count(others);
  return elements == kUnknown || given == kUnknown ? kUnknown : elements / given;
}

// If just one size is unknown, only one value of it can be valid.
void DeduceLoneSize(int64_t elements, Dims& dims) {
  if (elements == kUnknown || std::ranges::count(dims, kUnknown) != 1) return;
  const auto axis = static_cast<int>(std::ranges::find(dims, kUnknown) - dims.begin());
  const int64_t others = Product(Resized(dims, axis, 1));
  if (others > 0 && elements % others == 0) dims[axis] = elements / others;
}

Shapes ReshapeShape(Op& op) {
  Require(op.shape(1).rank() <= 1, "the new shape must be a vector, but has shape {}", op.shape(1));
  const std::optional<Op::Elements> sizes = op.known_elements(1);
  if (!sizes) return Shape();
  Dims dims;
  int missing = -1;
  for (const std::optional<int64_t>& size : *sizes) {
    if (size == -1) {
      Require(missing < 0, "only one size of the new shape may be -1");
      missing = static_cast<int>(dims.size());
      dims.push_back(1);
    } else {
      Require(size.value_or(0) >= 0, "the new shape has a size of {}", size.value_or(0));
      dims.push_back(size.value_or(kUnknown));
    }
  }
  const Shape& x = op.shape(0);
  // A lone size that only the run knows must be the one that -1 would stand for.
  if (missing < 0 && std::ranges::count(dims, kUnknown) == 1 && x.size() > 0) {
    missing = static_cast<int>(std::ranges::find(dims, kUnknown) - dims.begin());
    dims[missing] = 1;
  }
  if (missing >= 0) dims[missing] = MissingSize(x, dims);
  if (missing < 0) DeduceLoneSize(x.size(), dims);
  if (!Compatible(x.size(), Product(dims))) {
    if (missing >= 0) dims[missing] = -1;
    Fail("the {} elements of shape {} cannot be given shape {}", x.size(), x, dims);
  }
  return dims;
}

Results LowerReshape(Lowering& op) {
  const Value x = op.input(0);
  if (op.known(1) == nullptr && !x.is_dynamic() && ReshapeShape(op)[0].shape.is_static()) {
    op.LeaveUnchecked();
    return Reshape(x, op.output_dims());
  }
  return ReshapeToListed(op, x, 1);
}

Shapes SqueezeShape(Op& op) {
  const Shape& x = op.shape(0);
  if (!x.has_rank()) return Shape();
  Dims axes;
  for (const int64_t axis : op.attr("squeeze_dims").integers()) {
    Require(Compatible(x.dim(axis), 1), "axis {} of shape {} does not have size 1", axis, x);
    axes.push_back(NormalizeAxis(axis, x.rank()));
  }
  if (axes.empty()) {
    if (!x.is_static()) return Shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) == 1) axes.push_back(axis);
    }
  }
  return Pick(x.dims(), OtherAxes(axes, x.rank()));
}

Shapes ExpandDimsShape(Op& op) {
  const Shape& x = op.shape(0);
  const std::optional<int64_t> axis = op.known_int(1);
  if (!x.has_rank()) return Shape();
  if (!axis) return Shape::OfRank(x.rank() + 1);
  Dims dims = x.dims();
  dims.insert(dims.begin() + NormalizeAxis(*axis, x.rank() + 1), 1);
  return dims;
}

// The length of a vector that has an element for each axis of input 0, or kUnknown.
int64_t RankByVector(Op& op, int input) {
  const int64_t length = op.shape(input, 1).dim(0);
  if (!Compatible(length, op.shape(0).rank())) {
    Fail("{} has {} elements, but needs one for each axis of shape {}", op.InputName(input), length,
         op.shape(0));
  }
  return Merge(length, op.shape(0).rank());
}

Dims Permutation(Dims axes) {
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, std::ssize(axes));
  Require(IsPermutation(axes), "{} is not a permutation", axes);
  return axes;
}

Shapes TransposeShape(Op& op) {
  if (op.shape(0).rank() == 0 && op.shape(1).size() == 0) return Shape::Scalar();
  const int64_t rank = RankByVector(op, 1);
  if (rank == kUnknown) return Shape();
  const std::optional<Dims> axes = op.known_ints(1);
  if (!axes) return Shape::OfRank(rank);
  return Pick(op.shape(0, static_cast<int>(axes->size())).dims(), Permutation(*axes));
}

Value Transposed(Lowering& op) { return Transpose(op.input(0), Permutation(op.ints(1))); }

Shapes BroadcastToShape(Op& op) {
  const Shape& x = op.shape(0);
  Shape target = op.known_shape(1);
  if (!target.has_rank()) return target;
  Require(x.rank() <= target.rank(), "shape {} cannot broadcast to {}", x, target);
  Dims dims = target.dims();
  for (int back = 1; back <= x.rank(); ++back) {
    if (x.dim(-back) == 1) continue;
    int64_t& size = dims[dims.size() - back];
    Require(Compatible(x.dim(-back), size), "shape {} cannot broadcast to {}", x, target);
    size = Merge(size, x.dim(-back));
  }
  return dims;
}

Shapes TileShape(Op& op) {
  const int64_t rank = RankByVector(op, 1);
  if (rank == kUnknown) return Shape();
  Dims dims = KnownSizes(op, 1, rank);
  for (int axis = 0; axis < rank; ++axis) {
    dims[axis] = MultiplySizes(dims[axis], op.shape(0).dim(axis));
  }
  return dims;
}

// Each repeated axis gets a new axis in front of it, which a reshape then folds in.
Results LowerTile(Lowering& op) {
  const Value x = op.input(0);
  const Dims multiples = op.ints(1);
  Dims dims;
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool stretches = x.dim(axis) == 1;
    if (!stretches && multiples[axis] != 1) dims.push_back(multiples[axis]);
    axes.push_back(std::ssize(dims));
    dims.push_back(stretches ? multiples[axis] : x.dim(axis));
  }
  return Reshape(BroadcastInDim(x, dims, axes), op.output_dims());
}

Results LowerReverse(Lowering& op) {
  const Dims flags = op.ints(1);
  Dims axes;
  for (int axis = 0; axis < std::ssize(flags); ++axis) {
    if (flags[axis] != 0) axes.push_back(axis);
  }
  return Reverse(op.input(0), axes);
}

Results LowerReverseV2(Lowering& op) {
  const Value x = op.input(0);
  if (x.rank() == 0) return x;
  Dims axes = op.ints(1);
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, x.rank());
  Require(std::ssize(OtherAxes(axes, x.rank())) + std::ssize(axes) == x.rank(),
          "the axes {} name one axis twice", axes);
  return Reverse(x, axes);
}

// The batch axis, then the sequence axis.
Dims SequenceAxes(Op& op) {
  const int rank = op.shape(0).rank();
  const Dims axes = {NormalizeAxis(op.attr("batch_dim").integer(), rank),
                     NormalizeAxis(op.attr("seq_dim").integer(), rank)};
  Require(axes[0] != axes[1], "batch_dim and seq_dim are both {}", axes[0]);
  return axes;
}

Shapes ReverseSequenceShape(Op& op) {
  const Shape& x = op.shape(0);
  const int64_t sequences = op.shape(1, 1).dim(0);
  if (!x.has_rank()) return x;
  const int batch = static_cast<int>(SequenceAxes(op)[0]);
  return Resized(x.dims(), batch, Merge(x.dim(batch), sequences));
}

Results LowerReverseSequence(Lowering& op) {
  const Dims axes = SequenceAxes(op);
  const Dims order = Joined(axes, OtherAxes(axes, op.input(0).rank()));
  const Value x = Transpose(op.input(0), order);
  const Value lengths = InsertAxis(op.input(1), 1);
  const Value step = op.builder().Iota(lengths.type(), {x.dim(0), x.dim(1)}, 1);
  const Value source = Select(Lt(step, lengths), lengths - 1 - step, step);
  return Transpose(Take(x, source, 1, 1), InversePermutation(order));
}

Shapes RollShape(Op& op) {
  Require(Merge(op.shape(1), op.shape(2)).rank() <= 1, "shift and axis must be scalars or vectors");
  return op.shape_at_least(0, 1);
}

Results LowerRoll(Lowering& op) {
  Value x = op.input(0);
  Dims axes = op.ints(2);
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, x.rank());
  if (x.size() == 0) return x;
  const Value shifts = Reshape(Convert(op.input(1), kI64), {std::ssize(axes)});
  const Value owners = op.builder().Vector(kI32, axes);
  for (const int64_t axis : OtherAxes(OtherAxes(axes, x.rank()), x.rank())) {  // Each just once.
    const int64_t size = x.dim(axis);
    const Value shift = Reduce(Select(Eq(owners, axis), shifts % size, 0), Combiner::kAdd, {0});
    const Value start = (size - shift % size) % size;
    if (const Tensor* cut = Evaluate(start)) {
      x = Concat({SliceAxis(x, axis, cut->Int(), size), SliceAxis(x, axis, 0, cut->Int())}, axis);
    } else {
      x = DynamicSliceAxis(Concat({x, x}, axis), axis, start, size);
    }
  }
  return x;
}

constexpr OpSpec kOps[] = {
    {.name = "Reshape",
     .tier = kPreferred,
     .constant_inputs = {1},
     .offset_inputs = {1},
     .traits = kDynamicSizes,
     .shape = ReshapeShape,
     .lower = LowerReshape},
    {.name = "Squeeze",
     .tier = kPreferred,
     .traits = kDynamicSizes,
     .shape = SqueezeShape,
     .lower = ReshapeToOutput},
    {.name = "ExpandDims",
     .tier = kPreferred,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = ExpandDimsShape,
     .lower = ReshapeToOutput},
    {.name = "DeepCopy",
     .tier = kFallback,
     .traits = kDynamicSizes,
     .shape = SameAsInput<0>,
     .lower = [](Lowering& op) -> Results { return op.input(0); }},
    {.name = "Transpose",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = TransposeShape,
     .lower = [](Lowering& op) -> Results { return Transposed(op); }},
    {.name = "ConjugateTranspose",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = TransposeShape,
     .lower = [](Lowering& op) -> Results { return Conj(Transposed(op)); }},
    {.name = "BroadcastTo",
     .tier = kPreferred,
     .constant_inputs = {1},
     .offset_inputs = {1},
     .traits = kDynamicSizes,
     .shape = BroadcastToShape,
     .lower = [](Lowering& op) -> Results { return BroadcastToListed(op, op.input(0), 1); }},
    {.name = "Tile",
     .tier = kPreferred,
     .constant_inputs = {1},
     .shape = TileShape,
     .lower = LowerTile},
    {.name = "Reverse",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = [](Op& op) -> Shapes {
       const int64_t rank = RankByVector(op, 1);
       return rank == kUnknown ? Shape() : Merge(op.shape(0), Shape::OfRank(rank));
     },
     .lower = LowerReverse},
    {.name = "ReverseV2",
     .tier = kPreferred,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = [](Op& op) -> Shapes {
       op.shape(1, 1);
       return op.shape(0);
     },
     .lower = LowerReverseV2},
    {.name = "ReverseSequence",
     .tier = kFallback,
     .shape = ReverseSequenceShape,
     .lower = LowerReverseSequence},
    {.name = "Roll",
     .tier = kFallback,
     .constant_inputs = {2},
     .shape = RollShape,
     .lower = LowerRoll},
};

}  // namespace

OpFamily ReshapeOps() { return kOps; }

}  // namespace trestle::ops

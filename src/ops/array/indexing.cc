#include "ops/array/indexing.h"

#include <bit>
#include <limits>

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Ints OuterDims(Value coordinates) { return Ints(coordinates.dims()).first(coordinates.rank() - 1); }

// The sizes of what `coordinates` pick out of x.
Dims PickedDims(Value x, Value coordinates) {
  Require(coordinates.rank() > 0 && coordinates.dim(-1) <= x.rank(),
          "indices of shape {} do not fit an array of shape {}", coordinates.shape(), x.shape());
  return Joined(OuterDims(coordinates), Ints(x.dims()).subspan(coordinates.dim(-1)));
}

}  // namespace

DType IndexType(int64_t limit) {
  return limit <= std::numeric_limits<int32_t>::max() ? kI32 : kI64;
}

Value WidenIndices(Value indices) {
  return Convert(indices, indices.type() == kI32 || BitWidth(indices.type()) < 32 ? kI32 : kI64);
}

Value Take(Value x, Value indices, int axis, int batch_rank) {
  Require(axis < x.rank(), "an array of shape {} has no axis {}", x.shape(), axis);
  const Ints dims = x.dims();
  const Ints picks = Ints(indices.dims()).subspan(batch_rank);
  const Dims result = Joined(dims.first(axis), picks, dims.subspan(axis + 1));
  if (x.size() == 0 || indices.size() == 0) return x.builder().Scalar(x.type(), 0, result);

  indices = WidenIndices(indices);
  GatherDims gather = {.index_vector_dim = indices.rank()};
  if (batch_rank > 0) {
    // The batch becomes one axis, and the position along it a second coordinate.
    const int64_t batch = Product(dims.first(batch_rank));
    x = Reshape(x, Joined({batch}, dims.subspan(batch_rank)));
    axis -= batch_rank - 1;
    indices = Reshape(indices, Joined({batch}, picks, {1}));
    indices = Concat({x.builder().Iota(indices.type(), indices.dims(), 0), indices}, -1);
    gather = {.start_index_map = {0}, .index_vector_dim = indices.rank() - 1};
  }
  gather.start_index_map.push_back(axis);
  gather.collapsed_slice_dims = gather.start_index_map;
  const int64_t after = axis + std::ssize(picks);
  gather.offset_dims =
      Joined(Sequence(batch_rank > 0 ? 1 : 0, axis), Sequence(after, after + x.rank() - axis - 1));
  Dims sizes = x.dims();
  for (const int64_t indexed : gather.start_index_map) sizes[indexed] = 1;
  return Reshape(Gather(x, indices, gather, sizes), result);
}

Value TakeNd(Value x, Value coordinates) {
  const Dims result = PickedDims(x, coordinates);
  const int64_t depth = coordinates.dim(-1);
  if (depth == 0) return BroadcastTo(x, result);
  if (x.size() == 0 || coordinates.size() == 0) return x.builder().Scalar(x.type(), 0, result);
  const int outer = coordinates.rank() - 1;
  return Gather(x, WidenIndices(coordinates),
                {.offset_dims = Sequence(outer, std::ssize(result)),
                 .collapsed_slice_dims = Sequence(0, depth),
                 .start_index_map = Sequence(0, depth),
                 .index_vector_dim = outer},
                Joined(Dims(depth, 1), Ints(x.dims()).subspan(depth)));
}

Value Put(Value x, Value indices, Value updates, Combiner combiner) {
  return PutNd(x, InsertAxis(indices, indices.rank()), updates, combiner);
}

Value PutNd(Value x, Value coordinates, Value updates, Combiner combiner) {
  return PutNd(x, coordinates, updates, x.builder().ScalarFunction(combiner, x.type()));
}

Value PutNd(Value x, Value coordinates, Value updates, ComputationId combine) {
  if (x.size() == 0 || updates.size() == 0) return x;
  updates = BroadcastTo(updates, PickedDims(x, coordinates));
  if (updates.size() == 0) return x;
  const Ints dims = x.dims();
  if (coordinates.dim(-1) == 0) {  // Each update covers all of x.
    x = InsertAxis(x, 0);
    coordinates = x.builder().Scalar(kI32, 0, Joined(OuterDims(coordinates), {1}));
  }
  const int outer = coordinates.rank() - 1;
  const Dims indexed = Sequence(0, coordinates.dim(-1));
  return Reshape(Scatter(x, WidenIndices(coordinates), updates, combine,
                         {.update_window_dims = Sequence(outer, updates.rank()),
                          .inserted_window_dims = indexed,
                          .scatter_dims_to_operand_dims = indexed,
                          .index_vector_dim = outer}),
                 dims);
}

// Probes the elements that std::lower_bound and std::upper_bound do, so that the answer is theirs
// even where NaN leaves a row unordered.
Value SearchSorted(Value sorted, Value values, Side side) {
  const int64_t length = sorted.dim(1);
  const Value zeros = values.builder().Scalar(IndexType(length), 0, values.dims());
  if (length == 0 || values.size() == 0) return zeros;
  const auto halve = [&](Value /*step*/, ValueSpan range) -> Values {
    const Value first = range[0];
    const Value count = range[1];
    const Value half = count / 2;
    const Value probe = Take(sorted, first + half, 1, 1);
    const Value later =
        Gt(count, 0) & (side == Side::kBefore ? Lt(probe, values) : Not(Lt(values, probe)));
    return {Select(later, first + half + 1, first), Select(later, count - half - 1, half)};
  };
  return For(std::bit_width(static_cast<uint64_t>(length)), {zeros, FullLike(zeros, length)},
             halve)[0];
}

}  // namespace trestle::ops

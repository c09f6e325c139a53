// The instructions that move data. One that is made and then found needless is dead code, which
// costs less than checking the operands twice.
#include <algorithm>
#include <vector>

#include "hlo/dynamic.h"
#include "hlo/state.h"
#include "trestle/base/error.h"

namespace trestle::hlo {
namespace {

using enum Opcode;
using State = Builder::State;

// A splat stays one however its elements are moved, and an empty array needs no operands.
Value Folded(Value moved, Value source) {
  if (moved.is_dynamic()) return moved;
  if (moved.size() == 0) return FullLike(moved, 0);
  const Tensor* literal = SharedLiteral(source);
  if (literal == nullptr || std::ssize(literal->bytes()) != ByteWidth(source.type())) return moved;
  return moved.builder().Constant(literal->Splat(moved.dims()));
}

bool IsIdentity(Ints permutation) {
  for (int64_t i = 0; i < std::ssize(permutation); ++i) {
    if (permutation[i] != i) return false;
  }
  return true;
}

// One value for each axis of x: `value` at `axis`, and `others` elsewhere.
Dims AtAxis(Value x, int64_t axis, int64_t value, int64_t others) {
  Dims values(x.rank(), others);
  values[NormalizeAxis(axis, x.rank())] = value;
  return values;
}

Values StartsAt(Value x, int64_t axis, Value start) {
  Values starts(x.rank(), ScalarLike(start, 0));
  starts[NormalizeAxis(axis, x.rank())] = start;
  return starts;
}

// XLA wants all starts of one type.
Values WithStarts(Values operands, ValueSpan starts) {
  const bool mixed =
      std::ranges::any_of(starts, [&](Value start) { return start.type() != starts[0].type(); });
  for (const Value start : starts) {
    operands.push_back(mixed && IsInteger(start.type()) ? Convert(start, DType::kI64) : start);
  }
  return operands;
}

}  // namespace

Value Reshape(Value x, Ints dims) {
  if (x.dims() == dims && IsArray(x.full_type())) return x;
  if (x.is_dynamic()) return ReshapeDynamic(x, dims);
  const Type& type = x.builder().ArrayType(x.type(), dims);
  if (type.size == x.size()) {
    if (InstructionOf(x).opcode == kReshape) return Reshape(OperandOf(x), dims);
    if (const Tensor* literal = SharedLiteral(x))
      return x.builder().Constant(literal->Reshaped(dims));
  }
  return StateOf(x).Emit(kReshape, {x}, {.type = &type});
}

Value Transpose(Value x, Ints permutation) {
  if (std::ssize(permutation) == x.rank() && IsIdentity(permutation)) return x;
  const Value moved = StateOf(x).Emit(kTranspose, {x}, StateOf(x).Along(permutation));
  const Instruction& source = InstructionOf(x);
  if (source.opcode != kTranspose) return Folded(moved, x);
  return Transpose(OperandOf(x), Pick(source.attributes->dimensions, permutation));
}

Value Reverse(Value x, Ints axes) {
  const Value moved = StateOf(x).Emit(kReverse, {x}, StateOf(x).Along(axes));
  return Product(Pick(x.dims(), axes)) <= 1 ? x : Folded(moved, x);
}

Value BroadcastInDim(Value x, Ints dims, Ints axes) {
  if (x.dims() == dims && axes.size() == dims.size() && IsIdentity(axes)) return x;
  // XLA's broadcast only adds axes, so those that grow are removed first.
  Dims kept;
  bool fits = std::ssize(axes) == x.rank();
  for (int a = 0; fits && a < x.rank(); ++a) {
    fits = axes[a] >= 0 && axes[a] < std::ssize(dims) &&
           (x.dims()[a] == dims[axes[a]] || x.dims()[a] == 1);
    if (fits && x.dims()[a] == dims[axes[a]]) kept.push_back(a);
  }
  Require(fits, "cannot broadcast {} to {} along {}", x.full_type(), dims, axes);
  if (!std::ranges::is_sorted(axes)) {
    Dims order = Sequence(0, x.rank());
    std::ranges::sort(order, {}, [&](int64_t a) { return axes[a]; });
    return BroadcastInDim(Transpose(x, order), dims, Pick(axes, order));
  }
  if (x.is_dynamic()) return BroadcastDynamic(x, dims, axes);
  const Type& type = x.builder().ArrayType(x.type(), dims);
  if (type.size == x.size() && type.size != 0) return Reshape(x, dims);
  Value source = Reshape(x, Pick(x.dims(), kept));
  Dims targets = Pick(axes, kept);
  if (const Instruction& inner = InstructionOf(source); inner.opcode == kBroadcast) {
    targets = Pick(targets, inner.attributes->dimensions);
    source = OperandOf(source);
  }
  if (const Tensor* literal = SharedLiteral(source); literal != nullptr && source.size() == 1) {
    return x.builder().Constant(literal->Splat(dims));
  }
  return Folded(StateOf(x).Emit(kBroadcast, {source}, StateOf(x).Along(targets, &type)), source);
}

Value BroadcastTo(Value x, Ints dims) {
  if (x.dims() == dims) return x;
  return BroadcastInDim(x, dims, Sequence(std::ssize(dims) - x.rank(), std::ssize(dims)));
}

Value Concat(ValueSpan parts, int64_t axis) {
  Require(!parts.empty(), "there is nothing to concatenate");
  State& state = StateOf(parts[0]);
  const Details details = state.Along({NormalizeAxis(axis, parts[0].rank())});
  const Value joined = state.Emit(kConcat, parts, details);
  Values filled;
  std::ranges::copy_if(parts, std::back_inserter(filled),
                       [&](Value part) { return part.dim(axis) != 0; });
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  if (std::ranges::count(filled, filled[0]) == std::ssize(filled)) return Folded(joined, filled[0]);
  return filled.size() == parts.size() ? joined : state.Emit(kConcat, filled, details);
}

Value Slice(Value x, Ints starts, Ints limits, Ints strides) {
  const Dims ones(strides.empty() ? starts.size() : 0, 1);
  if (strides.empty()) strides = ones;
  State& state = StateOf(x);
  const SliceAttributes slice{
      {}, state.KeepInts(starts), state.KeepInts(limits), state.KeepInts(strides)};
  const Value moved = state.Emit(kSlice, {x}, {.attributes = state.Keep(slice)});
  return moved.dims() == x.dims() ? x : Folded(moved, x);
}

Value SliceAxis(Value x, int64_t axis, int64_t start, int64_t limit, int64_t stride) {
  Dims limits = x.dims();
  limits[NormalizeAxis(axis, x.rank())] = limit;
  return Slice(x, AtAxis(x, axis, start, 0), limits, AtAxis(x, axis, stride, 1));
}

Value DynamicSlice(Value x, ValueSpan starts, Ints sizes) {
  const Value moved = StateOf(x).Emit(kDynamicSlice, WithStarts({x}, starts),
                                      {.type = &x.builder().ArrayType(x.type(), sizes)});
  return moved.dims() == x.dims() ? x : Folded(moved, x);
}

Value DynamicUpdateSlice(Value x, Value update, ValueSpan starts) {
  const Value updated = StateOf(x).Emit(kDynamicUpdateSlice, WithStarts({x, update}, starts));
  if (update.size() == 0) return x;
  return &update.full_type() == &x.full_type() && !x.is_dynamic() ? update : updated;
}

Value DynamicSliceAxis(Value x, int64_t axis, Value start, int64_t size) {
  Dims sizes = x.dims();
  sizes[NormalizeAxis(axis, x.rank())] = size;
  return DynamicSlice(x, StartsAt(x, axis, start), sizes);
}

Value DynamicUpdateAxis(Value x, Value update, int64_t axis, Value start) {
  return DynamicUpdateSlice(x, update, StartsAt(x, axis, start));
}

Value Pad(Value x, Term fill, Ints low, Ints high, Ints interior) {
  State& state = StateOf(x);
  const Value filler = fill.value ? fill.value : ScalarLike(x, fill);
  const PadAttributes pad{{},
                          state.KeepInts(low),
                          state.KeepInts(high),
                          state.KeepInts(interior.empty() ? Ints(Dims(low.size(), 0)) : interior)};
  const Value padded = state.Emit(kPad, {x, filler}, {.attributes = state.Keep(pad)});
  const auto zeros = [](Ints values) {
    return std::ranges::count(values, 0) == std::ssize(values);
  };
  if (zeros(low) && zeros(high) && zeros(interior)) return x;
  return x.size() == 0 && !x.is_dynamic() ? BroadcastTo(filler, padded.dims()) : padded;
}

Value PadAxis(Value x, Term fill, int64_t axis, int64_t low, int64_t high, int64_t interior) {
  return Pad(x, fill, AtAxis(x, axis, low, 0), AtAxis(x, axis, high, 0),
             AtAxis(x, axis, interior, 0));
}

Value InsertAxis(Value x, int64_t axis) {
  Dims dims = x.dims();
  const int place = NormalizeAxis(axis, x.rank() + 1);
  dims.insert(dims.begin() + place, 1);
  return x.is_dynamic() ? BroadcastDynamic(x, dims, OtherAxes({place}, x.rank() + 1))
                        : Reshape(x, dims);
}

Value RemoveAxis(Value x, int64_t axis) {
  Dims dims = x.dims();
  const int place = NormalizeAxis(axis, x.rank());
  dims.erase(dims.begin() + place);
  if (!x.is_dynamic()) return Reshape(x, dims);
  Sizes sizes = SizesOf(x);
  sizes.erase(sizes.begin() + place);
  return WithSizes(Reshape(Whole(x), dims), sizes);
}

Value SwapLastTwoAxes(Value x) {
  Dims order = Sequence(0, x.rank());
  const int rows = NormalizeAxis(-2, x.rank());
  std::swap(order[rows], order[rows + 1]);
  return Transpose(x, order);
}

Value Gather(Value x, Value indices, const GatherDims& dims, Ints slice_sizes, bool sorted) {
  State& state = StateOf(x);
  const IndexingAttributes gather{{},
                                  state.KeepInts(dims.offset_dims),
                                  state.KeepInts(dims.collapsed_slice_dims),
                                  state.KeepInts(dims.start_index_map),
                                  dims.index_vector_dim,
                                  state.KeepInts(slice_sizes),
                                  sorted};
  return Folded(state.Emit(kGather, {x, indices}, {.attributes = state.Keep(gather)}), x);
}

Value Scatter(Value x, Value indices, Value updates, ComputationId combine, const ScatterDims& dims,
              bool sorted, bool unique) {
  State& state = StateOf(x);
  const IndexingAttributes scatter{state.Common({}, {combine}),
                                   state.KeepInts(dims.update_window_dims),
                                   state.KeepInts(dims.inserted_window_dims),
                                   state.KeepInts(dims.scatter_dims_to_operand_dims),
                                   dims.index_vector_dim,
                                   {},
                                   sorted,
                                   unique};
  const Value updated =
      state.Emit(kScatter, {x, indices, updates}, {.attributes = state.Keep(scatter)});
  return x.size() == 0 || updates.size() == 0 ? x : updated;
}

Value Tuple(Builder& builder, ValueSpan parts) { return builder.state().Emit(kTuple, parts); }

Value GetTupleElement(Value tuple, int64_t index) {
  Require(index >= 0 && index < std::ssize(tuple.full_type().parts), "{} has no element {}",
          tuple.full_type(), index);
  if (InstructionOf(tuple).opcode == kTuple) return OperandOf(tuple, index);
  return StateOf(tuple).Emit(kGetTupleElement, {tuple}, {.number = static_cast<int32_t>(index)});
}

Value OptimizationBarrier(Value x) { return StateOf(x).Emit(kOptimizationBarrier, {x}); }

}  // namespace trestle::hlo

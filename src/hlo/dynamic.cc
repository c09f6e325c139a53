#include "hlo/dynamic.h"

#include <algorithm>
#include <vector>

#include "hlo/state.h"
#include "trestle/base/error.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::hlo {
namespace {

using enum Opcode;

Value Resized(Value x, Value size, int64_t axis, uint64_t dynamic_axes) {
  const Type& type = x.builder().ArrayType(x.type(), x.dims(), dynamic_axes);
  return StateOf(x).Emit(kSetDimensionSize, {x, size}, StateOf(x).Along({axis}, &type));
}

Value Bound(Value x, int64_t axis) {
  Require(x.dim(axis) <= INT32_MAX, Cause::kLimit, "the size {} does not fit an int32",
          x.dim(axis));
  return x.builder().Scalar(DType::kI32, x.dim(axis));
}

// A size carries its bound as a minimum, which is where UpperBound finds it.
Value AtMost(Value size, Value bound) {
  const bool is_capped =
      size == bound || (InstructionOf(size).opcode == kMin && OperandOf(size, 1) == bound);
  return is_capped ? size : Min(size, bound);
}

Sizes PickSizes(const Sizes& sizes, Ints axes) {
  Sizes picked;
  for (const int64_t axis : axes) picked.push_back(sizes.at(axis));
  return picked;
}

// Fills the gaps that `sizes` has at `axes` from `others`, in turn.
void Learn(Sizes& sizes, Ints axes, const Sizes& others) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!sizes.at(axes[i])) sizes[axes[i]] = others.at(i);
  }
}

Value MaskedAlong(Value whole, const Sizes& sizes, Ints axes, Term fill) {
  Value inside;
  for (const int64_t axis : axes) {
    if (!sizes[axis]) continue;
    const Value before_end = Lt(whole.builder().Iota(DType::kI32, whole.dims(), axis), sizes[axis]);
    inside = inside ? inside & before_end : before_end;
  }
  return inside ? Select(inside, whole, fill) : whole;
}

// Makes one instruction with dynamic operands.
class Rewrite {
 public:
  Rewrite(Opcode opcode, ValueSpan operands, const Details& details)
      : opcode_(opcode), operands_(operands), details_(details), sizes_(SizesOf(operands[0])) {
    for (const Value operand : operands) wholes_.push_back(Whole(operand));
    result_ = Remake();  // Checks the operands and attributes that all below relies on.
  }

  Value Make() {
    Apply();
    if (IsArray(result_.full_type())) return WithSizes(result_, sizes_);
    Values parts(result_.full_type().parts.size());
    for (int64_t i = 0; i < std::ssize(parts); ++i)
      parts[i] = WithSizes(GetTupleElement(result_, i), sizes_);
    return Tuple(result_.builder(), parts);
  }

 private:
  // Turns `sizes_` from the first operand's into the result's, and corrects `result_`.
  void Apply() {
    if (InfoOf(opcode_).nature == Nature::kElementwise) return LearnFromFirst(operands_.size());
    switch (opcode_) {
      case kBitcast:
        Allow(result_.rank() >= rank() || !sizes_.back());
        return sizes_.resize(result_.rank());
      case kTranspose:
        sizes_ = PickSizes(sizes_, axes());
        return;
      case kReverse:
        return Reversed();
      case kConcat:
        return Concatenated();
      case kSlice:
        return Sliced(as<SliceAttributes>());
      case kDynamicSlice:
        sizes_ = SizesOfWholeAxes(result_.dims());
        return;
      case kDynamicUpdateSlice:
        return AllowOnlyShared(SizesOf(operands_[1]), Sequence(0, rank()));
      case kPad:
        return Padded(as<PadAttributes>());
      case kGather:
        return Gathered(as<IndexingAttributes>());
      case kScatter:
        return Scattered(as<IndexingAttributes>());
      case kReduce:
        return Reduced();
      case kReduceWindow:
        return Windowed(as<WindowAttributes>().window);
      case kSort:
        LearnFromFirst(operands_.size());
        return Allow(!sizes_[axes()[0]]);
      case kDot:
        return Contracted(as<DotAttributes>());
      default:
        return Allow(false);
    }
  }

  template <typename T>
  const T& as() const {
    return static_cast<const T&>(*details_.attributes);
  }
  Ints axes() const { return details_.attributes->dimensions; }
  int rank() const { return operands_[0].rank(); }
  Value Remake() const { return StateOf(wholes_[0]).Emit(opcode_, wholes_, details_); }

  void Allow(bool is_supported) const {
    Require(is_supported, Cause::kDynamicShape,
            "the HLO {} cannot take {}, whose size is known only at run time", InfoOf(opcode_).name,
            std::ranges::find_if(operands_, [](Value x) { return x.is_dynamic(); })->full_type());
  }
  // What is written past the end of a dynamic axis is never seen.
  void AllowOnlyShared(const Sizes& written, Ints axes) const {
    for (size_t i = 0; i < axes.size(); ++i) Allow(!written[i] || sizes_[axes[i]]);
  }
  void LearnFromFirst(size_t count) {
    for (const Value operand : operands_.first(count))
      Learn(sizes_, Sequence(0, rank()), SizesOf(operand));
  }
  Sizes SizesOfWholeAxes(Ints taken) const {
    Sizes sizes = sizes_;
    for (int a = 0; a < rank(); ++a) {
      if (taken[a] != operands_[0].dim(a)) sizes[a] = Value();
    }
    return sizes;
  }

  void Reversed() {
    for (const int64_t axis : axes()) {
      if (!sizes_[axis]) continue;
      const int64_t bound = result_.dim(axis);
      result_ =
          DynamicSliceAxis(PadAxis(result_, 0, axis, 0, bound), axis, bound - sizes_[axis], bound);
    }
  }

  void Concatenated() {
    LearnFromFirst(operands_.size());
    const int64_t axis = axes()[0];
    if (!sizes_[axis]) return;
    Value end = DimensionSize(operands_[0], axis);
    for (size_t i = 1; i < operands_.size(); ++i) {
      result_ = DynamicUpdateAxis(result_, wholes_[i], axis, end);
      end = end + DimensionSize(operands_[i], axis);
    }
    sizes_[axis] = end;
  }

  void Sliced(const SliceAttributes& slice) {
    for (int a = 0; a < rank(); ++a) {
      const int64_t bound = operands_[0].dim(a);
      if (!sizes_[a] || result_.dim(a) == bound) continue;
      const int64_t stride = std::min(slice.strides[a], bound);
      sizes_[a] = (Max(sizes_[a], slice.starts[a]) + (stride - 1 - slice.starts[a])) / stride;
    }
  }

  void Padded(const PadAttributes& pad) {
    wholes_[0] = Masked(operands_[0], operands_[1]);
    result_ = Remake();
    for (int a = 0; a < rank(); ++a) {
      Value& size = sizes_[a];
      if (size && pad.interior[a] != 0) size = size + (Max(size - 1, 0) * pad.interior[a]);
      if (size && pad.low[a] + pad.high[a] != 0) size = Max(size + (pad.low[a] + pad.high[a]), 0);
    }
  }

  Dims BatchAxes(const IndexingAttributes& indexing) const {
    return OtherAxes({indexing.index_axis}, operands_[1].rank());
  }

  void Gathered(const IndexingAttributes& gather) {
    const Sizes windows =
        PickSizes(SizesOfWholeAxes(gather.slice_sizes), OtherAxes(gather.collapsed_axes, rank()));
    sizes_ = Sizes(result_.rank());
    Learn(sizes_, gather.window_axes, windows);
    Learn(sizes_, OtherAxes(gather.window_axes, result_.rank()),
          PickSizes(SizesOf(operands_[1]), BatchAxes(gather)));
  }

  void Scattered(IndexingAttributes scatter) {
    const Sizes updates = SizesOf(operands_[2]);
    AllowOnlyShared(PickSizes(updates, scatter.window_axes),
                    OtherAxes(scatter.collapsed_axes, rank()));
    Sizes indices = SizesOf(operands_[1]);
    Learn(indices, BatchAxes(scatter),
          PickSizes(updates, OtherAxes(scatter.window_axes, operands_[2].rank())));
    wholes_[1] = MaskedAlong(Convert(wholes_[1], DType::kI64), indices, BatchAxes(scatter), -1);
    scatter.sorted = scatter.unique = false;
    details_.attributes = StateOf(result_).Keep(scatter);
    result_ = Remake();
  }

  void Reduced() {
    const size_t inputs = operands_.size() / 2;
    LearnFromFirst(inputs);
    for (size_t i = 0; i < inputs; ++i)
      wholes_[i] = MaskedAlong(wholes_[i], sizes_, axes(), operands_[inputs + i]);
    result_ = Remake();
    sizes_ = PickSizes(sizes_, OtherAxes(axes(), rank()));
  }

  void Windowed(absl::Span<const WindowAxis> window) {
    wholes_[0] = Masked(operands_[0], operands_[1]);
    result_ = Remake();
    for (int a = 0; a < rank(); ++a) {
      if (!sizes_[a]) continue;
      const WindowAxis& axis = window[a];
      Allow(axis.base_dilation == 1);
      const int64_t gained =
          axis.pad_low + axis.pad_high - ((axis.size - 1) * axis.window_dilation) - 1 + axis.stride;
      if (gained != 0 || axis.stride != 1) sizes_[a] = Max(sizes_[a] + gained, 0) / axis.stride;
    }
  }

  void Contracted(const DotAttributes& dot) {
    const Dims lhs_paired = Joined(dot.lhs_batch, dot.lhs_contracting);
    const Dims rhs_paired = Joined(dot.rhs_batch, dot.rhs_contracting);
    Sizes rhs = SizesOf(operands_[1]);
    Learn(sizes_, lhs_paired, PickSizes(rhs, rhs_paired));
    Learn(rhs, rhs_paired, PickSizes(sizes_, lhs_paired));
    wholes_ = {MaskedAlong(wholes_[0], sizes_, dot.lhs_contracting, 0),
               MaskedAlong(wholes_[1], rhs, dot.rhs_contracting, 0)};
    result_ = Remake();
    sizes_ = PickSizes(sizes_, Joined(dot.lhs_batch, OtherAxes(lhs_paired, rank())));
    for (const int64_t axis : OtherAxes(rhs_paired, operands_[1].rank()))
      sizes_.push_back(rhs[axis]);
  }

  Opcode opcode_;
  ValueSpan operands_;
  Details details_;
  Sizes sizes_;
  Values wholes_;
  Value result_;
};

// How many elements lie before the only dynamic axis; kUnknown if there is not exactly one.
int64_t RowsBeforeDynamicAxis(Ints bounds, const Sizes& sizes) {
  const auto is_dynamic = [](Value size) { return static_cast<bool>(size); };
  if (std::ranges::count_if(sizes, is_dynamic) != 1) return kUnknown;
  return Product(bounds.first(std::ranges::find_if(sizes, is_dynamic) - sizes.begin()));
}

// Repeats the computation of a value with every size at its bound.
class BoundFinder {
 public:
  Value Find(Value value, int depth) {
    if (Evaluate(value) != nullptr) return value;
    if (depth == kMaxDepth || value.is_dynamic() || !IsInteger(value.type())) return {};
    if (const auto found = bounds_.find(value.id()); found != bounds_.end()) return found->second;
    const Value bound = Rebuild(value, depth);
    return bounds_[value.id()] = bound;
  }

 private:
  static constexpr int kMaxDepth = 100;

  // Whether the result cannot fall when this operand grows. Sizes are never negative.
  static bool GrowsWith(Value value, size_t operand) {
    const Instruction& it = InstructionOf(value);
    const auto is_not_negative = [&](size_t other) {
      const auto elements = EvaluateElements(OperandOf(value, other));
      return std::ranges::all_of(
          elements, [](std::optional<int64_t> element) { return element.value_or(0) >= 0; });
    };
    switch (it.opcode) {
      case kAdd:
      case kMax:
      case kConcat:
      case kPad:
        return true;
      case kMultiply:
        return is_not_negative(1 - operand);
      case kDivide:
        return operand == 0 && is_not_negative(1);
      case kReduce: {
        const ModuleData& module = StateOf(value).module;
        const Opcode combiner =
            module.instructions[module.computation(it.attributes->called[0]).root].opcode;
        return (combiner == kAdd || combiner == kMultiply || combiner == kMax) &&
               is_not_negative(0);
      }
      case kSubtract:
      case kConvert:
        return operand == 0;
      default:
        return operand == 0 && it.info().nature == Nature::kMovement;
    }
  }

  Value Rebuild(Value value, int depth) {
    const Instruction& it = InstructionOf(value);
    if (it.opcode == kGetDimensionSize)
      return Bound(OperandOf(value), it.attributes->dimensions[0]);
    if (it.opcode == kMin) {
      const Value limit = Find(OperandOf(value, 1), depth + 1);
      return limit ? limit : Find(OperandOf(value, 0), depth + 1);
    }
    if (it.info().nature >= Nature::kOpaque) return {};
    Values operands;
    for (size_t i = 0; i < it.operand_count; ++i) {
      const Value operand = OperandOf(value, i);
      if (Evaluate(operand) == nullptr && !GrowsWith(value, i)) return {};
      if (!operands.emplace_back(Find(operand, depth + 1))) return {};
    }
    return StateOf(value).Append(it.opcode, operands, {it.type, it.attributes, it.number});
  }

  absl::flat_hash_map<InstructionId, Value> bounds_;
};

}  // namespace

Value SetDimensionSize(Value x, Value size, int64_t axis) {
  axis = NormalizeAxis(axis, x.rank());
  if (x.dim(axis) == 0) return x;
  return Resized(x, AtMost(size, Bound(x, axis)), axis, x.full_type().dynamic_axes | AxisBit(axis));
}

Value RemoveDynamicSize(Value x, int64_t axis) {
  Sizes sizes = SizesOf(x);
  sizes[NormalizeAxis(axis, x.rank())] = Value();
  return WithSizes(Whole(x), sizes);
}

Value DimensionSize(Value x, int64_t axis) {
  const int position = NormalizeAxis(axis, x.rank());
  if (!x.is_dynamic(position)) return Bound(x, position);
  for (; InstructionOf(x).opcode == kSetDimensionSize; x = OperandOf(x)) {
    if (InstructionOf(x).attributes->dimensions[0] == position) return OperandOf(x, 1);
  }
  return StateOf(x).Emit(kGetDimensionSize, {x}, StateOf(x).Along({position}));
}

Sizes SizesOf(Value x) {
  Sizes sizes(std::max(x.rank(), 0));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.is_dynamic(axis)) sizes[axis] = DimensionSize(x, axis);
  }
  return sizes;
}

Value WithSizes(Value x, const Sizes& sizes) {
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis]) x = SetDimensionSize(x, sizes[axis], axis);
  }
  return x;
}

Value Whole(Value x) {
  while (x.is_dynamic() && InstructionOf(x).opcode == kSetDimensionSize) x = OperandOf(x);
  for (int axis = 0; x.is_dynamic(); ++axis) {
    if (x.is_dynamic(axis))
      x = Resized(x, Bound(x, axis), axis, x.full_type().dynamic_axes & ~AxisBit(axis));
  }
  return x;
}

Value Masked(Value x, Term fill) {
  return MaskedAlong(Whole(x), SizesOf(x), Sequence(0, x.rank()), fill);
}

Value Reshape(Value x, Ints bounds, const Sizes& sizes) {
  Builder& builder = x.builder();
  if (x.size() == 0 || Product(bounds) == 0)
    return WithSizes(builder.Scalar(x.type(), 0, bounds), sizes);
  const int64_t rows = RowsBeforeDynamicAxis(bounds, sizes);
  if (x.size() == Product(bounds) && rows != kUnknown &&
      rows == RowsBeforeDynamicAxis(x.dims(), SizesOf(x))) {
    return WithSizes(Reshape(Whole(x), bounds), sizes);
  }
  // Each element's row-major position among those that exist, then where that one lies in x.
  Require(x.size() <= INT32_MAX, Cause::kLimit, "{} is too large to reshape at run time",
          x.full_type());
  Value position = builder.Scalar(DType::kI32, 0, bounds);
  for (int64_t a = 0; a < std::ssize(bounds); ++a) {
    position = (position * (sizes[a] ? Term(sizes[a]) : Term(bounds[a]))) +
               builder.Iota(DType::kI32, bounds, a);
  }
  Value offset = FullLike(position, 0);
  int64_t stride = 1;
  for (int a = x.rank() - 1; a >= 0; stride *= x.dim(a--)) {
    const Value size = Max(DimensionSize(x, a), 1);
    offset = offset + (position % size * stride);
    position = position / size;
  }
  const GatherDims elements = {
      .collapsed_slice_dims = {0}, .start_index_map = {0}, .index_vector_dim = offset.rank()};
  return WithSizes(Gather(Reshape(Whole(x), {x.size()}), offset, elements, {1}), sizes);
}

Value UpperBound(Value sizes) {
  const Value bound = BoundFinder().Find(sizes, 0);
  return bound && Evaluate(bound) != nullptr ? bound : Value();
}

Value EmitDynamic(Opcode opcode, ValueSpan operands, const Details& details) {
  return Rewrite(opcode, operands, details).Make();
}

// A dynamic axis passes its size to the axis of the result that starts at the same element.
Value ReshapeDynamic(Value x, Ints bounds) {
  const Value whole = Reshape(Whole(x), bounds);
  if (whole.size() == 0) return whole;
  Sizes sizes(bounds.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!x.is_dynamic(axis)) continue;
    const int64_t rows = Product(Ints(x.dims()).first(axis));
    const int64_t bound = x.dim(axis);
    Dims targets;
    for (size_t a = 0; a < bounds.size(); ++a) {
      if (Product(bounds.first(a)) == rows && (bounds[a] == 1) == (bound == 1))
        targets.push_back(static_cast<int64_t>(a));
    }
    Require(targets.size() == 1 && bounds[targets[0]] % bound == 0 && !sizes[targets[0]],
            Cause::kDynamicShape,
            "cannot reshape {} to {}: the size of axis {} is known only at run time", x.full_type(),
            bounds, axis);
    const int64_t factor = bounds[targets[0]] / bound;
    sizes[targets[0]] = factor == 1 ? DimensionSize(x, axis) : DimensionSize(x, axis) * factor;
  }
  return WithSizes(whole, sizes);
}

Value BroadcastDynamic(Value x, Ints bounds, Ints axes) {
  Sizes sizes(bounds.size());
  for (int a = 0; a < x.rank(); ++a) {
    if (x.is_dynamic(a) && x.dim(a) == bounds[axes[a]]) sizes[axes[a]] = DimensionSize(x, a);
  }
  return WithSizes(BroadcastInDim(Whole(x), bounds, axes), sizes);
}

}  // namespace trestle::hlo

// Ops that read or write a window of a tensor. The window may move at run time, if its size does
// not.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "ops/array/bounded.h"
#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// Element `entry` of a vector of indices, as a scalar.
Value Entry(Value vector, int entry) {
  return WidenIndices(Reshape(SliceAxis(vector, 0, entry, entry + 1), {}));
}

Shapes SliceShape(Op& op) {
  const Shape& x = op.shape(0);
  const int64_t length = Merge(op.shape(1, 1), op.shape(2, 1)).dim(0);
  Require(Compatible(length, x.rank()), "begin and size have {} elements, but the input is {}",
          length, x);
  const int64_t rank = Merge(length, x.rank());
  if (rank == kUnknown) return Shape();
  const Dims starts = KnownSizes(op, 1, rank);
  Dims dims;
  for (const std::optional<int64_t>& size : KnownElements(op, 2, rank)) {
    const int64_t axis = std::ssize(dims);
    const int64_t room = ReduceSize(x.dim(axis), std::max<int64_t>(starts[axis], 0));
    Require(!size || (*size >= -1 && (room == kUnknown || *size <= room)),
            "{} elements do not fit on axis {} of shape {}, which has room for {}",
            size.value_or(0), axis, x, room);
    dims.push_back(size == -1 && starts[axis] != kUnknown ? room : size.value_or(kUnknown));
  }
  return dims;
}

// For sizes that are known only at run time: of x, or of the slice.
Value BoundedSlice(Lowering& op) {
  Value x = op.input(0);
  const Op::Elements sizes = KnownElements(op, 2, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value begin = Entry(op.input(1), axis);
    const Value size = Entry(op.input(2), axis);
    if (sizes[axis].value_or(-1) >= 0) {
      x = DynamicSliceAxis(RemoveDynamicSize(x, axis), axis, begin, sizes[axis].value_or(0));
    } else {
      x = SliceAtRunTime(x, axis, begin, Select(Lt(size, 0), x.dim(axis), begin + size), 1);
    }
  }
  return x;
}

Results LowerSlice(Lowering& op) {
  const Value x = op.input(0);
  if (x.is_dynamic() || !SliceShape(op)[0].shape.is_static()) return BoundedSlice(op);
  if (op.known(1) != nullptr) {
    const Dims starts = op.ints(1);
    Dims limits = op.output_dims();
    for (int axis = 0; axis < x.rank(); ++axis) limits[axis] += starts[axis];
    return Slice(x, starts, limits);
  }
  Values starts(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) starts[axis] = Entry(op.input(1), axis);
  return DynamicSlice(x, starts, op.output_dims());
}

// The elements first, first + stride... that a strided slice takes from one axis.
struct Run {
  int64_t count = kUnknown;
  int64_t first = 0;
  int64_t stride = 1;
  int moves_with = -1;  // The entry of `begin` that gives `first`, if that is not known.
  bool may_be_cut = false;

  int64_t extent() const { return count == 0 ? 0 : ((count - 1) * std::abs(stride)) + 1; }
  // From the first element to the one with the lowest position.
  int64_t to_lowest() const { return stride < 0 ? 1 - extent() : 0; }
};

// How many steps of `stride` fall short of `distance`.
int64_t StepsWithin(int64_t distance, int64_t stride) {
  if (distance == 0 || (distance > 0) != (stride > 0)) return 0;
  return 1 + ((distance > 0 ? distance - 1 : distance + 1) / stride);
}

// Python's slicing of an array, as the strided ops spell it: inputs 1 to 3 are begin, end and
// strides, and the attributes have a bit for each entry of those.
class StridedWindow {
 public:
  // A window that moves may hang over the edge, and is then cut short. A lowering has to take it
  // to lie inside; a shape rule may not.
  enum class Moving : uint8_t { kMayBeCut, kLiesInside };

  StridedWindow(Op& op, const Shape& x, Moving moving) : op_(op), x_(x), moving_(moving) {
    const int64_t entries = Merge(Merge(op.shape(1, 1), op.shape(2, 1)), op.shape(3, 1)).dim(0);
    if (entries == kUnknown || !x.has_rank()) return;
    Require(entries < 64, Cause::kLimit, "the slice has {} entries, and 63 are the most", entries);
    const uint64_t all = (uint64_t{1} << entries) - 1;
    const uint64_t ellipsis = Mask("ellipsis_mask") & all;
    const uint64_t new_axes = Mask("new_axis_mask") & all & ~ellipsis;
    const uint64_t shrunk = Mask("shrink_axis_mask");
    Require(std::popcount(ellipsis) <= 1, "the slice has more than one ellipsis");
    const int named = std::popcount(all & ~ellipsis & ~new_axes);
    Require(named <= x.rank(), "the slice indexes {} axes, but the shape is {}", named, x);
    begins_ = KnownElements(op, 1, entries);
    ends_ = KnownElements(op, 2, entries);
    strides_ = KnownElements(op, 3, entries);

    Dims dims;
    const auto take_unnamed_axes = [&] {
      for (int i = named; i < x.rank(); ++i) {
        runs_.push_back({.count = NextSize()});
        dims.push_back(runs_.back().count);
      }
    };
    for (int entry = 0; entry < entries; ++entry) {
      if (Has(ellipsis, entry)) {
        take_unnamed_axes();
      } else if (Has(new_axes, entry)) {
        dims.push_back(1);
      } else if (Has(shrunk, entry)) {
        runs_.push_back(OneElement(entry));
      } else {
        runs_.push_back(Range(entry));
        dims.push_back(runs_.back().count);
      }
    }
    if (ellipsis == 0) take_unnamed_axes();
    shape_ = dims;
  }

  const Shape& whole() const { return x_; }
  const Shape& shape() const { return shape_; }
  const auto& runs() const { return runs_; }

 private:
  static bool Has(uint64_t mask, int entry) { return ((mask >> entry) & 1) != 0; }
  uint64_t Mask(std::string_view name) const { return op_.attr(name).integer(); }
  int64_t NextSize() const { return x_.dim(std::ssize(runs_)); }

  Run OneElement(int entry) const {
    Require(strides_[entry].value_or(1) > 0, "a single index needs a positive stride");
    const std::optional<int64_t> index = begins_[entry];
    if (!index) return {.count = 1, .moves_with = entry};
    const int64_t size = NextSize();
    if (size == kUnknown) return {.count = 1};
    Require(*index >= -size && *index < size, "index {} is outside axis {} of shape {}", *index,
            runs_.size(), x_);
    return {.count = 1, .first = *index < 0 ? *index + size : *index};
  }

  Run Range(int entry) const {
    const int64_t size = NextSize();
    const std::optional<int64_t> given = strides_[entry];
    Require(given != 0, "entry {} of the slice has a stride of 0", entry);
    if (size == 0) return {.count = 0};
    if (size == kUnknown || !given) return {};
    const int64_t stride = *given;
    const int64_t low = stride > 0 ? 0 : -1;
    const int64_t high = low + size;
    const auto bound = [&](std::optional<int64_t> index, std::string_view mask, int64_t open) {
      if (Has(Mask(mask), entry)) return std::optional(open);
      if (index) index = std::clamp(*index < 0 ? *index + size : *index, low, high);
      return index;
    };
    const std::optional<int64_t> begin =
        bound(begins_[entry], "begin_mask", stride > 0 ? low : high);
    const std::optional<int64_t> end = bound(ends_[entry], "end_mask", stride > 0 ? high : low);
    Run run;
    if (begin && end) {
      run = {.count = StepsWithin(*end - *begin, stride), .first = *begin};
    } else if (!begin && !end && moving_ == Moving::kLiesInside) {
      const std::optional<int64_t> distance = Distance(entry);
      if (!distance || *distance > size || *distance < -size) return {};
      run = {.count = StepsWithin(*distance, stride), .moves_with = entry, .may_be_cut = true};
    }
    if (run.count > 1) run.stride = stride;
    return run.count == 0 ? Run{.count = 0} : run;
  }

  std::optional<int64_t> Distance(int entry) const {
    const std::optional<Op::Elements> distances = op_.known_differences(2, 1);
    return distances ? (*distances)[entry] : std::nullopt;
  }

  Op& op_;
  const Shape& x_;
  Moving moving_;
  Op::Elements begins_, ends_, strides_;
  absl::InlinedVector<Run, 6> runs_;
  Shape shape_;
};

Shape WindowShape(Op& op, const Shape& x) {
  return StridedWindow(op, x, StridedWindow::Moving::kMayBeCut).shape();
}

// Moves elements between an array and its strided window. The box is the smallest plain slice
// that holds the window.
class WindowAccess {
 public:
  WindowAccess(Lowering& op, const Shape& x)
      : WindowAccess(op, StridedWindow(op, x, StridedWindow::Moving::kLiesInside)) {}
  WindowAccess(Lowering& op, const StridedWindow& window) : op_(op), dims_(window.whole().dims()) {
    if (!window.shape().is_static()) {  // Say which input is to blame.
      op.constant(1);
      op.constant(2);
    }
    shape_ = window.shape().dims();
    runs_ = window.runs();
    for (const Run& run : runs_) {
      if (run.stride < 0) reversed_.push_back(std::ssize(counts_));
      counts_.push_back(run.count);
      corner_.push_back(run.first + run.to_lowest());
      extents_.push_back(run.extent());
      steps_.push_back(std::abs(run.stride));
      moves_ |= run.moves_with >= 0;
      if (run.may_be_cut) op.LeaveUnchecked();
    }
    empty_ = window.whole().size() == 0 || window.shape().size() == 0;
  }

  Value Read(Value x) const {
    if (empty_) return op_.builder().Scalar(x.type(), 0, shape_);
    const Value window = moves_ ? Slice(Box(x), Dims(x.rank(), 0), extents_, steps_)
                                : Slice(x, corner_, BoxLimits(), steps_);
    return Reshape(Reverse(window, reversed_), shape_);
  }

  Value Write(Value x, Value value) const {
    value = Oriented(value);
    if (empty_) return x;
    if (counts_ != extents_) {
      const Value inside = Spread(op_.builder().Scalar(kBool, 1, counts_));
      value = Select(inside, Spread(value), Box(x));
    }
    return DynamicUpdateSlice(x, value, Corner());
  }

  Value WriteIntoZeros(Value value) const {
    value = Oriented(value);
    if (empty_) return op_.builder().Scalar(value.type(), 0, dims_);
    if (moves_) {
      return DynamicUpdateSlice(op_.builder().Scalar(value.type(), 0, dims_), Spread(value),
                                Corner());
    }
    Dims after = BoxLimits();
    for (size_t axis = 0; axis < after.size(); ++axis) after[axis] = dims_[axis] - after[axis];
    return Pad(value, 0, corner_, after, Gaps());
  }

 private:
  Dims BoxLimits() const {
    Dims limits = corner_;
    for (size_t axis = 0; axis < limits.size(); ++axis) limits[axis] += extents_[axis];
    return limits;
  }

  Dims Gaps() const {
    Dims gaps = steps_;
    for (int64_t& gap : gaps) --gap;
    return gaps;
  }

  Values Corner() const {
    const DType type = op_.type(1) == kI64 ? kI64 : IndexType(Product(dims_));
    Values corner;
    for (const Run& run : runs_) {
      const size_t axis = corner.size();
      if (run.moves_with < 0) {
        corner.push_back(op_.builder().Scalar(type, corner_[axis]));
        continue;
      }
      const Value index = Convert(Entry(op_.input(1), run.moves_with), type);
      const Value first = Select(Lt(index, 0), index + dims_[axis], index);
      corner.push_back(run.stride < 0 ? first + run.to_lowest() : first);
    }
    return corner;
  }

  Value Box(Value x) const { return DynamicSlice(x, Corner(), extents_); }

  // `value` with the array's axes, in the order of the array's elements.
  Value Oriented(Value value) const {
    // As in NumPy, a value may have extra leading axes of size one.
    while (value.rank() > std::ssize(shape_) && value.dim(0) == 1) value = RemoveAxis(value, 0);
    Require(BroadcastShapes(value.shape(), shape_) == shape_,
            "a value of shape {} does not fit a slice of shape {}", value.shape(), shape_);
    return Reverse(Reshape(BroadcastTo(value, shape_), counts_), reversed_);
  }

  Value Spread(Value window) const {
    const Dims none(counts_.size(), 0);
    return Pad(window, 0, none, none, Gaps());
  }

  Lowering& op_;
  Dims dims_;   // Of the array.
  Dims shape_;  // Of the window, with new axes and without indexed ones.
  absl::InlinedVector<Run, 6> runs_;
  Dims counts_, corner_, extents_, steps_, reversed_;
  bool moves_ = false;
  bool empty_ = false;
};

// Applies the entries one by one, for sizes that are known only at run time.
Value BoundedStridedSlice(Lowering& op) {
  Value x = op.input(0);
  const Dims strides = op.ints(3);
  const auto has = [&](std::string_view mask, int entry) {
    return ((op.attr(mask).integer() >> entry) & 1) != 0;
  };
  int axis = 0;
  for (int entry = 0; entry < std::ssize(strides); ++entry) {
    const Value begin = Entry(op.input(1), entry);
    if (has("ellipsis_mask", entry)) {
      axis = x.rank();
      for (int later = entry + 1; later < std::ssize(strides); ++later)
        axis -= has("new_axis_mask", later) ? 0 : 1;
    } else if (has("new_axis_mask", entry)) {
      x = InsertAxis(x, axis++);
    } else if (has("shrink_axis_mask", entry)) {
      const Value index =
          Select(Lt(begin, 0), begin + Convert(DimensionSize(x, axis), begin.type()), begin);
      x = RemoveAxis(DynamicSliceAxis(x, axis, index, 1), axis);
    } else {
      x = SliceAtRunTime(x, axis++, has("begin_mask", entry) ? Value() : begin,
                         has("end_mask", entry) ? Value() : Entry(op.input(2), entry),
                         strides[entry]);
    }
  }
  return x;
}

Results LowerStridedSlice(Lowering& op) {
  const Value x = op.input(0);
  const StridedWindow window(op, x.shape(), StridedWindow::Moving::kLiesInside);
  if (x.is_dynamic() || !window.shape().is_static()) return BoundedStridedSlice(op);
  return WindowAccess(op, window).Read(x);
}

Shapes StridedSliceGradShape(Op& op) {
  Shape x = op.known_shape(0);
  const Shape window = WindowShape(op, x);
  Require(Compatible(window, op.shape(4)), "dy has shape {}, but the slice has shape {}",
          op.shape(4), window);
  return x;
}

constexpr OpSpec kOps[] = {
    {.name = "Slice",
     .tier = kPreferred,
     .constant_inputs = {2},
     .offset_inputs = {1, 2},
     .traits = kDynamicSizes,
     .shape = SliceShape,
     .lower = LowerSlice},
    {.name = "StridedSlice",
     .tier = kPreferred,
     .constant_inputs = {3},
     .offset_inputs = {1, 2},
     .traits = kDynamicSizes,
     .shape = [](Op& op) -> Shapes { return WindowShape(op, op.shape(0)); },
     .lower = LowerStridedSlice},
    {.name = "StridedSliceGrad",
     .tier = kPreferred,
     .constant_inputs = {0, 3},
     .offset_inputs = {1, 2},
     .shape = StridedSliceGradShape,
     .lower = [](Lowering& op) -> Results {
       return WindowAccess(op, op.output_dims()).WriteIntoZeros(op.input(4));
     }},
    {.name = "TensorStridedSliceUpdate",
     .tier = kFallback,
     .constant_inputs = {3},
     .offset_inputs = {1, 2},
     .shape = SameAsInput<0>,
     .lower = [](Lowering& op) -> Results {
       return WindowAccess(op, op.shape(0)).Write(op.input(0), op.input(4));
     }},
    {.name = "ResourceStridedSliceAssign",
     .tier = kFallback,
     .constant_inputs = {3},
     .offset_inputs = {1, 2},
     .traits = kReadsResource | kWritesResource,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results {
       const Value x = op.Read(0);
       op.Write(0, WindowAccess(op, x.shape()).Write(x, op.input(4)));
       return {};
     }},
};

}  // namespace

OpFamily SliceOps() { return kOps; }

}  // namespace trestle::ops

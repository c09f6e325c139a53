// Ops that make a tensor out of a few scalars.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "ops/array/bounded.h"
#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"
#include "ops/state/lists.h"

namespace trestle::ops {
namespace {

template <int kNumber>
Results FillLikeInput(Lowering& op) {
  const Value like = op.operand(0).value();
  return like ? FullLike(like, kNumber)
              : op.builder().Scalar(op.type(0), kNumber, op.output_dims());
}

// Old graphs pass a vector of one element for a scalar.
void RequireOneElement(Op& op, int input) {
  const Shape& shape = op.shape(input);
  if (shape.rank() > 1 || !Compatible(shape.size(), 1)) {
    Fail("{} must be a scalar, but has shape {}", op.InputName(input), shape);
  }
}

Shapes FillShape(Op& op) {
  RequireOneElement(op, 1);
  return op.known_shape(0);
}

int64_t IntegerRangeLength(int64_t start, int64_t limit, int64_t delta) {
  Require(delta != 0 && (start == limit || (start < limit) == (delta > 0)),
          "steps of {} do not lead from {} to {}", delta, start, limit);
  if (start == limit) return 0;
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  };
  const uint64_t steps = (distance(start, limit) - 1) / distance(delta, 0);
  Require(steps < std::numeric_limits<int64_t>::max(), "the range is too long");
  return static_cast<int64_t>(steps) + 1;
}

// Each step of the arithmetic rounds to the op's type, which decides whether a last element that
// is close to the limit belongs.
int64_t FloatRangeLength(DType type, double start, double limit, double delta) {
  Require(delta != 0 && (start == limit || (start < limit) == (delta > 0)),
          "steps of {} do not lead from {} to {}", delta, start, limit);
  const auto rounded = [type](double x) { return Tensor::OfFloats(type, {}, {x}).Float(); };
  const double length = std::ceil(std::abs(rounded(rounded(limit - start) / delta)));
  Require(length < 0x1p63, "the range is too long");
  return static_cast<int64_t>(length);
}

Shapes RangeShape(Op& op) {
  for (int input = 0; input < 3; ++input) RequireOneElement(op, input);
  const Tensor* start = op.known(0);
  const Tensor* limit = op.known(1);
  const Tensor* delta = op.known(2);
  if (delta == nullptr) return Dims{kUnknown};
  if (start != nullptr && limit != nullptr) {
    return Dims{IsFloat(op.type(0))
                    ? FloatRangeLength(op.type(0), start->Float(), limit->Float(), delta->Float())
                    : IntegerRangeLength(start->Int(), limit->Int(), delta->Int())};
  }
  if (IsInteger(op.type(0)) && op.shape(0) == op.shape(1)) {
    const std::optional<Op::Elements> span = op.known_differences(1, 0);
    if (span && span->size() == 1) {
      if (const std::optional<int64_t> distance = span->front()) {
        return Dims{IntegerRangeLength(0, *distance, delta->Int())};
      }
    }
  }
  return Dims{kUnknown};
}

// 0, 1, 2... in `type`, or in float32 where a 16-bit float could not count that far.
Value Counter(Lowering& op, DType type) {
  return op.builder().Iota(type == kF16 || type == kBF16 ? kF32 : type, op.output_dims(), 0);
}

// The counter of a rising range of integers whose length is only bounded.
Value BoundedCounter(Lowering& op) {
  const int64_t delta = op.constant(2).Int();
  Value counter;
  if (IsInteger(op.type(0)) && delta > 0) {
    const Value span = Reshape(op.input(1), {}) - Reshape(op.input(0), {});
    counter = CountUpTo((Max(span, 0) + (delta - 1)) / delta);
  }
  if (!counter) {  // Say which end is to blame.
    op.constant(0);
    op.constant(1);
  }
  return Convert(counter, op.type(0));
}

Results LowerRange(Lowering& op) {
  Value range = RangeShape(op)[0].shape.is_static() ? Counter(op, op.type(0)) : BoundedCounter(op);
  const auto scalar = [&](int input) {
    return Convert(Reshape(op.input(input), {}), range.type());
  };
  if (op.constant(2).Float() != 1) range = range * scalar(2);
  if (op.known(0) == nullptr || op.known(0)->Float() != 0) range = range + scalar(0);
  return Convert(range, op.type(0));
}

Shapes LinSpaceShape(Op& op) {
  for (int input = 0; input < 3; ++input) op.RequireScalar(input);
  const int64_t count = KnownSize(op, 2);
  Require(count != 0, "there must be at least one point");
  return Dims{count};
}

Results LowerLinSpace(Lowering& op) {
  const int64_t last = op.integer(2) - 1;
  if (last == 0) return Reshape(op.input(0), {1});
  const Value counter = Counter(op, op.type(0));
  const Value start = Convert(op.input(0), counter.type());
  const Value step = (Convert(op.input(1), counter.type()) - start) / last;
  const Value inner = Convert(start + step * SliceAxis(counter, 0, 1, last), op.type(0));
  return Concat({Reshape(op.input(0), {1}), inner, Reshape(op.input(1), {1})}, 0);
}

int OneHotAxis(Op& op) {
  const int64_t axis = op.attr("axis").integer();
  Require(axis >= -1, "the axis is {}, but only -1 may count from the end", axis);
  return NormalizeAxis(axis, op.shape(0).rank() + 1);
}

Shapes OneHotShape(Op& op) {
  for (int input = 1; input < 4; ++input) op.RequireScalar(input);
  if (!op.shape(0).has_rank()) return Shape();
  Dims dims = op.shape(0).dims();
  dims.insert(dims.begin() + OneHotAxis(op), KnownSize(op, 1));
  return dims;
}

Results LowerOneHot(Lowering& op) {
  const Dims& dims = op.output_dims();
  const int axis = OneHotAxis(op);
  const Value indices =
      BroadcastInDim(WidenIndices(op.input(0)), dims, OtherAxes({axis}, std::ssize(dims)));
  return Select(Eq(indices, op.builder().Iota(indices.type(), dims, axis)), op.input(2),
                op.input(3));
}

constexpr OpSpec kOps[] = {
    {.name = "ZerosLike",
     .tier = kPreferred,
     .shape_inputs = {0},
     .traits = kDynamicSizes,
     .shape = ForwardedInputs,
     .lower = [](Lowering& op) -> Results {
       if (op.type(0) != kVariant) return FillLikeInput<0>(op);
       return op.MakeList(ZerosLike(op.ListOf(op.operand(0))));
     }},
    {.name = "OnesLike",
     .tier = kPreferred,
     .shape_inputs = {0},
     .traits = kDynamicSizes,
     .shape = SameAsInput<0>,
     .lower = FillLikeInput<1>},
    {.name = "Fill",
     .tier = kPreferred,
     .constant_inputs = {0},
     .offset_inputs = {0},
     .shape = FillShape,
     .lower = [](Lowering& op) -> Results {
       return BroadcastToListed(op, Reshape(op.input(1), {}), 0);
     }},
    {.name = "Empty",
     .tier = kPreferred,
     .constant_inputs = {0},
     .shape = ShapeFromInput<0>,
     .lower = [](Lowering& op) -> Results {
       return op.builder().Scalar(op.output_type(), 0, op.output_dims());
     }},
    {.name = "Range",
     .tier = kPreferred,
     .constant_inputs = {2},
     .offset_inputs = {0, 1},
     .shape = RangeShape,
     .lower = LowerRange},
    {.name = "LinSpace",
     .tier = kPreferred,
     .constant_inputs = {2},
     .shape = LinSpaceShape,
     .lower = LowerLinSpace},
    {.name = "OneHot",
     .tier = kPreferred,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = OneHotShape,
     .lower = LowerOneHot},
};

}  // namespace

OpFamily FillOps() { return kOps; }

}  // namespace trestle::ops

#include "ops/array/bounded.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "hlo/dynamic.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

struct Listed {
  Dims bounds;
  Sizes sizes;
};

Listed SizesListedIn(Lowering& op, int input) {
  const Value vector = Reshape(op.input(input), {op.input(input).size()});
  const Value bound = UpperBound(vector);
  Listed listed = {bound ? Evaluate(bound)->ToInts() : op.ints(input)};
  for (const std::optional<int64_t>& known : EvaluateElements(vector)) {
    const int64_t i = std::ssize(listed.sizes);
    listed.sizes.push_back(known ? Value()
                                 : Convert(Reshape(SliceAxis(vector, 0, i, i + 1), {}), kI32));
  }
  return listed;
}

// Gives the axis `missing` what is left of x. Each other dynamic size has to be one of x's own.
void InferMissingSize(Value x, size_t missing, Listed& listed) {
  Sizes unmatched = SizesOf(x);
  Dims left = x.dims();
  int64_t divisor = 1;
  for (size_t i = 0; i < listed.sizes.size(); ++i) {
    const Value size = listed.sizes[i];
    if (!size) {
      if (i != missing) divisor = MultiplySizes(divisor, listed.bounds[i]);
      continue;
    }
    const auto match = std::ranges::find_if(
        unmatched, [&](Value own) { return own && EvaluateDifferences(own, size)[0] == 0; });
    Require(match != unmatched.end(), Cause::kDynamicShape,
            "the size -1 has no bound beside size {}, which is known only at run time", i);
    *match = Value();
    left[match - unmatched.begin()] = 1;
  }
  divisor = std::max<int64_t>(divisor, 1);
  listed.bounds[missing] = Product(left) / divisor;
  Value count;
  for (size_t axis = 0; axis < left.size(); ++axis) {
    if (!unmatched[axis]) continue;
    count = count ? count * unmatched[axis] : unmatched[axis];
    left[axis] = 1;
  }
  if (count)
    listed.sizes[missing] = Product(left) == divisor ? count : count * Product(left) / divisor;
}

std::optional<int64_t> KnownScalar(Value scalar) {
  return scalar ? EvaluateElements(scalar)[0] : std::nullopt;
}

}  // namespace

Value BroadcastToListed(Lowering& op, Value x, int input) {
  if (op.known(input) != nullptr) return BroadcastTo(x, op.output_dims());
  const Listed listed = SizesListedIn(op, input);
  return WithSizes(BroadcastTo(x, listed.bounds), listed.sizes);
}

Value ReshapeToListed(Lowering& op, Value x, int input) {
  if (op.known(input) != nullptr && !x.is_dynamic()) return Reshape(x, op.output_dims());
  Listed listed = SizesListedIn(op, input);
  for (size_t i = 0; i < listed.bounds.size(); ++i) {
    if (listed.bounds[i] == -1 && !listed.sizes[i]) InferMissingSize(x, i, listed);
  }
  return Reshape(x, listed.bounds, listed.sizes);
}

Value CountUpTo(Value count) {
  const std::optional<int64_t> bound = KnownScalar(UpperBound(count));
  if (!bound) return {};
  return SetDimensionSize(count.builder().Iota(kI32, {*bound}, 0), Convert(count, kI32), 0);
}

Value SliceAtRunTime(Value x, int axis, Value begin, Value end, int64_t stride) {
  Builder& builder = x.builder();
  const int64_t limit = x.dim(axis);
  if (limit == 0 || (!begin && !end && stride == 1)) return x;
  stride = std::clamp(stride, -limit, limit);
  const int64_t step = std::abs(stride);
  const int64_t low = stride > 0 ? 0 : -1;
  const auto place = [&](Value index, Value size, bool is_low) {
    if (!index) return is_low ? ScalarLike(size, low) : size + low;
    index = Convert(index, kI64);
    return Clamp(low, Select(Lt(index, 0), index + size, index), size + low);
  };
  const auto count_within = [&](Value size) {
    const Value distance = place(end, size, stride < 0) - place(begin, size, stride > 0);
    return (Max(stride > 0 ? distance : -distance, 0) + (step - 1)) / step;
  };
  const Value size = Convert(DimensionSize(x, axis), kI64);
  const Value count = count_within(size);

  // A longer axis gives no shorter slice, unless the slice runs from a place that moves with the
  // far end up to a fixed one.
  const bool may_shrink = KnownScalar(stride > 0 ? begin : end).value_or(0) < 0 &&
                          KnownScalar(stride > 0 ? end : begin).value_or(-1) >= 0;
  const std::optional<int64_t> longest =
      KnownScalar(may_shrink ? count : count_within(builder.Scalar(kI64, limit)));
  const int64_t bound = longest.value_or(CeilDiv(limit, step));

  const Value first = place(begin, size, stride > 0);
  const std::optional<int64_t> fixed = KnownScalar(first);
  x = RemoveDynamicSize(x, axis);
  if (fixed && stride > 0) {
    x = SliceAxis(x, axis, *fixed, std::min(limit, *fixed + (bound * step)), step);
  } else {
    x = Take(x, first + (builder.Iota(kI64, {bound}, 0) * stride), axis);
  }
  return KnownScalar(count) == x.dim(axis) ? x : SetDimensionSize(x, Convert(count, kI32), axis);
}

}  // namespace trestle::ops

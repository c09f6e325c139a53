// Non-maximum suppression: keep the box with the best score, drop those that overlap it too much,
// and repeat. Inputs 0 to 2 are the boxes, their scores, and the most boxes to keep.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

constexpr double kDropped = -std::numeric_limits<double>::infinity();

// Instead of boxes, this op is given the overlap of each pair.
bool HasOverlaps(const Op& op) { return op.op_name() == "NonMaxSuppressionWithOverlaps"; }

bool IsPadded(const Op& op) {
  const Attr* pad = op.find_attr("pad_to_max_output_size");
  return pad != nullptr && pad->boolean();
}

// The outputs are the indices; then their scores, in V5; then their number, from V4 on.
Shapes SuppressionShape(Op& op) {
  const int64_t count = op.shape(1, 1).dim(0);
  const Shape expected = Dims{count, HasOverlaps(op) ? count : 4};
  Require(Compatible(op.shape(0), expected), "{} has shape {}, but the scores call for {}",
          op.InputName(0), op.shape(0), expected);
  for (int input = 2; input < op.num_inputs(); ++input) op.RequireScalar(input);
  const std::optional<int64_t> most = op.known_int(2);
  Require(most.value_or(0) >= 0, "max_output_size may not be negative");
  Shapes shapes(op.num_outputs(), Dims{IsPadded(op) ? most.value_or(kUnknown) : kUnknown});
  if (op.num_outputs() > 1) shapes.back() = Shape::Scalar();
  return shapes;
}

// Intersection over union. A box is any two opposite corners, and an empty one overlaps nothing.
Value OverlapsWith(Value boxes, Value chosen) {
  const auto area = [](Value sides) { return Reduce(sides, Combiner::kMultiply, {1}); };
  const auto own = [&](Value all) { return DynamicSliceAxis(all, 0, chosen, 1); };
  const Value low = Min(SliceAxis(boxes, 1, 0, 2), SliceAxis(boxes, 1, 2, 4));
  const Value high = Max(SliceAxis(boxes, 1, 0, 2), SliceAxis(boxes, 1, 2, 4));
  const Value areas = area(high - low);
  const Value shared = area(Max(Min(high, own(high)) - Max(low, own(low)), 0));
  return Select(Le(areas, 0) | Le(own(areas), 0), 0, shared / (areas + own(areas) - shared));
}

// The scores after a box is kept, given each box's overlap with it.
Value Suppress(const Lowering& op, Value scores, Value overlaps) {
  const Value limit = op.num_inputs() > 3
                          ? Convert(op.input(3), kF32)
                          : op.builder().Scalar(kF32, op.attr("iou_threshold").real());
  const Value hard = Select(Gt(overlaps, limit), kDropped, scores);
  if (op.num_inputs() < 6) return hard;
  const Value sigma = Convert(op.input(5), kF32);
  return Select(Gt(sigma, 0), scores * Exp(-0.5 / sigma * overlaps * overlaps), hard);
}

Results Suppression(Lowering& op) {
  Builder& builder = op.builder();
  const Value boxes = Convert(op.input(0), kF32);
  const int64_t n = boxes.dim(0);
  const int64_t capacity = IsPadded(op) ? op.integer(2) : std::min(op.integer(2), n);
  const Value floor =
      op.num_inputs() > 4 ? Convert(op.input(4), kF32) : builder.Scalar(kF32, kDropped);
  const auto eligible = [&](Value scores) { return Select(Gt(scores, floor), scores, kDropped); };
  const auto best = [](Value scores) { return Reduce(scores, Combiner::kMax, {0}); };

  enum : uint8_t { kScores, kKept, kKeptScores, kCount };
  Values state = {eligible(Convert(op.input(1), kF32)), builder.Scalar(kI32, 0, {capacity}),
                  builder.Scalar(kF32, 0, {capacity}), builder.Scalar(kI32, 0)};
  const auto more = [&](ValueSpan now) {
    return Lt(now[kCount], capacity) & Gt(best(now[kScores]), kDropped);
  };
  const auto keep_best = [&](ValueSpan now) -> Values {
    const Value places = builder.Iota(kI32, {n}, 0);
    const Value score = best(now[kScores]);
    const Value chosen = Reduce(Select(Eq(now[kScores], score), places, n), Combiner::kMin, {0});
    const Value overlaps = HasOverlaps(op) ? Reshape(DynamicSliceAxis(boxes, 1, chosen, 1), {n})
                                           : OverlapsWith(boxes, chosen);
    return {Select(Eq(places, chosen), kDropped, eligible(Suppress(op, now[kScores], overlaps))),
            DynamicUpdateAxis(now[kKept], Reshape(chosen, {1}), 0, now[kCount]),
            DynamicUpdateAxis(now[kKeptScores], Reshape(score, {1}), 0, now[kCount]),
            now[kCount] + 1};
  };
  const bool any = n > 0 && capacity > 0;
  if (any) state = While(state, more, keep_best);

  const auto trimmed = [&](Value kept) {
    return IsPadded(op) || !any ? kept : SetDimensionSize(kept, state[kCount], 0);
  };
  Results results = trimmed(state[kKept]);
  if (op.num_outputs() > 2) results.emplace_back(trimmed(Convert(state[kKeptScores], op.type(1))));
  if (op.num_outputs() > 1) results.emplace_back(state[kCount]);
  return results;
}

constexpr OpSpec Row(std::string_view name) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = {2},
          .shape = SuppressionShape,
          .lower = Suppression};
}

constexpr OpSpec kOps[] = {
    Row("NonMaxSuppression"),   Row("NonMaxSuppressionV2"), Row("NonMaxSuppressionV3"),
    Row("NonMaxSuppressionV4"), Row("NonMaxSuppressionV5"), Row("NonMaxSuppressionWithOverlaps"),
};

}  // namespace

OpFamily SuppressionOps() { return kOps; }

}  // namespace trestle::ops

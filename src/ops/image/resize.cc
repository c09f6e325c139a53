// Resizing images [batch, rows, columns, channels], one axis at a time.
//
// Which pixel a sample falls on depends on how float32 rounds, and XLA is free to round otherwise
// than TensorFlow's kernels. So the positions and weights are worked out here, as constants.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>

#include "ops/array/indexing.h"
#include "ops/image/kernels.h"
#include "ops/math/widen.h"
#include "ops/prelude.h"
#include "trestle/base/limits.h"

namespace trestle::ops {
namespace {

// One axis of a resize, from `source` pixels to `target`.
struct Axis {
  Axis(const Op& op, int axis, int64_t source_size, int64_t target_size)
      : index(axis),
        source(source_size),
        target(target_size),
        corners(Flag(op, "align_corners")),
        centres(Flag(op, "half_pixel_centers")),
        scale(corners && source > 1 && target > 1
                  ? static_cast<float>(source - 1) / static_cast<float>(target - 1)
                  : static_cast<float>(source) / static_cast<float>(target)) {
    Require(!corners || !centres, "align_corners and half_pixel_centers exclude each other");
    Require(source < INT32_MAX, Cause::kLimit, "an image cannot be {} pixels long", source);
  }

  static bool Flag(const Op& op, std::string_view key) {
    const Attr* flag = op.find_attr(key);
    return flag != nullptr && flag->boolean();
  }

  // Where a target pixel lies in the source.
  float Position(int64_t pixel) const {
    const auto at = static_cast<float>(pixel);
    return centres ? ((at + 0.5F) * scale) - 0.5F : at * scale;
  }

  int64_t Inside(double pixel) const {
    return static_cast<int64_t>(std::clamp<double>(pixel, 0, static_cast<double>(source - 1)));
  }

  int index;
  int64_t source;
  int64_t target;
  bool corners;
  bool centres;
  float scale;
};

// Each target pixel, as a weighted sum of up to `width` source pixels.
class Taps {
 public:
  Taps(const Axis& axis, int64_t width)
      : pixels_(kI32, {axis.target, width}), weights_(kF32, {axis.target, width}), axis_(axis) {
    // An unused tap lies past the end, since a weight of zero would not stop an infinity.
    for (int64_t i = 0; i < pixels_.size(); ++i) pixels_.SetInt(i, axis.source);
  }

  int64_t width() const { return pixels_.dims()[1]; }

  void Set(int64_t target, int64_t tap, double pixel, float weight) {
    pixels_.SetInt((target * width()) + tap, axis_.Inside(pixel));
    weights_.SetFloat((target * width()) + tap, weight);
    ++used_;
  }

  // Makes a target pixel's weights add up to one.
  void Normalize(int64_t target) {
    double total = 0;
    for (int64_t tap = 0; tap < width(); ++tap) total += weights_.Float((target * width()) + tap);
    const double factor =
        std::abs(total) < 1000 * std::numeric_limits<float>::min() ? 0 : 1 / total;
    for (int64_t i = target * width(); i < (target + 1) * width(); ++i) {
      weights_.SetFloat(i, weights_.Float(i) * factor);
    }
  }

  // The source pixels, with a new axis of taps after the resized one.
  Value Read(Value x) const {
    if (used_ < pixels_.size()) x = PadAxis(x, 0, axis_.index, 0, 1);
    return Take(x, x.builder().Constant(pixels_), axis_.index);
  }

  // Lined up with `taps`, whose target pixels are along `axis`.
  Value WeightsFor(Value taps, int axis) const {
    const Value weights = Convert(taps.builder().Constant(weights_), taps.type());
    return Reshape(weights, Joined(weights.dims(), Dims(taps.rank() - axis - 2, 1)));
  }

  Value Apply(Value x) const {
    const Value taps = Read(x);
    return Reduce(taps * WeightsFor(taps, axis_.index), Combiner::kAdd, {axis_.index + 1});
  }

  // The transpose of Apply.
  Value Spread(Value dy) const {
    const Dims order = Joined({axis_.index}, OtherAxes({axis_.index}, 4));
    Dims dims = Pick(dy.dims(), order);
    dims[0] = axis_.source;
    const Value shares = InsertAxis(Transpose(dy, order), 1);
    const Value sums = Put(dy.builder().Scalar(dy.type(), 0, dims), dy.builder().Constant(pixels_),
                           shares * WeightsFor(shares, 0), Combiner::kAdd);
    return Transpose(sums, InversePermutation(order));
  }

 private:
  Tensor pixels_;
  Tensor weights_;
  Axis axis_;
  int64_t used_ = 0;
};

using Method = Taps (*)(Lowering& op, const Axis& axis);

Taps Nearest(Lowering& /*op*/, const Axis& axis) {
  Taps taps(axis, 1);
  for (int64_t i = 0; i < axis.target; ++i) {
    const float at = (static_cast<float>(i) + (axis.centres ? 0.5F : 0)) * axis.scale;
    taps.Set(i, 0, axis.corners ? std::round(at) : std::floor(at), 1);
  }
  return taps;
}

Taps Linear(Lowering& /*op*/, const Axis& axis) {
  Taps taps(axis, 2);
  for (int64_t i = 0; i < axis.target; ++i) {
    const float at = axis.Position(i);
    const float fraction = at - std::floor(at);
    taps.Set(i, 0, std::floor(at), 1 - fraction);
    taps.Set(i, 1, std::ceil(at), fraction);
  }
  return taps;
}

Taps Cubic(Lowering& /*op*/, const Axis& axis) {
  constexpr float kSteps = 1024;  // TensorFlow tabulates the kernel this finely.
  Taps taps(axis, 4);
  for (int64_t i = 0; i < axis.target; ++i) {
    const float at = axis.Position(i);
    const float fraction = std::nearbyint((at - std::floor(at)) * kSteps) / kSteps;
    for (int tap = 0; tap < 4; ++tap) {
      const double pixel = std::floor(double{at}) + tap - 1;
      const float distance = std::abs(static_cast<float>(tap - 1) - fraction);
      // The newer convention leaves out what lies beyond the edge, and the older repeats the edge.
      const bool left_out =
          axis.centres && (pixel < 0 || pixel >= static_cast<double>(axis.source));
      taps.Set(i, tap, pixel, left_out ? 0 : KeysCubic(distance, axis.centres ? -0.5F : -0.75F));
    }
    if (axis.centres) taps.Normalize(i);
  }
  return taps;
}

Taps Area(Lowering& /*op*/, const Axis& axis) {
  const auto first = [&](int64_t i) { return std::floor(double{axis.Position(i)}); };
  const auto count = [&](int64_t i) {
    return static_cast<int64_t>(std::ceil(axis.Position(i + 1)) - first(i));
  };
  Require(axis.target <= kMaxFoldedBytes, Cause::kLimit, "{} pixels are too many", axis.target);
  int64_t width = 1;
  for (int64_t i = 0; i < axis.target; ++i) width = std::max(width, count(i));
  Taps taps(axis, width);
  for (int64_t i = 0; i < axis.target; ++i) {
    for (int64_t tap = 0; tap < count(i); ++tap) {
      const double pixel = first(i) + static_cast<double>(tap);
      const double covered = std::min<double>(pixel + 1, axis.Position(i + 1)) -
                             std::max<double>(pixel, axis.Position(i));
      taps.Set(i, tap, pixel, static_cast<float>(covered) / axis.scale);
    }
  }
  return taps;
}

// For ScaleAndTranslate, whose last two inputs give the scale and the shift of each axis.
Taps Filtered(Lowering& op, const Axis& axis) {
  const SamplingKernel& kernel = SamplingKernelNamed(op.attr("kernel_type").string());
  const auto scale = static_cast<float>(op.constant(-2).Float(axis.index - 1));
  const auto shift = static_cast<float>(op.constant(-1).Float(axis.index - 1));
  const float step = 1 / scale;
  Require(scale > 0 && std::isfinite(step) && std::isfinite(shift),
          "the scale {} must be positive, and the translation {} finite", scale, shift);
  const float stretch = op.attr("antialias").boolean() ? std::max(step, 1.0F) : 1;
  const float reach = kernel.radius * stretch;
  Taps taps(axis, axis.Inside(2 * std::ceil(reach)) + 1);
  for (int64_t i = 0; i < axis.target; ++i) {
    const float at = ((static_cast<float>(i) + 0.5F) * step) - (step * shift);
    if (!(at >= 0 && at <= static_cast<float>(axis.source))) continue;
    const int64_t first = axis.Inside(std::ceil(at - reach - 0.5F));
    const int64_t last = axis.Inside(std::floor(at + reach - 0.5F));
    for (int64_t pixel = first; pixel <= std::min(last, first + taps.width() - 1); ++pixel) {
      const float distance = (static_cast<float>(pixel) + 0.5F - at) * (1 / stretch);
      taps.Set(i, pixel - first, static_cast<double>(pixel), kernel.weight(std::abs(distance)));
    }
    taps.Normalize(i);
  }
  return taps;
}

// ---- The ops.

void CheckScaleAndShift(const Op& op) {
  for (int input = 2; input < op.num_inputs(); ++input) {
    Require(Compatible(op.shape(input), Dims{2}), "{} has shape {}, but must have two entries",
            op.InputName(input), op.shape(input));
  }
}

// Input 0, at the size that input 1 gives.
Shapes ResizedShape(Op& op) {
  CheckScaleAndShift(op);
  Require(Compatible(op.shape(1), Dims{2}), "size has shape {}, but must give rows and columns",
          op.shape(1));
  const Shape images = op.shape(0, 4);
  const Shape size = Merge(op.known_shape(1), Shape::OfRank(2));
  Require(images.dim(1) != 0 && images.dim(2) != 0 && size.size() != 0,
          "cannot resize images {} to {}: both need rows and columns", images, size);
  return Dims{images.dim(0), size.dim(0), size.dim(1), images.dim(3)};
}

// Input 0, at the size of the images in input 1.
Shapes GradientShape(Op& op) {
  CheckScaleAndShift(op);
  const Shape dy = op.shape(0, 4);
  const Shape images = op.shape(1, 4);
  const Shape expected = Dims{dy.dim(0), kUnknown, kUnknown, dy.dim(3)};
  Require(Compatible(images, expected),
          "the gradient {} must have the batch and the channels of the images {}", dy, images);
  return Merge(images, expected);
}

Axis ForwardAxis(const Lowering& op, int axis) {
  return {op, axis, op.shape(0).dim(axis), op.output_dims()[axis]};
}

template <Method kMethod>
Results Resize(Lowering& op) {
  Value x = Convert(op.input(0), kF32);
  for (const int axis : {2, 1}) x = kMethod(op, ForwardAxis(op, axis)).Apply(x);
  return x;
}

Results ResizeNearest(Lowering& op) {
  Value x = op.input(0);
  for (const int axis : {2, 1})
    x = RemoveAxis(Nearest(op, ForwardAxis(op, axis)).Read(x), axis + 1);
  return x;
}

// As low + (high - low) * fraction, which keeps a flat image exactly flat.
Results ResizeBilinear(Lowering& op) {
  Value x = Convert(op.input(0), kF32);
  const std::array<Axis, 2> axes = {ForwardAxis(op, 2), ForwardAxis(op, 1)};
  if (x.dims() == op.output_dims()) return x;
  for (const Axis& axis : axes) {
    const Taps taps = Linear(op, axis);
    const Value pairs = taps.Read(x);
    const int along = axis.index + 1;
    const Value low = SliceAxis(pairs, along, 0, 1);
    const Value fraction = SliceAxis(taps.WeightsFor(pairs, axis.index), 1, 1, 2);
    x = RemoveAxis(low + ((SliceAxis(pairs, along, 1, 2) - low) * fraction), along);
  }
  return x;
}

template <Method kMethod>
Results Gradient(Lowering& op) {
  const Dims& dims = op.output_dims();
  if (Product(dims) == 0 || op.input(0).size() == 0) {
    return op.builder().Scalar(op.output_type(), 0, dims);
  }
  Value dy = op.output_type() == kF64 ? Convert(op.input(0), kF64) : Widen(op.input(0));
  for (const int axis : {1, 2})
    dy = kMethod(op, Axis(op, axis, dims[axis], dy.dim(axis))).Spread(dy);
  return Convert(dy, op.output_type());
}

constexpr OpSpec SizedRow(std::string_view name, LowerRule lower) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = InputSet::From(1),
          .shape = ResizedShape,
          .lower = lower};
}

constexpr OpSpec GradientRow(std::string_view name, LowerRule lower) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = InputSet::From(2),
          .shape_inputs = {1},
          .shape = GradientShape,
          .lower = lower};
}

constexpr OpSpec kOps[] = {
    SizedRow("ResizeNearestNeighbor", ResizeNearest),
    SizedRow("ResizeBilinear", ResizeBilinear),
    SizedRow("ResizeBicubic", Resize<Cubic>),
    SizedRow("ResizeArea", Resize<Area>),
    SizedRow("ScaleAndTranslate", Resize<Filtered>),
    SizedRow("ResizeNearestNeighborGrad", Gradient<Nearest>),
    GradientRow("ResizeBilinearGrad", Gradient<Linear>),
    GradientRow("ResizeBicubicGrad", Gradient<Cubic>),
    GradientRow("ScaleAndTranslateGrad", Gradient<Filtered>),
};

}  // namespace

OpFamily ResizeOps() { return kOps; }

}  // namespace trestle::ops

// Colour spaces and adjustments. The last axis holds the channels.

#include <cstdint>

#include "ops/math/widen.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Value Channel(Value pixels, int64_t channel) {
  return SliceAxis(pixels, pixels.rank() - 1, channel, channel + 1);
}

struct Colour {
  explicit Colour(Value rgb)
      : red(Channel(rgb, 0)),
        green(Channel(rgb, 1)),
        blue(Channel(rgb, 2)),
        value(Max(Max(red, green), blue)),
        range(value - Min(Min(red, green), blue)) {}

  Value Saturation() const { return Select(Gt(value, 0), range / value, 0); }

  // In sixths of a turn from red, between -1 and 5.
  Value Hue() const {
    const Value hue =
        Select(Eq(red, value), (green - blue) / range,
               Select(Eq(green, value), ((blue - red) / range) + 2, ((red - green) / range) + 4));
    return Select(Gt(range, 0), hue, 0);
  }

  Value red;
  Value green;
  Value blue;
  Value value;
  Value range;
};

// The brightest and purest colour of a hue, given in sixths of a turn.
Value PureColour(Value hue) {
  return Clamp(0, Concat({Abs(hue - 3) - 1, 2 - Abs(hue - 2), 2 - Abs(hue - 4)}, hue.rank() - 1),
               1);
}

Value RgbToHsv(Value rgb, Value /*amount*/) {
  const Colour colour(rgb);
  const Value turns = colour.Hue() / 6;
  return Concat({Select(Lt(turns, 0), turns + 1, turns), colour.Saturation(), colour.value},
                rgb.rank() - 1);
}

Value HsvToRgb(Value hsv, Value /*amount*/) {
  const Value saturation = Channel(hsv, 1);
  return (1 - saturation + (saturation * PureColour(Channel(hsv, 0) * 6))) * Channel(hsv, 2);
}

Value AdjustHue(Value rgb, Value turns) {
  const Colour colour(rgb);
  const Value hue = (colour.Hue() / 6) + turns;
  return colour.value - (colour.range * (1 - PureColour((hue - Floor(hue)) * 6)));
}

// Each channel keeps its place between the brightest and the darkest, and so the hue stays.
Value AdjustSaturation(Value rgb, Value factor) {
  const Colour colour(rgb);
  const Value range = Clamp(0, colour.Saturation() * factor, 1) * colour.value;
  const Value place = Select(Eq(colour.range, 0), 0, (colour.value - rgb) / colour.range);
  return colour.value - (range * place);
}

Value AdjustContrast(Value images, Value factor) {
  const Dims plane = {images.rank() - 3, images.rank() - 2};
  const Value means = Reduce(images, Combiner::kAdd, plane) / Product(Pick(images.dims(), plane));
  const Value mean = BroadcastInDim(means, images.dims(), OtherAxes(plane, images.rank()));
  return ((images - mean) * factor) + mean;
}

template <Value (*kFormula)(Value, Value)>
Results Widened(Lowering& op) {
  const Value amount = op.num_inputs() > 1 ? op.input(1) : Value();
  return Convert(kFormula(Widen(op.input(0)), amount), op.type(0));
}

Shapes ImagesShape(Op& op) {
  op.RequireScalar(1);
  return op.shape_at_least(0, 3);
}

Shapes PixelsShape(Op& op) {
  if (op.num_inputs() > 1) ImagesShape(op);
  const Shape& shape = op.shape_at_least(0, 1);
  Require(Compatible(shape.dim(-1), 3), "the images have shape {}, but need 3 channels", shape);
  if (!shape.has_rank()) return shape;
  Dims dims = shape.dims();
  dims.back() = 3;
  return dims;
}

constexpr OpSpec kOps[] = {
    {.name = "RGBToHSV", .tier = kFallback, .shape = PixelsShape, .lower = Widened<RgbToHsv>},
    {.name = "HSVToRGB", .tier = kFallback, .shape = PixelsShape, .lower = Widened<HsvToRgb>},
    {.name = "AdjustHue", .tier = kFallback, .shape = PixelsShape, .lower = Widened<AdjustHue>},
    {.name = "AdjustSaturation",
     .tier = kFallback,
     .shape = PixelsShape,
     .lower = Widened<AdjustSaturation>},
    {.name = "AdjustContrastv2",
     .tier = kFallback,
     .shape = ImagesShape,
     .lower = Widened<AdjustContrast>},
};

}  // namespace

OpFamily ColourOps() { return kOps; }

}  // namespace trestle::ops

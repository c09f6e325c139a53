// Quantization to the levels of a range [min, max]: simulated in floats for training, or real.
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "ops/math/pointwise.h"
#include "ops/quantize/channels.h"

namespace trestle::ops {
namespace {

struct Range {
  Value low;
  Value high;
};

// Inputs `first` and the next, ready to broadcast against input 0.
Range GivenRange(Lowering& op, int first, int64_t axis) {
  const int rank = op.input(0).rank();
  return {AlongAxis(Widen(op.input(first)), axis, rank),
          AlongAxis(Widen(op.input(first + 1)), axis, rank)};
}

Range RangeFromAttrs(Lowering& op, std::string_view low, std::string_view high) {
  const DType type = WideType(op.type(0));
  return {op.builder().Scalar(type, double{op.attr(low).real()}),
          op.builder().Scalar(type, double{op.attr(high).real()})};
}

Value Clipped(Value x, const Range& range) { return Max(Min(x, range.high), range.low); }
Value RoundHalfUp(Value x) { return Floor(x + 0.5); }

bool IsNarrow(const Op& op) {
  const Attr* narrow = op.find_attr("narrow_range");
  return narrow != nullptr && narrow->boolean();
}

int64_t AxisOf(const Op& op) {
  const Attr* axis = op.find_attr("axis");
  return axis == nullptr ? kPerTensor : axis->integer();
}

// The greatest factor that keeps `bound` within `level`; no limit if their signs differ.
Value ScaleLimit(Value level, Value bound) {
  const double largest = FormatOf(bound.type()).largest;
  return Select(Gt(level * bound, 0), ExactQuotient(level, bound), largest);
}

// ---- FakeQuant: the range is moved until zero is one of its levels.

enum class RangeFrom : uint8_t { kAttrs, kScalars, kVectors };

template <RangeFrom kFrom>
Shapes FakeQuantShape(Op& op) {
  const int64_t bits = op.attr("num_bits").integer();
  Require(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, but is {}", bits);
  const int data_inputs = op.num_inputs() - (kFrom == RangeFrom::kAttrs ? 0 : 2);
  Shape data = Merge(op.shape(0), op.shape(data_inputs - 1));
  Shape range = Shape::Scalar();
  if (kFrom == RangeFrom::kAttrs) {
    const float low = op.attr("min").real();
    const float high = op.attr("max").real();
    Require(low < high, "min ({}) must be less than max ({})", low, high);
  } else {
    if (kFrom == RangeFrom::kVectors) range = Dims{data.dim(-1)};
    range = Merge(range, Merge(op.shape(-2), op.shape(-1)));
  }
  Shapes shapes(op.num_outputs(), range);
  shapes[0] = std::move(data);
  return shapes;
}

struct Grid {
  Range range;
  Value step;
  Value inverse_step;
  Value unset;  // Where the given range is [0, 0], as that of a new variable is.
};

template <RangeFrom kFrom>
Grid NudgedGrid(Lowering& op) {
  const auto [low, high] = kFrom == RangeFrom::kAttrs ? RangeFromAttrs(op, "min", "max")
                                                      : Range{op.input(-2), op.input(-1)};
  const int first = IsNarrow(op) ? 1 : 0;
  const int last = (1 << op.attr("num_bits").integer()) - 1;
  const Value step = ExactQuotient(high - low, ScalarLike(low, last - first));
  const Value zero = RoundAway(Clamp(first, first - ExactQuotient(low, step), last));
  return {.range = {(first - zero) * step, (last - zero) * step},
          .step = step,
          .inverse_step = (last - first) / (high - low),
          .unset = Eq(low, 0) & Eq(high, 0)};
}

template <RangeFrom kFrom>
Results LowerFakeQuant(Lowering& op) {
  const Grid grid = NudgedGrid<kFrom>(op);
  const Value offset = Clipped(op.input(0), grid.range) - grid.range.low;
  // The two ways differ for values halfway between levels, and each kernel has its own.
  const Value level =
      kFrom == RangeFrom::kScalars ? ExactQuotient(offset, grid.step) : offset * grid.inverse_step;
  const Value zero = RoundHalfUp(-grid.range.low * grid.inverse_step);
  return Select(grid.unset, 0, RoundHalfUp(level - zero) * grid.step);
}

// The gradient goes to whichever of x and the two bounds the output followed.
template <RangeFrom kFrom>
Results LowerFakeQuantGradient(Lowering& op) {
  const Grid grid = NudgedGrid<kFrom>(op);
  const Value dy = op.input(0);
  const Value x = op.input(1);
  const Value dx = Masked(dy, (Ge(x, grid.range.low) & Le(x, grid.range.high)) | grid.unset);
  if (kFrom == RangeFrom::kAttrs) return dx;
  const Dims axes = Sequence(0, x.rank() - grid.step.rank());
  return {dx, Select(grid.unset, 0, Sum(Masked(dy, Lt(x, grid.range.low)), axes)),
          Select(grid.unset, 0, Sum(Masked(dy, Gt(x, grid.range.high)), axes))};
}

template <RangeFrom kFrom>
constexpr OpSpec FakeQuant(std::string_view name, Tier tier) {
  return {
      .name = name, .tier = tier, .shape = FakeQuantShape<kFrom>, .lower = LowerFakeQuant<kFrom>};
}

template <RangeFrom kFrom>
constexpr OpSpec FakeQuantGradient(std::string_view name) {
  return {.name = name,
          .tier = kFallback,
          .shape = FakeQuantShape<kFrom>,
          .lower = LowerFakeQuantGradient<kFrom>};
}

// ---- QuantizeAndDequantize: levels are multiples of a step, the least that covers the range.

Shapes RoundTripShape(Op& op) {
  const Shape& data = op.shape(0);
  ParameterShape(data, AxisOf(op));
  if (op.num_inputs() > 1 && op.attr("range_given").boolean()) {
    CheckParameters(op, 1, data, AxisOf(op));
  }
  if (op.num_inputs() > 3) op.RequireScalar(3);
  const std::optional<int64_t> bits =
      op.num_inputs() > 3 ? op.known_int(3) : op.attr("num_bits").integer();
  const int most = op.attr("signed_input").boolean() ? 61 : 62;
  if (bits)
    Require(*bits > 0 && *bits <= most, "num_bits must be from 1 to {}, but is {}", most, *bits);
  return data;
}

// The least and the greatest level.
Range RoundTripLevels(Lowering& op, DType type) {
  Builder& builder = op.builder();
  const Value bits = op.num_inputs() > 3 ? Convert(op.input(3), kI64)
                                         : builder.Scalar(kI64, op.attr("num_bits").integer());
  if (!op.attr("signed_input").boolean()) {
    return {builder.Scalar(type, 0), Convert(ShiftLeft(1, bits) - 1, type)};
  }
  const Value half = ShiftLeft(1, bits - 1);
  return {Convert((IsNarrow(op) ? 1 : 0) - half, type), Convert(half - 1, type)};
}

Results LowerRoundTrip(Lowering& op) {
  Value x = Widen(op.input(0));
  const int64_t axis = AxisOf(op);
  const bool given = op.attr("range_given").boolean();
  const auto seen = [&](Combiner extreme) {
    return AlongAxis(Reduce(x, extreme, CoveredAxes(axis, x.rank())), axis, x.rank());
  };
  Range range;
  if (!given) {
    range = {seen(Combiner::kMin), seen(Combiner::kMax)};
  } else {
    range = op.num_inputs() > 1 ? GivenRange(op, 1, axis)
                                : RangeFromAttrs(op, "input_min", "input_max");
  }

  // The bound that limits the scale stays, and the other moves out to its last level.
  const Range levels = RoundTripLevels(op, x.type());
  const Value low_limit = ScaleLimit(levels.low, range.low);
  const Value high_limit = ScaleLimit(levels.high, range.high);
  const Value low_stays = Lt(low_limit, high_limit);
  const Value step =
      Select(low_stays, range.low, range.high) / Select(low_stays, levels.low, levels.high);
  if (given) {
    x = Clipped(x, {Select(low_stays, range.low, levels.low * step),
                    Select(low_stays, levels.high * step, range.high)});
  }
  const Value scaled = x * Select(low_stays, low_limit, high_limit);
  const Attr* mode = op.find_attr("round_mode");
  const bool half_up = mode != nullptr && mode->string() == "HALF_UP";
  return Convert((half_up ? RoundHalfUp(scaled) : RoundEven(scaled)) * step, op.type(0));
}

constexpr OpSpec RoundTrip(std::string_view name) {
  return {.name = name, .tier = kFallback, .shape = RoundTripShape, .lower = LowerRoundTrip};
}

Shapes RoundTripGradShape(Op& op) {
  const Shape data = Merge(op.shape(0), op.shape(1));
  CheckParameters(op, 2, data, AxisOf(op));
  return {data, op.shape(2), op.shape(3)};
}

Results LowerRoundTripGrad(Lowering& op) {
  const Value x = Widen(op.input(1));
  const Range range = GivenRange(op, 2, AxisOf(op));
  return {Masked(op.input(0), Ge(x, range.low) & Le(x, range.high)), FullLike(op.input(2), 0),
          FullLike(op.input(3), 0)};
}

// ---- Quantize and Dequantize, to and from the levels of an integer type.

struct Levels {
  explicit Levels(DType quantized)
      : steps(std::ldexp(1, BitWidth(StorageType(quantized))) - 1),
        least(IsSigned(StorageType(quantized)) ? -(steps + 1) / 2 : 0),
        greatest(least + steps) {}

  double steps;
  double least;
  double greatest;
};

Shapes RangedShape(Op& op) {
  const int64_t axis = AxisOf(op);
  CheckParameters(op, 1, op.shape(0), axis);
  Require(axis == kPerTensor || op.attr("mode").string() != "MIN_FIRST",
          "mode MIN_FIRST takes no axis");
  Shapes shapes(op.num_outputs(), ParameterShape(op.shape(0), axis));
  shapes[0] = op.shape(0);
  return shapes;
}

Results LowerDequantize(Lowering& op) {
  const Value level = Convert(op.input(0), kF32);
  const Levels levels(op.type(0));
  const auto [low, high] = GivenRange(op, 1, AxisOf(op));
  const std::string_view mode = op.attr("mode").string();
  if (mode == "SCALED") {
    Value step = high / levels.greatest;
    if (levels.least < 0) step = Max(step, low / (levels.least + (IsNarrow(op) ? 1 : 0)));
    return Convert(level * step, op.output_type());
  }
  const Value step = ExactQuotient(high - low, ScalarLike(low, levels.steps));
  Value start = low;
  if (mode == "MIN_FIRST")
    start = Select(Eq(low, high), low, RoundAway(ExactQuotient(low, step)) * step);
  return Convert((level - levels.least) * step + start, op.output_type());
}

// The range is first widened to take in zero, and to a least width. It is returned as it was used.
Results LowerQuantize(Lowering& op) {
  const Value x = op.input(0);
  const Levels levels(op.output_type());
  const Range given = GivenRange(op, 1, AxisOf(op));
  const Value least_width =
      Max(Max(Abs(given.low), Abs(given.high)), 1) * double{op.attr("ensure_minimum_range").real()};
  Range range = {.low = Min(given.low, 0)};
  range.high = Max(Max(given.high, range.low + least_width), 0);

  const std::string_view mode = op.attr("mode").string();
  const bool to_even = op.attr("round_mode").string() == "HALF_TO_EVEN";
  Require(!to_even || mode == "SCALED", "round_mode HALF_TO_EVEN needs mode SCALED");
  Value level;
  if (mode == "SCALED") {
    const Value least = ScalarLike(x, levels.least + (IsNarrow(op) ? 1 : 0));
    const Value greatest = ScalarLike(x, levels.greatest);
    const Value scale = Min(ScaleLimit(least, range.low), ScaleLimit(greatest, range.high));
    range = {least / scale, greatest / scale};
    const Value scaled = Clipped(x, range) * scale;
    level = to_even ? RoundEven(scaled) : RoundAway(scaled);
  } else {
    const Value scale = levels.steps / (range.high - range.low);
    level = mode == "MIN_FIRST"
                ? RoundAway(x * scale) - (RoundAway(range.low * scale) - levels.least)
                : RoundAway((Clipped(x, range) - range.low) * scale + levels.least);
  }
  // Converting to an integer type saturates.
  return {Convert(level, StorageType(op.output_type())), Reshape(range.low, op.output_dims(1)),
          Reshape(range.high, op.output_dims(2))};
}

// ---- XlaDequantize: each uint32 holds four levels, the most significant byte first.

constexpr int kLevelsPerWord = 4;

Shapes PackedShape(Op& op) {
  const std::string_view mode = op.attr("mode").string();
  Require(mode == "MIN_COMBINED", "mode must be MIN_COMBINED, but is \"{}\"", mode);
  const Shape& packed = op.shape_at_least(0, 1);
  if (!packed.has_rank()) return packed;
  Dims dims = packed.dims();
  dims.back() = MultiplySizes(dims.back(), kLevelsPerWord);
  return op.attr("transpose_output").boolean() ? Dims(dims.rbegin(), dims.rend()) : dims;
}

Results LowerPackedDequantize(Lowering& op) {
  const Value words = op.input(0);
  const Value bytes =
      ShiftRightLogical(InsertAxis(words, -1), op.builder().Vector(kU32, {24, 16, 8, 0})) & 0xff;
  Dims dims = words.dims();
  dims.back() *= kLevelsPerWord;
  const double low = op.attr("min_range").real();
  const double step = (op.attr("max_range").real() - low) / Levels(kQU8).steps;
  const Value x = Convert(Convert(Reshape(bytes, dims), kF32) * step + low, kBF16);
  if (!op.attr("transpose_output").boolean()) return x;
  const Dims axes = Sequence(0, x.rank());
  return Transpose(x, Dims(axes.rbegin(), axes.rend()));
}

constexpr OpSpec kOps[] = {
    FakeQuant<RangeFrom::kAttrs>("FakeQuantWithMinMaxArgs", kBase),
    FakeQuant<RangeFrom::kScalars>("FakeQuantWithMinMaxVars", kBase),
    FakeQuant<RangeFrom::kVectors>("FakeQuantWithMinMaxVarsPerChannel", kFallback),
    FakeQuantGradient<RangeFrom::kAttrs>("FakeQuantWithMinMaxArgsGradient"),
    FakeQuantGradient<RangeFrom::kScalars>("FakeQuantWithMinMaxVarsGradient"),
    FakeQuantGradient<RangeFrom::kVectors>("FakeQuantWithMinMaxVarsPerChannelGradient"),
    RoundTrip("QuantizeAndDequantize"),
    RoundTrip("QuantizeAndDequantizeV2"),
    RoundTrip("QuantizeAndDequantizeV3"),
    RoundTrip("QuantizeAndDequantizeV4"),
    {.name = "QuantizeAndDequantizeV4Grad",
     .tier = kFallback,
     .shape = RoundTripGradShape,
     .lower = LowerRoundTripGrad},
    {.name = "QuantizeV2", .tier = kFallback, .shape = RangedShape, .lower = LowerQuantize},
    {.name = "Dequantize", .tier = kFallback, .shape = RangedShape, .lower = LowerDequantize},
    {.name = "XlaDequantize",
     .tier = kFallback,
     .shape = PackedShape,
     .lower = LowerPackedDequantize},
};

}  // namespace

OpFamily RangeQuantizeOps() { return kOps; }

}  // namespace trestle::ops

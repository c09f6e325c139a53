// Uniform quantization, where a level q stands for scale * (q - zero_point), and arithmetic on
// levels. Results are the same integers as those of TensorFlow's fixed-point kernels.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "ops/prelude.h"
#include "ops/quantize/channels.h"

namespace trestle::ops {
namespace {

// One tensor's scheme: input `scales` and the zero points after it, and attributes with a prefix.
struct Scheme {
  int scales;
  std::string_view prefix;

  int64_t Number(const Op& op, std::string_view name) const {
    return op.attr(Format("{}quantization_{}", prefix, name)).integer();
  }
  int64_t Axis(const Op& op) const { return Number(op, "axis"); }

  void Check(Op& op, const Shape& data) const {
    CheckParameters(op, scales, data, Axis(op));
    const Tensor* known = op.known(scales);
    if (known == nullptr) return;
    for (int64_t i = 0; i < known->size() && (i == 0 || !known->is_splat()); ++i) {
      const double scale = known->Float(i);
      Require(scale > 0 && std::isfinite(scale),
              "scales must be positive and finite, but one is {}", scale);
    }
  }

  Value Scales(Lowering& op, int rank) const { return AlongAxis(op.input(scales), Axis(op), rank); }
  Value ZeroPoints(Lowering& op, int rank) const {
    return AlongAxis(op.input(scales + 1), Axis(op), rank);
  }
  // The number of steps from zero to each level, as int32.
  Value Steps(Lowering& op, Value levels) const {
    return Convert(levels, kI32) - ZeroPoints(op, levels.rank());
  }
  // The reverse, in the op's output type and within the scheme's limits.
  Value Levels(Lowering& op, Value steps) const {
    const Value levels = Convert(steps, kI64) + Convert(ZeroPoints(op, steps.rank()), kI64);
    return Convert(Clamp(Number(op, "min_val"), levels, Number(op, "max_val")),
                   StorageType(op.output_type()));
  }
};

// The scales of the ops below, by the position of their inputs.
constexpr Scheme kOnly = {1, ""};
constexpr Scheme kClipped = {3, ""};
constexpr Scheme kBefore = {1, "input_"};
constexpr Scheme kAfter = {3, "output_"};
constexpr Scheme kLhs = {2, "lhs_"};
constexpr Scheme kRhs = {4, "rhs_"};
constexpr Scheme kOut = {6, "output_"};

// ---- From one scale to another.

// multiplier / 2^shift, with 31 significant bits in the multiplier.
struct FixedPoint {
  int64_t multiplier;
  int shift;
};

FixedPoint ToFixedPoint(double factor) {
  constexpr int kBits = 31;
  int exponent = 0;
  int64_t multiplier = std::llround(std::ldexp(std::frexp(factor, &exponent), kBits));
  if (multiplier == int64_t{1} << kBits) {
    multiplier /= 2;
    ++exponent;
  }
  if (exponent < -kBits) return {0, kBits};
  if (exponent >= kBits) return {std::numeric_limits<int32_t>::max(), 1};
  return {multiplier, kBits - exponent};
}

// Steps of the product of the scales `from`, as the nearest number of steps of the scale `to`. The
// scales that are vectors all run along `axis` of `steps`.
Value Rescaled(Lowering& op, Value steps, absl::Span<const Scheme> from, const Scheme& to,
               int64_t axis) {
  const int64_t count = axis == kPerTensor ? 1 : steps.dim(axis);
  Tensor multipliers(kI64, {count});
  Tensor shifts(kI64, {count});
  const auto scale = [&](const Scheme& scheme, int64_t i) {
    const Tensor& scales = op.constant(scheme.scales);
    return scales.Float(scales.size() == 1 ? 0 : i);
  };
  for (int64_t i = 0; i < count; ++i) {
    double product = 1;
    for (const Scheme& scheme : from) product *= scale(scheme, i);
    const FixedPoint factor = ToFixedPoint(product / scale(to, i));
    multipliers.SetInt(i, factor.multiplier);
    shifts.SetInt(i, factor.shift);
  }
  const Value multiplier = AlongAxis(op.builder().Constant(multipliers), axis, steps.rank());
  const Value shift = AlongAxis(op.builder().Constant(shifts), axis, steps.rank());
  const Value half = ShiftLeft(1, shift - 1);
  return Clamp(std::numeric_limits<int32_t>::min(),
               ShiftRightArithmetic(Convert(steps, kI64) * multiplier + half, shift),
               std::numeric_limits<int32_t>::max());
}

// The axis along which either of two schemes varies.
int64_t CommonAxis(int64_t from, int64_t to) {
  Require(Compatible(from, to), "the quantization axis cannot change from {} to {}", from, to);
  return std::max(from, to);
}

// ---- One tensor.

Shapes ConversionShape(Op& op) {
  kOnly.Check(op, op.shape(0));
  return op.shape(0);
}

Results LowerQuantize(Lowering& op) {
  const Value x = op.input(0);
  return kOnly.Levels(op, Convert(Floor(x * (1 / kOnly.Scales(op, x.rank())) + 0.5), kI32));
}

Results LowerDequantize(Lowering& op) {
  const Value levels = op.input(0);
  return Convert(kOnly.Steps(op, levels), kF32) * kOnly.Scales(op, levels.rank());
}

Shapes RequantizeShape(Op& op) {
  kBefore.Check(op, op.shape(0));
  kAfter.Check(op, op.shape(0));
  return op.shape(0);
}

Results LowerRequantize(Lowering& op) {
  const int64_t axis = CommonAxis(kBefore.Axis(op), kAfter.Axis(op));
  return kAfter.Levels(op, Rescaled(op, kBefore.Steps(op, op.input(0)), {kBefore}, kAfter, axis));
}

Shapes ClipShape(Op& op) {
  kClipped.Check(op, op.shape(0));
  CheckParameters(op, 1, op.shape(0), kClipped.Axis(op));
  return op.shape(0);
}

Results LowerClip(Lowering& op) {
  const Value x = op.input(0);
  const auto bound = [&](int input) {
    return AlongAxis(op.input(input), kClipped.Axis(op), x.rank());
  };
  return Min(Max(x, bound(1)), bound(2));
}

// ---- Two tensors.

Shapes WithSchemesChecked(Op& op, const Shape& result) {
  kLhs.Check(op, op.shape(0));
  kRhs.Check(op, op.shape(1));
  kOut.Check(op, result);
  return result;
}

Shapes AddShape(Op& op) {
  return WithSchemesChecked(op, BroadcastShapes(op.shape(0), op.shape(1)));
}

Results LowerAdd(Lowering& op) {
  const Dims& dims = op.output_dims();
  const auto term = [&](int input, const Scheme& scheme) {
    const Value levels = op.input(input);
    int64_t axis = scheme.Axis(op);
    if (axis != kPerTensor) axis += std::ssize(dims) - levels.rank();
    return Rescaled(op, BroadcastTo(scheme.Steps(op, levels), dims), {scheme}, kOut,
                    CommonAxis(axis, kOut.Axis(op)));
  };
  return kOut.Levels(op, term(0, kLhs) + term(1, kRhs));
}

// Of the factors of a product, only the second may vary, along the features that it puts out.
void CheckFactors(const Op& op, int64_t rhs_features, int64_t output_features) {
  Require(kLhs.Axis(op) == kPerTensor, "lhs_quantization_axis must be -1");
  Require(Compatible(kRhs.Axis(op), rhs_features), "rhs_quantization_axis must be -1 or {}",
          rhs_features);
  Require(Compatible(kOut.Axis(op), output_features), "output_quantization_axis must be -1 or {}",
          output_features);
}

Value ProductLevels(Lowering& op, Value steps, int64_t features) {
  const int64_t axis = kRhs.Axis(op) == kPerTensor ? kOut.Axis(op) : features;
  return kOut.Levels(op, Rescaled(op, steps, {kLhs, kRhs}, kOut, axis));
}

Shapes DotShape(Op& op) {
  const Shape lhs = op.shape(0, 2);
  const Shape rhs = op.shape(1, 2);
  Require(Compatible(lhs.dim(1), rhs.dim(0)), "{} cannot be multiplied by {}", lhs, rhs);
  CheckFactors(op, 1, 1);
  return WithSchemesChecked(op, Dims{lhs.dim(0), rhs.dim(1)});
}

Results LowerDot(Lowering& op) {
  const Value steps = Dot(kLhs.Steps(op, op.input(0)), kRhs.Steps(op, op.input(1)),
                          {.lhs_contracting = {1}, .rhs_contracting = {0}});
  return ProductLevels(op, steps, 1);
}

// ---- Convolution.

// Reads a UniformQuantizedConvolutionDimensionNumbersAttr. Each of its three tensors has two
// single axes and a list of spatial ones, in fields 1 to 3, 4 to 6 and 7 to 9.
ConvDims ParseAxes(std::string_view bytes) {
  ConvDims axes;
  const std::array singles = {&axes.input_batch,          &axes.input_feature,
                              &axes.kernel_input_feature, &axes.kernel_output_feature,
                              &axes.output_batch,         &axes.output_feature};
  const std::array lists = {&axes.input_spatial, &axes.kernel_spatial, &axes.output_spatial};
  try {
    protozero::pbf_reader message(bytes.data(), bytes.size());
    while (message.next()) {
      const size_t tensor = (message.tag() - 1) / 3;
      const size_t place = (message.tag() - 1) % 3;
      const bool known = tensor < lists.size();
      if (known && message.wire_type() == protozero::pbf_wire_type::varint) {
        (place < 2 ? *singles.at((2 * tensor) + place) : lists.at(tensor)->emplace_back()) =
            message.get_int64();
      } else if (known && place == 2 &&
                 message.wire_type() == protozero::pbf_wire_type::length_delimited) {
        for (const int64_t axis : message.get_packed_int64()) lists.at(tensor)->push_back(axis);
      } else {
        message.skip();
      }
    }
  } catch (const protozero::exception& error) {
    Fail("dimension_numbers cannot be read: {}", error.what());
  }
  return axes;
}

// Without dimension numbers, the layouts are NCHW and OIHW.
ConvDims ConvolutionAxes(const Op& op, int rank) {
  const std::string_view bytes = op.attr("dimension_numbers").string();
  const Dims spatial = Sequence(2, rank);
  ConvDims axes =
      bytes.empty() ? ConvDims{0, 1, spatial, 1, 0, spatial, 0, 1, spatial} : ParseAxes(bytes);
  for (const Dims& order :
       {Joined({axes.input_batch, axes.input_feature}, axes.input_spatial),
        Joined({axes.kernel_input_feature, axes.kernel_output_feature}, axes.kernel_spatial),
        Joined({axes.output_batch, axes.output_feature}, axes.output_spatial)}) {
    Require(std::ssize(order) == rank && IsPermutation(order),
            "dimension_numbers gives the axes {} for a tensor of rank {}", order, rank);
  }
  axes.feature_groups = op.attr("feature_group_count").integer();
  axes.batch_groups = op.attr("batch_group_count").integer();
  Require(std::min(axes.feature_groups, axes.batch_groups) == 1,
          "of feature_group_count and batch_group_count, one must be 1 and the other positive");
  return axes;
}

// A list of `count` numbers, none below `least`. An empty list has `least` throughout.
Dims ListAttr(const Op& op, std::string_view key, size_t count, int64_t least) {
  const Ints values = op.attr(key).integers();
  if (values.empty()) return Dims(count, least);
  Require(values.size() == count && std::ranges::min(values) >= least,
          "{} is {}, but must have {} entries, none below {}", key, values, count, least);
  return {values.begin(), values.end()};
}

// From the first element to the last, once they are `dilation` apart.
int64_t Dilated(int64_t size, int64_t dilation) {
  return size <= 0 ? size : AddSizes(MultiplySizes(size - 1, dilation), 1);
}

struct ConvolutionGeometry {
  ConvDims axes;
  Window window;
  Dims output;
};

ConvolutionGeometry GeometryOf(const Op& op, int rank) {
  const Shape lhs = op.shape(0, rank);
  const Shape rhs = op.shape(1, rank);
  const size_t count = rank - 2;
  ConvolutionGeometry geometry = {ConvolutionAxes(op, rank), Window(count), Dims(rank)};
  const ConvDims& axes = geometry.axes;
  const int64_t batch = lhs.dim(axes.input_batch);
  const int64_t features = rhs.dim(axes.kernel_output_feature);
  const auto divides = [](int64_t groups, int64_t size) {
    return size == kUnknown || size % groups == 0;
  };
  Require(Compatible(lhs.dim(axes.input_feature),
                     MultiplySizes(rhs.dim(axes.kernel_input_feature), axes.feature_groups)) &&
              divides(axes.batch_groups, batch) &&
              divides(axes.feature_groups * axes.batch_groups, features),
          "an input {} and a kernel {} do not fit {} groups of features and {} of the batch", lhs,
          rhs, axes.feature_groups, axes.batch_groups);
  geometry.output[axes.output_batch] = batch == kUnknown ? batch : batch / axes.batch_groups;
  geometry.output[axes.output_feature] = features;

  const std::string_view padding = op.attr("padding").string();
  Require(padding == "SAME" || padding == "VALID" || padding == "EXPLICIT",
          "padding must be SAME, VALID or EXPLICIT, but is \"{}\"", padding);
  const Dims strides = ListAttr(op, "window_strides", count, 1);
  const Dims lhs_dilation = ListAttr(op, "lhs_dilation", count, 1);
  const Dims rhs_dilation = ListAttr(op, "rhs_dilation", count, 1);
  const Dims edges = ListAttr(op, "explicit_padding", 2 * count, 0);
  for (size_t i = 0; i < count; ++i) {
    WindowAxis& axis = geometry.window[i];
    axis = {
        .stride = strides[i], .window_dilation = rhs_dilation[i], .base_dilation = lhs_dilation[i]};
    const int64_t size = Dilated(lhs.dim(axes.input_spatial[i]), lhs_dilation[i]);
    const int64_t span = Dilated(rhs.dim(axes.kernel_spatial[i]), rhs_dilation[i]);
    Require(span != 0, "the kernel {} has an empty spatial axis", rhs);
    int64_t& places = geometry.output[axes.output_spatial[i]] = kUnknown;
    if (size == kUnknown || span == kUnknown) continue;
    if (padding == "EXPLICIT") {
      axis.pad_low = edges[2 * i];
      axis.pad_high = edges[(2 * i) + 1];
    } else if (padding == "SAME" && size > 0) {
      const int64_t total = std::max<int64_t>(span - 1 - ((size - 1) % axis.stride), 0);
      axis.pad_low = total / 2;
      axis.pad_high = total - axis.pad_low;
    }
    const int64_t padded = AddSizes(size, AddSizes(axis.pad_low, axis.pad_high));
    places = padded < span ? 0 : ((padded - span) / axis.stride) + 1;
  }
  return geometry;
}

Shapes ConvolutionShape(Op& op) {
  const int rank = std::max(op.shape_at_least(0, 2).rank(), op.shape_at_least(1, 2).rank());
  if (rank == kUnknown) return Shape();
  const ConvolutionGeometry geometry = GeometryOf(op, rank);
  CheckFactors(op, geometry.axes.kernel_output_feature, geometry.axes.output_feature);
  return WithSchemesChecked(op, geometry.output);
}

// The zero points are taken out first, so padding and holes stand for real zeros.
Results LowerConvolution(Lowering& op) {
  const ConvolutionGeometry geometry = GeometryOf(op, op.input(0).rank());
  const Value steps = Convolution(kLhs.Steps(op, op.input(0)), kRhs.Steps(op, op.input(1)),
                                  geometry.axes, geometry.window);
  return ProductLevels(op, steps, geometry.axes.output_feature);
}

// Scales that become fixed-point multipliers are needed at compile time.
constexpr OpSpec Uniform(std::string_view name, ShapeRule shape, LowerRule lower,
                         InputSet constant_inputs = {}) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = constant_inputs,
          .shape = shape,
          .lower = lower};
}
constexpr InputSet kBinaryScales = {kLhs.scales, kRhs.scales, kOut.scales};

constexpr OpSpec kOps[] = {
    Uniform("UniformQuantize", ConversionShape, LowerQuantize),
    Uniform("UniformDequantize", ConversionShape, LowerDequantize),
    Uniform("UniformRequantize", RequantizeShape, LowerRequantize, {kBefore.scales, kAfter.scales}),
    Uniform("UniformQuantizedClipByValue", ClipShape, LowerClip),
    Uniform("UniformQuantizedAdd", AddShape, LowerAdd, kBinaryScales),
    Uniform("UniformQuantizedDot", DotShape, LowerDot, kBinaryScales),
    Uniform("UniformQuantizedConvolution", ConvolutionShape, LowerConvolution, kBinaryScales),
};

}  // namespace

OpFamily UniformQuantizeOps() { return kOps; }

}  // namespace trestle::ops

// Convolutions and their gradients. A filter is [spatial..., inputs of one group, outputs]; a
// depthwise one is [spatial..., inputs, outputs of one input].

#include <cstdint>
#include <string_view>
#include <utility>

#include "ops/nn/fused.h"
#include "ops/nn/window.h"
#include "ops/prelude.h"
#include "trestle/base/limits.h"

namespace trestle::ops {
namespace {

struct Kind {
  int spatial_rank = 2;
  bool depthwise = false;
  // A gradient is handed the tensor that it is the gradient for, instead of that tensor's sizes.
  bool takes_tensor = false;
};

constexpr Kind k2D;
constexpr Kind k3D{.spatial_rank = 3};
constexpr Kind kDepthwise{.depthwise = true};
constexpr Kind k2DOfTensor{.takes_tensor = true};
constexpr Kind k3DOfTensor{.spatial_rank = 3, .takes_tensor = true};

// The forward convolution, which its gradients start from too.
struct Conv {
  Conv(const Op& op, Kind kind, Ints input, Ints filter_dims)
      : layout(ImageLayout::Of(op, kind.spatial_rank)), taps(filter_dims.first(kind.spatial_rank)) {
    const int64_t channels = input[layout.channel_axis()];
    const int64_t filter_inputs = filter_dims[kind.spatial_rank];
    outputs = filter_dims.back();
    if (kind.depthwise) {
      Require(Compatible(channels, filter_inputs), "the input has {} channels, but the filter {}",
              channels, filter_inputs);
      groups = Merge(channels, filter_inputs);
      outputs = MultiplySizes(groups, outputs);
    } else if (channels > 0 && filter_inputs != kUnknown) {
      Require(filter_inputs > 0 && channels % filter_inputs == 0,
              "the input has {} channels, which is no multiple of the filter's {}", channels,
              filter_inputs);
      groups = channels / filter_inputs;
      Require(outputs == kUnknown || outputs % groups == 0,
              "the filter's {} outputs cannot be shared among {} groups", outputs, groups);
    }
    const bool dilated = !op.attr("dilations").integers().empty();
    sliding = Slide(op, input, layout.Arrange(1, taps, 1), layout.SpatialAttr(op, "strides"),
                    dilated ? layout.SpatialAttr(op, "dilations") : Ints());
    for (const int axis : {0, layout.channel_axis()}) {
      Require(sliding.window[axis].pad_low == 0 && sliding.window[axis].pad_high == 0,
              "explicit_paddings must be 0 for the batch and for the channels");
    }
    sliding.output[layout.channel_axis()] = outputs;
  }

  int64_t inputs() const { return sliding.input[layout.channel_axis()]; }
  bool is_empty() const { return Product(sliding.input) == 0 || Product(sliding.output) == 0; }

  Window SpatialPart(Window window) const {
    window.erase(window.begin() + layout.channel_axis());
    window.erase(window.begin());
    return window;
  }

  ConvDims ForwardDims() const {
    return {.input_feature = layout.channel_axis(),
            .input_spatial = layout.spatial_axes(),
            .kernel_input_feature = layout.spatial_rank,
            .kernel_output_feature = layout.spatial_rank + 1,
            .kernel_spatial = Sequence(0, layout.spatial_rank),
            .output_feature = layout.channel_axis(),
            .output_spatial = layout.spatial_axes(),
            .feature_groups = groups};
  }

  ImageLayout layout;
  Ints taps;  // Borrows the filter's sizes.
  int64_t groups = kUnknown;
  int64_t outputs = 0;
  Sliding sliding;
};

Dims DimsOf(const Op& op, int input, Kind kind) {
  return op.shape(input, kind.spatial_rank + 2).dims();
}

// ---- Forward.

template <Kind kKind>
Shapes ForwardShape(Op& op) {
  return Conv(op, kKind, DimsOf(op, 0, kKind), DimsOf(op, 1, kKind)).sliding.output;
}

Value Convolve(const Lowering& op, Kind kind, Value x) {
  const Value filter = op.input(1);
  const Conv conv(op, kind, x.dims(), filter.dims());
  if (conv.is_empty()) return op.builder().Scalar(x.type(), 0, conv.sliding.output);
  const Dims grouped = Joined(conv.taps, {conv.inputs() / conv.groups, conv.outputs});
  return Convolution(x, Reshape(filter, grouped), conv.ForwardDims(),
                     conv.SpatialPart(conv.sliding.window));
}

template <Kind kKind>
Results Forward(Lowering& op) {
  return Convolve(op, kKind, op.input(0));
}

// Conv takes any number of batch axes, and as many spatial ones as its strides say.
Kind KindOfGeneral(const Op& op) {
  const Ints strides = op.attr("strides").integers();
  Require(strides.size() >= 3 && strides.size() <= 5, "strides is {}, but must have 3 to 5 entries",
          strides);
  return {.spatial_rank = static_cast<int>(strides.size()) - 2};
}

Dims WithOneBatchAxis(Ints dims, Kind kind) {
  const size_t image_rank = kind.spatial_rank + 1;
  return Joined({Product(dims.first(dims.size() - image_rank))}, dims.last(image_rank));
}

Shapes GeneralShape(Op& op) {
  const Kind kind = KindOfGeneral(op);
  const int64_t batch_rank = op.attr("batch_dims").integer();
  Require(batch_rank >= 0 && batch_rank <= kMaxRank, "batch_dims is {}, which is no rank",
          batch_rank);
  const Dims input = op.shape(0, static_cast<int>(batch_rank) + kind.spatial_rank + 1).dims();
  const Dims filter = DimsOf(op, 1, kind);
  const Conv conv(op, kind, WithOneBatchAxis(input, kind), filter);
  return Joined(Ints(input).first(batch_rank), Ints(conv.sliding.output).subspan(1));
}

Results General(Lowering& op) {
  const Kind kind = KindOfGeneral(op);
  const Value x = Reshape(op.input(0), WithOneBatchAxis(op.shape(0).dims(), kind));
  return Reshape(Convolve(op, kind, x), op.output_dims());
}

// Only the GPU's int8 kernel takes the other formats.
bool HasPlainFormats(const Op& op) {
  const Attr* filter_format = op.find_attr("filter_format");
  return op.attr("data_format").string() != "NCHW_VECT_C" &&
         (filter_format == nullptr || filter_format->string() == "HWIO");
}

template <Kind kKind>
Shapes FusedShape(Op& op) {
  return HasPlainFormats(op) ? ForwardShape<kKind>(op) : Shape();
}

template <Kind kKind>
Results Fused(Lowering& op) {
  Require(HasPlainFormats(op), Cause::kUnsupported,
          "only plain data formats, with an HWIO filter, can be lowered");
  const Attr* pads = op.find_attr("padding_list");
  Require(pads == nullptr || pads->integers().empty(), Cause::kUnsupported,
          "padding_list belongs to oneDNN's kernel, and cannot be lowered");
  return ApplyFusedOps(op, Convolve(op, kKind, op.input(0)),
                       ImageLayout::Of(op, kKind.spatial_rank).channel_axis());
}

// ---- Gradients. Input 2 is the gradient of the output.

Dims SizesFrom(Op& op, int input, Kind kind) {
  if (kind.takes_tensor) return DimsOf(op, input, kind);
  op.shape(input, 1);
  const Shape sizes = op.known_shape(input);
  Require(!sizes.has_rank() || sizes.rank() == kind.spatial_rank + 2,
          "{} is {}, but must have {} entries", op.InputName(input), sizes, kind.spatial_rank + 2);
  return (sizes.has_rank() ? sizes : Shape::OfRank(kind.spatial_rank + 2)).dims();
}

void CheckOutputGradient(const Op& op, Kind kind, Ints input, Ints filter) {
  const Shape output = Conv(op, kind, input, filter).sliding.output;
  Require(Compatible(output, op.shape(2)), "{} has shape {}, but the convolution gives {}",
          op.InputName(2), op.shape(2), output);
}

template <Kind kKind>
Shapes InputGradientShape(Op& op) {
  const Dims filter = DimsOf(op, 1, kKind);
  const int64_t batch = DimsOf(op, 2, kKind)[0];
  Dims input;
  if (!kKind.takes_tensor && op.shape(0, 1).dim(0) == kKind.spatial_rank) {
    input = ImageLayout::Of(op, kKind.spatial_rank)
                .Arrange(batch, op.known_shape(0).dims(), filter[kKind.spatial_rank]);
  } else {
    input = SizesFrom(op, 0, kKind);
  }
  CheckOutputGradient(op, kKind, input, filter);
  input[0] = Merge(input[0], batch);
  return input;
}

// The transposed window, with the filter mirrored and its inputs and outputs exchanged.
template <Kind kKind>
Results InputGradient(Lowering& op) {
  constexpr int kRank = kKind.spatial_rank;
  Value filter = op.input(1);
  const Conv conv(op, kKind, op.output_dims(), op.shape(1).dims());
  if (conv.is_empty()) return op.builder().Scalar(filter.type(), 0, op.output_dims());
  if (conv.groups > 1 && !kKind.depthwise) {
    const int64_t share = conv.outputs / conv.groups;
    filter = Reshape(filter, Joined(conv.taps, {filter.dim(kRank), conv.groups, share}));
    filter = Transpose(filter, Joined(Sequence(0, kRank), {kRank + 1, kRank, kRank + 2}));
    filter = Reshape(filter, Joined(conv.taps, {conv.inputs(), share}));
  }
  ConvDims dims = conv.ForwardDims();
  std::swap(dims.kernel_input_feature, dims.kernel_output_feature);
  return Convolution(op.input(2), Reverse(filter, dims.kernel_spatial), dims,
                     conv.SpatialPart(Transposed(conv.sliding).window));
}

template <Kind kKind>
Shapes FilterGradientShape(Op& op) {
  Dims filter = SizesFrom(op, 1, kKind);
  CheckOutputGradient(op, kKind, DimsOf(op, 0, kKind), filter);
  return filter;
}

// The output's gradient slides over the input, summing over the batch. Each place is one tap of
// the filter, so strides and dilations change roles.
template <Kind kKind>
Results FilterGradient(Lowering& op) {
  const Value x = op.input(0);
  const Conv conv(op, kKind, x.dims(), op.output_dims());
  if (conv.is_empty()) return op.builder().Scalar(x.type(), 0, op.output_dims());
  Window window = conv.sliding.window;
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const int64_t last_read =
        ((conv.sliding.output[i] - 1) * axis.stride) + ((axis.size - 1) * axis.window_dilation);
    axis.pad_high = last_read + 1 - axis.pad_low - conv.sliding.input[i];
    std::swap(axis.stride, axis.window_dilation);
  }
  const ConvDims dims = {.input_batch = conv.layout.channel_axis(),
                         .input_spatial = conv.layout.spatial_axes(),
                         .kernel_output_feature = conv.layout.channel_axis(),
                         .kernel_spatial = conv.layout.spatial_axes(),
                         .output_batch = kKind.spatial_rank,
                         .output_feature = kKind.spatial_rank + 1,
                         .output_spatial = Sequence(0, kKind.spatial_rank),
                         .batch_groups = conv.groups};
  return Reshape(Convolution(x, op.input(2), dims, conv.SpatialPart(window)), op.output_dims());
}

template <Kind kKind>
constexpr OpSpec ForwardRow(std::string_view name) {
  return {.name = name, .tier = kPreferred, .shape = ForwardShape<kKind>, .lower = Forward<kKind>};
}

template <Kind kKind>
constexpr OpSpec FusedRow(std::string_view name) {
  return {.name = name,
          .tier = kFallback,
          .types = kFloats,
          .shape = FusedShape<kKind>,
          .lower = Fused<kKind>};
}

// The row of the gradient for input `kFor` of the convolution.
template <Kind kKind, int kFor>
constexpr OpSpec GradientRow(std::string_view name, Tier tier) {
  return {.name = name,
          .tier = tier,
          .constant_inputs = kKind.takes_tensor ? InputSet() : InputSet{kFor},
          .shape_inputs = kKind.takes_tensor ? InputSet{kFor} : InputSet(),
          .shape = kFor == 0 ? InputGradientShape<kKind> : FilterGradientShape<kKind>,
          .lower = kFor == 0 ? InputGradient<kKind> : FilterGradient<kKind>};
}

constexpr OpSpec kOps[] = {
    {.name = "Conv", .tier = kFallback, .shape = GeneralShape, .lower = General},
    ForwardRow<k2D>("Conv2D"),
    ForwardRow<k3D>("Conv3D"),
    ForwardRow<kDepthwise>("DepthwiseConv2dNative"),
    FusedRow<k2D>("_FusedConv2D"),
    FusedRow<k3D>("_FusedConv3D"),
    FusedRow<kDepthwise>("_FusedDepthwiseConv2dNative"),
    GradientRow<k2D, 0>("Conv2DBackpropInput", kPreferred),
    GradientRow<k2D, 1>("Conv2DBackpropFilter", kPreferred),
    GradientRow<k2DOfTensor, 0>("Conv2DBackpropInputV2", kFallback),
    GradientRow<k2DOfTensor, 1>("Conv2DBackpropFilterV2", kFallback),
    GradientRow<k3DOfTensor, 0>("Conv3DBackpropInput", kFallback),
    GradientRow<k3DOfTensor, 1>("Conv3DBackpropFilter", kFallback),
    GradientRow<k3D, 0>("Conv3DBackpropInputV2", kPreferred),
    GradientRow<k3D, 1>("Conv3DBackpropFilterV2", kPreferred),
    GradientRow<kDepthwise, 0>("DepthwiseConv2dNativeBackpropInput", kFallback),
    GradientRow<kDepthwise, 1>("DepthwiseConv2dNativeBackpropFilter", kFallback),
};

}  // namespace

OpFamily ConvolutionOps() { return kOps; }

}  // namespace trestle::ops

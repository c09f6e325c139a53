#include "ops/nn/window.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "ops/array/indexing.h"

namespace trestle::ops {
namespace {

// From the first tap to the last, both included.
int64_t Span(const WindowAxis& axis) {
  if (axis.size == kUnknown) return kUnknown;
  return AddSizes(MultiplySizes(axis.size - 1, axis.window_dilation), 1);
}

int64_t PlaceCentred(WindowAxis& axis, int64_t input) {
  if (input == kUnknown) return kUnknown;
  const int64_t output = CeilDiv(input, axis.stride);
  const int64_t beyond_last_start = input - ((output - 1) * axis.stride);
  const int64_t padding = std::max<int64_t>(Span(axis) - beyond_last_start, 0);
  axis.pad_low = padding / 2;
  axis.pad_high = padding - axis.pad_low;
  return output;
}

int64_t PlaceInside(const WindowAxis& axis, int64_t input) {
  const int64_t padded = AddSizes(input, AddSizes(axis.pad_low, axis.pad_high));
  const int64_t span = Span(axis);
  if (padded == kUnknown || span == kUnknown) return kUnknown;
  if (span <= padded) return ((padded - span) / axis.stride) + 1;
  // TensorFlow's kernels round toward zero, so a window that nearly fits gives an empty output.
  Require((span - padded) / axis.stride < 2, "a window that spans {} does not fit in a size of {}",
          span, padded);
  return 0;
}

}  // namespace

ImageLayout ImageLayout::Of(const Op& op, int spatial_rank) {
  const Attr* attr = op.find_attr("data_format");
  const std::string_view format = attr == nullptr ? "" : attr->string();
  return {spatial_rank, format.starts_with("NC") || format == "CHANNELS_FIRST"};
}

Dims ImageLayout::Arrange(int64_t batch, Ints spatial, int64_t channels) const {
  return channels_first ? Joined({batch, channels}, spatial) : Joined({batch}, spatial, {channels});
}

Ints ImageLayout::SpatialAttr(const Op& op, std::string_view key) const {
  const Ints values = op.attr(key).integers();
  Require(std::ssize(values) == rank() && values[0] == 1 && values[channel_axis()] == 1,
          "{} is {}, but must have {} entries, with 1 for the batch and for the channels", key,
          values, rank());
  return values;
}

Sliding Slide(const Op& op, Ints input, Ints sizes, Ints strides, Ints dilations) {
  const size_t rank = input.size();
  Require(sizes.size() == rank && strides.size() == rank,
          "the window {} and its strides {} must have {} entries each", sizes, strides, rank);
  const std::string_view padding = op.attr("padding").string();
  Ints edges;
  if (padding == "EXPLICIT") {
    edges = op.attr("explicit_paddings").integers();
    Require(edges.size() == 2 * rank && std::ranges::min(edges) >= 0,
            "explicit_paddings is {}, but must have {} entries, none negative", edges, 2 * rank);
  }

  Sliding sliding{Dims(input.begin(), input.end()), Dims(rank), Window(rank)};
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis& axis = sliding.window[i];
    axis.size = sizes[i];
    axis.stride = strides[i];
    if (!dilations.empty()) axis.window_dilation = dilations[i];
    if (!edges.empty()) {
      axis.pad_low = edges[2 * i];
      axis.pad_high = edges[(2 * i) + 1];
    }
    Require(axis.size > 0 || axis.size == kUnknown, "the window {} must have positive sizes",
            sizes);
    Require(axis.stride > 0, "the strides {} must be positive", strides);
    Require(axis.window_dilation > 0, "the dilations {} must be positive", dilations);
    sliding.output[i] =
        padding == "SAME" ? PlaceCentred(axis, input[i]) : PlaceInside(axis, input[i]);
  }
  return sliding;
}

Sliding Transposed(const Sliding& sliding) {
  Sliding back{sliding.output, sliding.input, sliding.window};
  for (size_t i = 0; i < back.window.size(); ++i) {
    const WindowAxis& forward = sliding.window[i];
    WindowAxis& axis = back.window[i];
    axis.stride = 1;
    axis.base_dilation = sliding.output[i] > 1 ? forward.stride : 1;
    axis.pad_low = Span(forward) - 1 - forward.pad_low;
    axis.pad_high =
        sliding.input[i] + forward.pad_low - 1 - ((sliding.output[i] - 1) * axis.base_dilation);
  }
  return back;
}

Value ApplyPadding(Value x, Term fill, Window& window) {
  Dims low;
  Dims high;
  Dims interior;
  for (WindowAxis& axis : window) {
    low.push_back(std::exchange(axis.pad_low, 0));
    high.push_back(std::exchange(axis.pad_high, 0));
    interior.push_back(std::exchange(axis.base_dilation, 1) - 1);
  }
  return Pad(x, fill, low, high, interior);
}

Value FlatIndices(Value x) {
  return Reshape(x.builder().Iota(IndexType(x.size()), {x.size()}, 0), x.dims());
}

Value LowestFinite(Builder& builder, DType type) {
  return IsFloat(type) ? builder.Scalar(type, -FormatOf(type).largest) : Lowest(builder, type);
}

Value Patches(Value x, const Sliding& sliding, Term fill) {
  Builder& builder = x.builder();
  Window window = sliding.window;
  int64_t taps = 1;
  for (const WindowAxis& axis : window) taps = MultiplySizes(taps, axis.size);
  const Dims dims = Joined(sliding.output, {taps});
  if (Product(dims) == 0) return builder.Scalar(x.type(), 0, dims);

  // Each axis that the window moves along splits in two: its place, and the tap within it.
  x = ApplyPadding(x, fill, window);
  Dims tap_axes;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    const auto at = static_cast<int>(i + tap_axes.size());
    if (axis.size == 1 && axis.stride == 1) continue;
    const DType index = IndexType(x.dim(at));
    const Dims grid = {sliding.output[i], axis.size};
    const Value positions = (builder.Iota(index, grid, 0) * axis.stride) +
                            (builder.Iota(index, grid, 1) * axis.window_dilation);
    x = Take(x, positions, at);
    tap_axes.push_back(at + 1);
  }
  return Reshape(Transpose(x, Joined(OtherAxes(tap_axes, x.rank()), tap_axes)), dims);
}

}  // namespace trestle::ops

// How a window slides over an image or a volume: the geometry of convolutions, pools and patches.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/prelude.h"

namespace trestle::ops {

// Where a data format puts its axes. The batch always comes first.
struct ImageLayout {
  // From the attribute `data_format`; channels last without one.
  static ImageLayout Of(const Op& op, int spatial_rank);

  int rank() const { return spatial_rank + 2; }
  int channel_axis() const { return channels_first ? 1 : spatial_rank + 1; }
  int first_spatial_axis() const { return channels_first ? 2 : 1; }
  Dims spatial_axes() const {
    return Sequence(first_spatial_axis(), first_spatial_axis() + spatial_rank);
  }
  Dims Arrange(int64_t batch, Ints spatial, int64_t channels) const;
  // The attribute's values, one for each axis. Fails unless the batch's and the channels' are 1.
  Ints SpatialAttr(const Op& op, std::string_view key) const;

  int spatial_rank = 2;
  bool channels_first = false;
};

// A window on every axis of an array, batch and channels included.
struct Sliding {
  Dims input;
  Dims output;    // The number of places that the window takes.
  Window window;  // Meaningful only where the sizes are known.
};

// Places a window as the attributes `padding` and `explicit_paddings` say. Sizes may be kUnknown,
// and no dilations means that all are 1.
Sliding Slide(const Op& op, Ints input, Ints sizes, Ints strides, Ints dilations = {});

// The window that slides over the output and, for each element of the input, meets the outputs
// which read that element, from its last tap to its first.
Sliding Transposed(const Sliding& sliding);

// x with the window's edges and holes filled in. That leaves `window` with neither.
Value ApplyPadding(Value x, Term fill, Window& window);

// Each element's row-major position in x.
Value FlatIndices(Value x);

// Where TensorFlow's kernels start their search for a window's maximum.
Value LowestFinite(Builder& builder, DType type);

// All that the window sees: the output's axes, then one that lists the taps in row-major order.
// Elements are copied, so an infinity or a NaN stays in the patches that hold it.
Value Patches(Value x, const Sliding& sliding, Term fill);

}  // namespace trestle::ops

// Ops that look at each tap of a window: patch extraction and morphological dilation.

#include <cstdint>

#include "ops/array/indexing.h"
#include "ops/math/widen.h"
#include "ops/nn/window.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

template <int kSpatialRank>
Sliding PatchWindow(const Op& op) {
  const ImageLayout layout{kSpatialRank};
  const Ints sizes = layout.SpatialAttr(op, "ksizes");
  Require(Product(sizes) > 0, "ksizes {} must be positive", sizes);
  return Slide(op, op.shape(0, layout.rank()).dims(), sizes, layout.SpatialAttr(op, "strides"),
               kSpatialRank == 2 ? layout.SpatialAttr(op, "rates") : Ints());
}

template <int kSpatialRank>
Shapes ExtractShape(Op& op) {
  Dims dims = PatchWindow<kSpatialRank>(op).output;
  dims.back() = MultiplySizes(dims.back(), Product(op.attr("ksizes").integers()));
  return dims;
}

template <int kSpatialRank>
Results Extract(Lowering& op) {
  const Value patches = Patches(op.input(0), PatchWindow<kSpatialRank>(op), 0);
  return Reshape(SwapLastTwoAxes(patches), op.output_dims());
}

// ---- Dilation: the largest sum of a pixel and a tap of the filter [rows, columns, channels].

Sliding DilationWindow(const Op& op) {
  const ImageLayout layout;
  const Dims filter = op.shape(1, 3).dims();
  Dims input = op.shape(0, 4).dims();
  Require(Compatible(input[3], filter[2]), "the input has {} channels, but the filter {}", input[3],
          filter[2]);
  input[3] = Merge(input[3], filter[2]);
  return Slide(op, input, {1, filter[0], filter[1], 1}, layout.SpatialAttr(op, "strides"),
               layout.SpatialAttr(op, "rates"));
}

// The filter's elements, lined up with the patches.
Value ByTap(Value filter) {
  return SwapLastTwoAxes(Reshape(filter, {filter.dim(0) * filter.dim(1), filter.dim(2)}));
}

struct Dilation {
  explicit Dilation(const Lowering& op) {
    const Value x = op.input(0);
    const Sliding sliding = DilationWindow(op);
    const Value lowest = LowestFinite(op.builder(), x.type());
    pixels = Patches(FlatIndices(x), sliding, -1);
    sums = Patches(x, sliding, 0) + ByTap(op.input(1));
    // TensorFlow's kernel passes over padding, and over NaN.
    sums = Select(Ge(pixels, 0) & Gt(sums, lowest), sums, lowest);
    largest = Reduce(sums, Combiner::kMax, {4});
  }

  Value pixels;  // The flat index that each tap reads; -1 in the padding.
  Value sums;
  Value largest;
};

template <int kFor>
Shapes DilationGradientShape(Op& op) {
  const Sliding sliding = DilationWindow(op);
  Require(Compatible(op.shape(2), sliding.output), "{} has shape {}, but the dilation gives {}",
          op.InputName(2), op.shape(2), Shape(sliding.output));
  return kFor == 0 ? sliding.input : op.shape(1, 3);
}

// Each output's gradient goes to the pixel, or the tap, of its first largest sum.
template <int kFor>
Results DilationGradient(Lowering& op) {
  const Dilation dilation(op);
  const Value like = op.input(kFor);
  const Value places = kFor == 0 ? dilation.pixels : ByTap(FlatIndices(like));
  const Value wins = Ge(dilation.pixels, 0) & Eq(dilation.sums, InsertAxis(dilation.largest, 4));
  const Value first = Reduce(Select(wins, places, like.size()), Combiner::kMin, {4});
  const Value dy = Widen(op.input(2));
  const Value sums =
      Put(op.builder().Scalar(dy.type(), 0, {like.size()}), first, dy, Combiner::kAdd);
  return Convert(Reshape(sums, like.dims()), like.type());
}

constexpr OpSpec kOps[] = {
    {.name = "ExtractImagePatches",
     .tier = kFallback,
     .shape = ExtractShape<2>,
     .lower = Extract<2>},
    {.name = "ExtractVolumePatches",
     .tier = kFallback,
     .shape = ExtractShape<3>,
     .lower = Extract<3>},
    {.name = "Dilation2D",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes { return DilationWindow(op).output; },
     .lower = [](Lowering& op) -> Results { return Dilation(op).largest; }},
    {.name = "Dilation2DBackpropInput",
     .tier = kFallback,
     .shape = DilationGradientShape<0>,
     .lower = DilationGradient<0>},
    {.name = "Dilation2DBackpropFilter",
     .tier = kFallback,
     .shape = DilationGradientShape<1>,
     .lower = DilationGradient<1>},
};

}  // namespace

OpFamily PatchOps() { return kOps; }

}  // namespace trestle::ops

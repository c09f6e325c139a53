// Ops that sample images [batch, rows, columns, channels] at positions known only at run time.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "ops/array/indexing.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// The images as a list of pixels, and the place of one in that list. Coordinates are whole floats.
Value AsPixels(Value images) {
  return Reshape(images, {Product(Ints(images.dims()).first(3)), images.dim(3)});
}

Value PixelIndex(Ints images, Value image, Value row, Value column) {
  const DType type = IndexType(Product(images.first(3)));
  return (((Convert(image, type) * images[1]) + Convert(row, type)) * images[2]) +
         Convert(column, type);
}

Value Lerp(Value low, Value high, Value fraction) { return low + ((high - low) * fraction); }

// Whether a sample exists may hang on the last bit of its position. Working in float64, and
// rounding after each step as float32 would, keeps XLA from fusing or reordering those steps.
Value Rounded(Value x) { return ReducePrecision(x, 8, 23); }

Shape SizeFrom(Op& op, int input, int64_t entries) {
  Require(Compatible(op.shape(input), Dims{entries}), "{} has shape {}, but must have {} entries",
          op.InputName(input), op.shape(input), entries);
  return Merge(op.known_shape(input), Shape::OfRank(entries));
}

// ---- Crops. A box is [top, left, bottom, right], as shares of the image that `box_ind` names.

// The samples along axis 1 or 2 of the crops, each array shaped to broadcast over the other.
struct CropAxis {
  CropAxis(Value boxes, int axis, int64_t source, int64_t target) {
    const auto edge = [&](int64_t column) {
      return Reshape(Convert(SliceAxis(boxes, 1, column, column + 1), kF64), {boxes.dim(0), 1, 1});
    };
    const Value start = edge(axis - 1);
    const Value end = edge(axis + 1);
    Dims dims = {1, 1, 1};
    dims[axis] = target;
    const Value steps = boxes.builder().Iota(kF64, dims, axis);
    Value at;
    if (target > 1) {
      const Value step = Rounded(Rounded(Rounded(end - start) * (source - 1)) / (target - 1));
      at = Rounded(start * (source - 1)) + Rounded(steps * step);
      progress = Convert(steps / (target - 1), kF32);
    } else {
      at = Rounded(start + end) * 0.5 * (source - 1);
      progress = boxes.builder().Scalar(kF32, 0.5, dims);
    }
    position = Convert(at, kF32);
    inside = Ge(position, 0) & Le(position, source - 1);
    sides = {Floor(position), Ceil(position)};
    fraction = InsertAxis(position - sides[0], 3);
  }

  Value position;
  Value inside;
  Value progress;  // From 0 at the box's start to 1 at its end.
  std::array<Value, 2> sides;
  Value fraction;  // This one also broadcasts over the channels.
};

struct Crops {
  // Input `boxes` is followed by box_ind.
  Crops(const Lowering& op, int boxes, Ints image_dims, Ints crop_dims)
      : images(image_dims),
        image(Reshape(op.input(boxes + 1), {crop_dims[0], 1, 1})),
        y(op.input(boxes), 1, images[1], crop_dims[1]),
        x(op.input(boxes), 2, images[2], crop_dims[2]),
        inside(InsertAxis(y.inside & x.inside, 3)),
        nearest(op.attr("method").string() == "nearest") {}

  Value Nearest() const {
    return PixelIndex(images, image, RoundAway(y.position), RoundAway(x.position));
  }
  // The corners count from the top left, row by row.
  Value Corner(int corner) const {
    return PixelIndex(images, image, y.sides[corner / 2], x.sides[corner % 2]);
  }
  std::array<Value, 4> ReadCorners(Value pixels) const {
    std::array<Value, 4> corners;
    for (int i = 0; i < 4; ++i) corners[i] = Convert(Take(pixels, Corner(i)), kF32);
    return corners;
  }

  Ints images;
  Value image;
  CropAxis y;
  CropAxis x;
  Value inside;
  bool nearest;
};

// The shape of crops of `size`, for the boxes in input `boxes` and the one after it.
Shape CropsShape(const Op& op, int boxes, const Shape& images, const Shape& size) {
  const Shape expected = Dims{op.shape(boxes + 1, 1).dim(0), 4};
  Require(Compatible(op.shape(boxes), expected), "boxes has shape {}, but box_ind calls for {}",
          op.shape(boxes), expected);
  Require(images.dim(1) != 0 && images.dim(2) != 0 && size.size() != 0,
          "cannot crop images {} to {}: both need rows and columns", images, size);
  return Dims{Merge(op.shape(boxes), expected).dim(0), size.dim(0), size.dim(1), images.dim(3)};
}

// Input 0 of a gradient has the shape of the crops.
Shape CropsGradientShape(const Op& op, int boxes, const Shape& images) {
  const Shape dy = op.shape(0, 4);
  return Merge(dy, CropsShape(op, boxes, images, Dims{dy.dim(1), dy.dim(2)}));
}

Results CropAndResize(Lowering& op) {
  const Crops crops(op, 1, op.shape(0).dims(), op.output_dims());
  const Value pixels = AsPixels(op.input(0));
  const double outside = op.attr("extrapolation_value").real();
  if (crops.nearest) {
    return Select(crops.inside, Convert(Take(pixels, crops.Nearest()), kF32), outside);
  }
  const auto [top_left, top_right, bottom_left, bottom_right] = crops.ReadCorners(pixels);
  return Select(crops.inside,
                Lerp(Lerp(top_left, top_right, crops.x.fraction),
                     Lerp(bottom_left, bottom_right, crops.x.fraction), crops.y.fraction),
                outside);
}

Results CropImageGradient(Lowering& op) {
  const Value dy = op.input(0);
  const Crops crops(op, 1, op.output_dims(), dy.dims());
  Value sums = AsPixels(op.builder().Scalar(kF32, 0, op.output_dims()));
  const auto add = [&](Value places, Value shares) {
    sums = Put(sums, places, Select(crops.inside, shares, 0), Combiner::kAdd);
  };
  if (crops.nearest) {
    add(crops.Nearest(), dy);
  } else {
    for (int corner = 0; corner < 4; ++corner) {
      add(crops.Corner(corner), dy * (corner / 2 == 1 ? crops.y.fraction : 1 - crops.y.fraction) *
                                    (corner % 2 == 1 ? crops.x.fraction : 1 - crops.x.fraction));
    }
  }
  return Convert(Reshape(sums, op.output_dims()), op.output_type());
}

Results CropBoxesGradient(Lowering& op) {
  const Value dy = op.input(0);
  const Value images = op.input(1);
  const Crops crops(op, 2, op.shape(1).dims(), dy.dims());
  const auto [top_left, top_right, bottom_left, bottom_right] = crops.ReadCorners(AsPixels(images));
  const auto pull = [&](Value slope, int axis) {
    return Reduce(Select(crops.inside, slope * dy, 0), Combiner::kAdd, {3}) *
           (images.dim(axis) - 1);
  };
  const Value down =
      pull(Lerp(bottom_left - top_left, bottom_right - top_right, crops.x.fraction), 1);
  const Value right =
      pull(Lerp(top_right - top_left, bottom_right - bottom_left, crops.y.fraction), 2);
  Values edges = {down * (1 - crops.y.progress), right * (1 - crops.x.progress),
                  down * crops.y.progress, right * crops.x.progress};
  for (Value& edge : edges) edge = InsertAxis(Reduce(edge, Combiner::kAdd, {1, 2}), 1);
  return Concat(edges, 1);
}

// ---- Projective transforms. Eight coefficients, for each image or for all, map an output pixel
// (x, y) to (a x + b y + c, d x + e y + f) / (g x + h y + 1) in the input.

Shapes TransformShape(Op& op) {
  const Shape images = op.shape(0, 4);
  const Shape transforms = op.shape(1, 2);
  Require(Compatible(transforms.dim(1), 8) &&
              (transforms.dim(0) == 1 || Compatible(transforms.dim(0), images.dim(0))),
          "transforms has shape {}, but must hold 8 numbers for each of the images {}, or for all",
          transforms, images);
  if (op.num_inputs() > 3) op.RequireScalar(3);
  const Shape size = SizeFrom(op, 2, 2);
  return Dims{images.dim(0), size.dim(0), size.dim(1), images.dim(3)};
}

// Brings a coordinate into an axis of `size` pixels, as the fill mode says.
Value FoldInside(Value at, int64_t size, std::string_view mode) {
  if (mode == "CONSTANT") return at;
  const Value before = Lt(at, 0);
  Value folded = at;
  if (mode == "REFLECT") {
    const Value rest = Abs(at) % (2 * size);
    folded = Select(before, Select(Gt(rest, size), (2 * size) - rest, rest - 1),
                    Select(Ge(rest, size), (2 * size) - 1 - rest, rest));
  } else if (mode == "WRAP") {
    // TensorFlow counts laps of size - 1 pixels, but takes off laps of `size`.
    const int64_t lap = std::max<int64_t>(size - 1, 1);
    const Value laps = RoundEven((Abs(at) - (Abs(at) % lap)) / lap);
    folded = Select(before, at + ((laps + 1) * size), at - (laps * size));
  } else {
    Require(mode == "NEAREST", "there is no fill_mode called '{}'", mode);
  }
  return Clamp(0, Select(before | Gt(at, size - 1), folded, at), size - 1);
}

Results Transform(Lowering& op) {
  Builder& builder = op.builder();
  const Value images = op.input(0);
  const Value transforms = Convert(op.input(1), kF64);
  const Ints grid = Ints(op.output_dims()).first(3);
  const auto coefficient = [&](int64_t i) {
    return InsertAxis(SliceAxis(transforms, 1, i, i + 1), 2);
  };
  const auto linear = [&](int64_t i, Term offset) {
    return Rounded(Rounded(Rounded(coefficient(i) * builder.Iota(kF64, grid, 2)) +
                           Rounded(coefficient(i + 1) * builder.Iota(kF64, grid, 1))) +
                   offset);
  };
  const Value depth = linear(6, 1);
  const std::string_view mode = op.attr("fill_mode").string();
  const Value x = FoldInside(Convert(linear(0, coefficient(2)) / depth, kF32), images.dim(2), mode);
  const Value y = FoldInside(Convert(linear(3, coefficient(5)) / depth, kF32), images.dim(1), mode);

  const Value fill =
      op.num_inputs() > 3 ? Convert(op.input(3), images.type()) : ScalarLike(images, 0);
  const auto read = [&](Value row, Value column) {
    const Value inside = Ge(row, 0) & Lt(row, images.dim(1)) & Ge(column, 0) &
                         Lt(column, images.dim(2)) & Ne(depth, 0);
    const Value places = PixelIndex(images.dims(), builder.Iota(kI32, grid, 0), row, column);
    return Select(InsertAxis(inside, 3), Take(AsPixels(images), places), fill);
  };
  const std::string_view method = op.attr("interpolation").string();
  if (method == "NEAREST") return read(RoundAway(y), RoundAway(x));
  Require(method == "BILINEAR", "there is no interpolation called '{}'", method);

  const auto blend = [](Value at, auto sample) {
    const Value low = Floor(at);
    const Value high = low + 1;
    return (InsertAxis(high - at, 3) * sample(low)) + (InsertAxis(at - low, 3) * sample(high));
  };
  const Value blended = blend(y, [&](Value row) {
    return blend(x, [&](Value column) { return Convert(read(row, column), kF32); });
  });
  return Select(InsertAxis(Eq(depth, 0), 3), fill, Convert(blended, images.type()));
}

constexpr OpSpec TransformRow(std::string_view name) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = {2},
          .shape = TransformShape,
          .lower = Transform};
}

constexpr OpSpec kOps[] = {
    {.name = "CropAndResize",
     .tier = kFallback,
     .constant_inputs = {3},
     .shape = [](Op& op) -> Shapes {
       return CropsShape(op, 1, op.shape(0, 4), SizeFrom(op, 3, 2));
     },
     .lower = CropAndResize},
    {.name = "CropAndResizeGradImage",
     .tier = kFallback,
     .constant_inputs = {3},
     .shape = [](Op& op) -> Shapes {
       Shape images = SizeFrom(op, 3, 4);
       CropsGradientShape(op, 1, images);
       return images;
     },
     .lower = CropImageGradient},
    {.name = "CropAndResizeGradBoxes",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes {
       return Dims{CropsGradientShape(op, 2, op.shape(1, 4)).dim(0), 4};
     },
     .lower = CropBoxesGradient},
    TransformRow("ImageProjectiveTransformV2"),
    TransformRow("ImageProjectiveTransformV3"),
};

}  // namespace

OpFamily WarpOps() { return kOps; }

}  // namespace trestle::ops

// Batch normalization and local response normalization, with their gradients.
#include <algorithm>
#include <string_view>

#include "ops/math/activations.h"
#include "ops/math/pointwise.h"
#include "ops/math/widen.h"

namespace trestle::ops {
namespace {

// ---- Batch normalization.

// A format has one letter for each axis.
int FormatRank(const Op& op) { return static_cast<int>(op.attr("data_format").string().size()); }
int ChannelAxis(const Op& op) {
  return static_cast<int>(op.attr("data_format").string().find('C'));
}

// The shape of the data, then that of each statistic. Inputs [first, end) have one value a channel.
Shapes DataAndChannels(Op& op, const Shape& data, int first, int end) {
  Dims dims = data.dims();
  int64_t& channels = dims[ChannelAxis(op)];
  for (int i = first; i < end; ++i) {
    const int64_t length = op.shape(i, 1).dim(0);
    if (!Compatible(length, channels)) {
      Fail("{} has {} elements, but there are {} channels", op.InputName(i), length, channels);
    }
    channels = Merge(channels, length);
  }
  return {dims, Dims{channels}, Dims{channels}};
}

// Moves between an array and its values for each channel.
class Channels {
 public:
  Channels(const Op& op, Value x)
      : dims_(x.dims()), axis_(ChannelAxis(op)), others_(OtherAxes({axis_}, x.rank())) {}

  int64_t count() const { return Product(Pick(dims_, others_)); }  // Elements in each channel.
  Value Total(Value x) const { return Sum(x, others_); }
  Value Spread(Value per_channel) const { return BroadcastInDim(per_channel, dims_, {axis_}); }

 private:
  Dims dims_;
  int64_t axis_;
  Dims others_;
};

Value InverseDeviation(const Op& op, Value variance) {
  return Rsqrt(variance + double{op.attr("epsilon").real()});
}

// Whether the estimates given as inputs 3 and 4 are read. If not, they may be empty.
bool ReadsEstimates(const Op& op) {
  return !op.attr("is_training").boolean() || op.attr("exponential_avg_factor").real() != 1;
}

// The last output of the newer ops is scratch space, whose shape is up to each device's kernel.
Shapes BatchNormShape(Op& op) {
  Shape data = op.shape(0, FormatRank(op));
  for (int side = 5; side < op.num_inputs(); ++side) data = Merge(data, op.shape(side));
  Shapes shapes = DataAndChannels(op, data, 1, ReadsEstimates(op) ? 5 : 3);
  const ShapeFact statistic = shapes.back();
  shapes.resize(5, statistic);
  return shapes;
}

// What _FusedBatchNormEx does to the normalized values.
Value Activated(Lowering& op, Value y) {
  for (int side = 5; side < op.num_inputs(); ++side) y = y + Widen(op.input(side));
  const std::string_view mode = op.attr("activation_mode").string();
  Require(mode == "Identity" || mode == "Relu",
          "activation_mode must be Identity or Relu, but is \"{}\"", mode);
  return mode == "Relu" ? Relu(y) : y;
}

// The outputs are y, the new estimates of mean and variance, and the two that y was made with.
template <bool kActivates>
Results LowerBatchNorm(Lowering& op) {
  const Value x = Widen(op.input(0));
  const Channels channels(op, x);
  const int64_t count = channels.count();
  const bool training = op.attr("is_training").boolean();
  const Value mean = training ? channels.Total(x) / count : Widen(op.input(3));
  const Value centered = x - channels.Spread(mean);
  const Value variance = training ? channels.Total(Square(centered)) / count : Widen(op.input(4));

  const Value gain = Widen(op.input(1)) * InverseDeviation(op, variance);
  Value y = centered * channels.Spread(gain) + channels.Spread(Widen(op.input(2)));
  if (kActivates) y = Activated(op, y);

  const auto estimate = [&](int input, Value seen) {
    if (!training || !ReadsEstimates(op)) return seen;
    const double weight = op.attr("exponential_avg_factor").real();
    return (1 - weight) * Widen(op.input(input)) + weight * seen;
  };
  const auto unbiased =
      static_cast<double>(count) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  const DType type = op.output_type(1);
  Results results = {Convert(y, op.type(0)), Convert(estimate(3, mean), type),
                     Convert(estimate(4, training ? variance * unbiased : variance), type),
                     Convert(mean, type), Convert(variance, type)};
  if (op.num_outputs() > 5) results.emplace_back(op.builder().Scalar(type, 0));
  return results;
}

// The last two outputs are empty.
Shapes BatchNormGradShape(Op& op) {
  Shapes shapes = DataAndChannels(op, Merge(op.shape(0, FormatRank(op)), op.shape(1)), 2, 5);
  shapes.resize(5, Dims{0});
  return shapes;
}

Results LowerBatchNormGrad(Lowering& op) {
  const Value dy = Widen(op.input(0));
  const Value empty = op.builder().Scalar(kF32, 0, {0});
  if (dy.size() == 0) {  // The statistics of no elements are NaN, and must not spread.
    const Value zeros = FullLike(op.input(2), 0);
    return {op.input(0), zeros, zeros, empty, empty};
  }
  const Channels channels(op, dy);
  const Value centered = Widen(op.input(1)) - channels.Spread(op.input(3));
  const Value inverse_deviation = InverseDeviation(op, op.input(4));
  const Value d_offset = channels.Total(dy);
  const Value d_scale = channels.Total(dy * centered) * inverse_deviation;

  // In training, x also acts through the mean and the variance.
  Value direct = dy;
  if (op.attr("is_training").boolean()) {
    direct = dy - channels.Spread(d_offset / channels.count()) -
             centered * channels.Spread(d_scale * inverse_deviation / channels.count());
  }
  const Value dx = direct * channels.Spread(op.input(2) * inverse_deviation);
  return {Convert(dx, op.type(0)), d_scale, d_offset, empty, empty};
}

constexpr OpSpec BatchNorm(std::string_view name, Tier tier, LowerRule lower) {
  return {.name = name, .tier = tier, .shape = BatchNormShape, .lower = lower};
}

constexpr OpSpec BatchNormGrad(std::string_view name) {
  return {.name = name,
          .tier = kPreferred,
          .ignored_inputs = InputSet::From(5),
          .shape = BatchNormGradShape,
          .lower = LowerBatchNormGrad};
}

// ---- Local response normalization: y = x / (bias + alpha * sum of nearby x^2)^beta.

Shapes LocalResponseShape(Op& op) {
  const int64_t radius = op.attr("depth_radius").integer();
  Require(radius >= 0, "depth_radius must not be negative, but is {}", radius);
  return Merge(op.shape(0, 4), SameAsAllInputs(op)[0].shape);
}

Value SumOfNeighbours(const Op& op, Value x) {
  if (x.size() == 0) return x;
  const int64_t radius = std::min(op.attr("depth_radius").integer(), x.dim(3) - 1);
  Window window(4);
  window[3] = {.size = 2 * radius + 1, .pad_low = radius, .pad_high = radius};
  return ReduceWindow(x, Combiner::kAdd, window);
}

Value LocalNorm(const Op& op, Value x) {
  return double{op.attr("bias").real()} +
         double{op.attr("alpha").real()} * SumOfNeighbours(op, Square(x));
}

Results LowerLocalResponse(Lowering& op) {
  const Value x = Widen(op.input(0));
  return Convert(x * Pow(LocalNorm(op, x), -double{op.attr("beta").real()}), op.type(0));
}

Results LowerLocalResponseGrad(Lowering& op) {
  const Value dy = Widen(op.input(0));
  const Value x = Widen(op.input(1));
  const Value norm = LocalNorm(op, x);
  const double beta = op.attr("beta").real();
  const Value through_norms = SumOfNeighbours(op, dy * Widen(op.input(2)) / norm);
  const Value dx = dy * Pow(norm, -beta) - 2 * beta * op.attr("alpha").real() * x * through_norms;
  return Convert(dx, op.type(0));
}

constexpr OpSpec kOps[] = {
    BatchNorm("FusedBatchNorm", kPreferred, LowerBatchNorm<false>),
    BatchNorm("FusedBatchNormV2", kPreferred, LowerBatchNorm<false>),
    BatchNorm("FusedBatchNormV3", kPreferred, LowerBatchNorm<false>),
    BatchNorm("_FusedBatchNormEx", kFallback, LowerBatchNorm<true>),
    BatchNormGrad("FusedBatchNormGrad"),
    BatchNormGrad("FusedBatchNormGradV2"),
    BatchNormGrad("FusedBatchNormGradV3"),
    {.name = "LRN", .tier = kFallback, .shape = LocalResponseShape, .lower = LowerLocalResponse},
    {.name = "LRNGrad",
     .tier = kFallback,
     .shape = LocalResponseShape,
     .lower = LowerLocalResponseGrad},
};

}  // namespace

OpFamily NormalizeOps() { return kOps; }

}  // namespace trestle::ops

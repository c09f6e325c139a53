#include "ops/nn/fused.h"

#include <cmath>
#include <numbers>
#include <string_view>

#include "ops/math/activations.h"
#include "ops/math/widen.h"

namespace trestle::ops {
namespace {

Value Activate(const Op& op, std::string_view name, Value x) {
  if (name == "Relu") return Relu(x);
  if (name == "Relu6") return Relu6(x);
  if (name == "Elu") return Elu(x);
  if (name == "LeakyRelu") return Select(Lt(x, 0), x * op.attr("leakyrelu_alpha").real(), x);
  if (name == "Tanh") return Tanh(x);
  if (name == "Sigmoid") return Logistic(x);
  if (name == "GeluExact") return x * 0.5 * (Erf(x / std::numbers::sqrt2) + 1);
  Require(name == "GeluApproximate", Cause::kUnsupported, "the fused op '{}' cannot be lowered",
          name);
  return x * 0.5 * (Tanh((x + (x * x * x * 0.044715)) * std::sqrt(2 / std::numbers::pi)) + 1);
}

}  // namespace

Value ApplyFusedOps(const Lowering& op, Value x, int channel_axis) {
  x = Widen(x);
  int next = 2;
  const auto operand = [&](const Shape& expected) {
    Require(next < op.num_inputs(), "fused_ops needs more operands than the node has");
    Require(op.shape(next) == expected, "{} has shape {}, but must have {}", op.InputName(next),
            op.shape(next), expected);
    return Convert(op.input(next++), x.type());
  };
  const auto per_channel = [&] {
    return BroadcastInDim(operand(Dims{x.dim(channel_axis)}), x.dims(), {channel_axis});
  };
  for (const std::string_view name : op.attr("fused_ops").strings()) {
    if (name == "BiasAdd") {
      x = x + per_channel();
    } else if (name == "Add") {
      x = x + operand(x.shape());
    } else if (name == "FusedBatchNorm") {
      const Value scale = per_channel();
      const Value offset = per_channel();
      const Value mean = per_channel();
      x = ((x - mean) * (scale * Rsqrt(per_channel() + op.attr("epsilon").real()))) + offset;
    } else {
      x = Activate(op, name, x);
    }
  }
  Require(next == op.num_inputs(), Cause::kUnsupported, "fused_ops has no use for input {}", next);
  return Convert(x, op.output_type());
}

}  // namespace trestle::ops

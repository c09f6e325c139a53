// The device's side of host transfers.
#include <string>

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Shapes HostComputeShape(Op& op) {
  // The shape inference function can be run only with what has been sent, which a rule cannot see.
  if (!op.attr("shape_inference_graph").function().name.empty()) return {};
  const std::vector<Shape> shapes = op.attr("shapes").shapes();
  Require(std::ssize(shapes) == op.num_outputs(), "it has {} shapes for {} outputs", shapes.size(),
          op.num_outputs());
  return shapes;
}

Shapes ReceivedShape(Op& op) { return op.attr("shape").shape(); }

std::pair<Value, Value> Receive(Lowering& op, int output, Value token, std::string_view channel,
                                int64_t core) {
  const Type& type = op.builder().ArrayType(op.output_type(output), op.output_dims(output));
  return ReceiveFromHost(type, token, channel, core);
}

// All sends come before all receives, since the host needs the ones to make the others.
Results HostCompute(Lowering& op) {
  const int64_t core = op.attr("tpu_core").integer();
  Require(core >= 0, "tpu_core is {}", core);
  const auto channel = [&](std::string_view own_key, std::string_view direction, int index) {
    const std::string_view key = op.attr(own_key).string();
    return Format("{}_{}_{}", key.empty() ? op.attr("key").string() : key, direction, index);
  };
  Values tokens;
  for (int i = 0; i < op.num_inputs(); ++i) {
    tokens.push_back(SendToHost(op.input(i), op.token(), channel("send_key", "dtoh", i), core));
  }
  if (!tokens.empty()) op.set_token(AfterAll(tokens));
  tokens.clear();
  Results results;
  for (int i = 0; i < op.num_outputs(); ++i) {
    const auto [value, token] = Receive(op, i, op.token(), channel("recv_key", "htod", i), core);
    results.emplace_back(value);
    tokens.push_back(token);
  }
  if (!tokens.empty()) op.set_token(AfterAll(tokens));
  return results;
}

Results SendOne(Lowering& op) {
  op.set_token(SendToHost(op.input(0), op.token(), op.attr("key").string(), 0));
  return {};
}

Results ReceiveOne(Lowering& op) {
  const auto [value, token] = Receive(op, 0, op.token(), op.attr("key").string(), 0);
  op.set_token(token);
  return value;
}

constexpr OpSpec kOps[] = {
    {.name = "XlaHostCompute",
     .tier = kFallback,
     .traits = kCommunicates,
     .shape = HostComputeShape,
     .lower = HostCompute},
    {.name = "XlaSendToHost",
     .tier = kFallback,
     .traits = kCommunicates,
     .shape = ScalarOutputs,
     .lower = SendOne},
    {.name = "XlaRecvFromHost",
     .tier = kFallback,
     .traits = kCommunicates,
     .shape = ReceivedShape,
     .lower = ReceiveOne},
};

}  // namespace

OpFamily TransferOps() { return kOps; }

}  // namespace trestle::ops

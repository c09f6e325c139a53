#include "trestle/base/limits.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/session.pb.h"

namespace trestle {
namespace {

using Experimental = proto::ConfigProto::Experimental;

Rollout RolloutOf(const Experimental& experimental) {
  if (experimental.enable_mlir_bridge()) return Rollout::kEnabled;
  switch (experimental.mlir_bridge_rollout()) {
    case Experimental::MLIR_BRIDGE_ROLLOUT_ENABLED:
      return Rollout::kEnabled;
    case Experimental::MLIR_BRIDGE_ROLLOUT_DISABLED:
      return Rollout::kDisabled;
    default:
      return Rollout::kUnspecified;
  }
}

}  // namespace

absl::Status ApplySessionConfig(std::string_view config_proto, BridgeOptions& options) {
  return Guarded([&] {
    proto::ConfigProto config;
    Require(config_proto.size() <= kMaxFileBytes &&
                config.ParseFromArray(config_proto.data(), static_cast<int>(config_proto.size())),
            "the session's configuration is not a serialized ConfigProto");
    const auto& optimizer = config.graph_options().optimizer_options();
    options.rollout = RolloutOf(config.experimental());
    options.auto_cluster = optimizer.global_jit_level() > 0;
    options.auto_cluster_cpu = optimizer.cpu_global_jit();
  });
}

}  // namespace trestle

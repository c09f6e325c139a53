// What the bridge tells its caller.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "trestle/base/error.h"
#include "trestle/compile.h"

namespace trestle {

enum class BridgeKind : uint8_t { kNone, kReplicated, kNonReplicated };
enum class BridgeState : uint8_t { kDisabled, kEnabled, kFallbackEnabled };

struct Decision {
  // The bridge that the graph qualifies for, whether or not it runs.
  BridgeKind kind = BridgeKind::kNone;
  BridgeState state = BridgeState::kDisabled;
  std::string reason;
  // What analysis found, if that is why the state is kDisabled.
  std::vector<Diagnostic> unsupported;
};

std::string_view ToString(BridgeKind kind);
std::string_view ToString(BridgeState state);

struct BridgeReport {
  // One value that crosses between a running cluster and its host.
  struct Transfer {
    std::string channel;
    bool to_host = false;
    DType type = DType::kInvalid;
    Shape shape;
    int64_t bytes = kUnknown;
  };
  struct Cluster {
    std::string name;
    std::string function;  // In the library of the result.
    Target target = Target::kCpu;
    int64_t nodes = 0;
    int replicas = 1;
    int cores_per_replica = 1;
    std::vector<Transfer> transfers;
    // Why it has no module although HLO was asked for, such as a shape known only at run time.
    std::string why_no_module;
  };
  // A node that was marked for a cluster, or considered for one, and runs on the host.
  struct HostNode {
    std::string node;
    std::string op;
    std::string function;  // Empty at the top level.
    std::string reason;
  };
  struct PassTime {
    std::string pass;
    std::chrono::nanoseconds time{};
  };

  Decision decision;
  // Whether the graph was rewritten. If not, it is the input as it was.
  bool bridged = false;
  // Why a run in the state kFallbackEnabled gave up; otherwise OK.
  absl::Status failure;
  std::vector<Cluster> clusters;
  std::vector<HostNode> on_host;
  std::vector<PassTime> passes;
};

// For people: the decision, then a few lines for each cluster, reason and pass.
std::string ToString(const BridgeReport& report);

struct ClusterModule {
  std::string function;  // The cluster's, in the library of the result.
  Compiled compiled;     // By the convention of CompileFunction.
};

}  // namespace trestle

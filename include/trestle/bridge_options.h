// What a caller tells the bridge.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trestle/compile.h"
#include "trestle/graph/io.h"

namespace trestle {

enum class Rollout : uint8_t {
  kUnspecified,  // Run if analysis finds nothing unsupported, and fall back on a failure.
  kEnabled,      // Run; a failure is an error.
  kDisabled,
};

// What stands for a cluster in the output of the non-replicated bridge.
enum class Launch : uint8_t {
  kXlaLaunch,
  kCompileAndRun,  // _XlaCompile and _XlaRun.
  // For the plug-in: an XlaLaunch with the attribute `_trestle`, which Trestle is to lower.
  // Clusters may then hold ops that TensorFlow cannot lower.
  kPlugin,
};

struct ClusterLimits {
  // Not counting Identity and Const. A cluster with a loop, a branch or a marked node is exempt.
  int min_nodes = 4;
  int max_nodes = INT32_MAX;
};

// Where an embedder's metrics come from. Runs that share one may call it from several threads.
class Counters {
 public:
  struct Labels {
    std::string_view bridge;    // "replicated" or "nonreplicated".
    std::string_view version;   // "v1" or "v2".
    std::string_view device;    // "tpu" or "cpu/gpu".
    std::string_view fallback;  // "fallback_enabled" or "fallback_disabled".
    std::string_view result;    // "success", "failure", "disabled_by_user" or "invalid_graph".
  };

  virtual ~Counters() = default;
  // Once for each graph that a bridge runs on, or that the user or analysis keeps from one.
  virtual void CountRun(const Labels& labels) = 0;
  // Once for each pass that ran to its end.
  virtual void TimePass(std::string_view pass, std::chrono::nanoseconds time) = 0;
};

struct BridgeOptions {
  // Every device of the session, such as "/job:worker/replica:0/task:0/device:TPU:0".
  std::vector<std::string> devices;
  // Its feeds, fetches and variables keep their names and their meaning, and the shapes that it
  // gives are taken as facts. With no fetches, every node that nothing uses is one.
  Interface interface;
  Rollout rollout = Rollout::kUnspecified;
  // Whether the result holds HLO modules.
  bool emit_hlo = false;
  // The most threads that lower clusters side by side; 0 is one for each core. Small graphs stay on
  // the caller's thread. The result is the same for any number.
  int threads = 0;
  OpRegistry ops;
  // For the entries that read the graph themselves.
  ReadOptions read;
  // Not owned, and may be null.
  Counters* counters = nullptr;

  // The rest is for the non-replicated bridge.
  // Whether to look for clusters among nodes that nobody marked.
  bool auto_cluster = false;
  // Whether that includes nodes on the CPU.
  bool auto_cluster_cpu = true;
  ClusterLimits limits;
  Launch launch = Launch::kXlaLaunch;
};

}  // namespace trestle

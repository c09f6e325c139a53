// The bridge: rewrites a graph so that TensorFlow's runtime runs its clusters through XLA.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "trestle/base/error.h"
#include "trestle/compile.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/io.h"

namespace trestle {

// ---- Options.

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

// Sets `rollout`, `auto_cluster` and `auto_cluster_cpu` from a serialized tensorflow.ConfigProto.
// Fails with InvalidArgument, and changes nothing, if the bytes are not one.
absl::Status ApplySessionConfig(std::string_view config_proto, BridgeOptions& options);

// ---- Policy.

enum class BridgeKind : uint8_t { kNone, kReplicated, kNonReplicated };
enum class BridgeState : uint8_t { kDisabled, kEnabled, kFallbackEnabled };
enum class BridgeVersion : uint8_t { kV1, kV2 };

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

// Decides from the graph, the functions that it reaches, and the options. Fails with
// InvalidArgument if a device's name is malformed.
absl::StatusOr<Decision> Decide(const Graph& graph, const BridgeOptions& options,
                                BridgeVersion version = BridgeVersion::kV2);

// ---- Results.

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

template <typename Representation>
struct BridgedAs {
  Representation graph;
  // With `emit_hlo`: one for each cluster whose shapes are known, in the order of the report.
  std::vector<ClusterModule> modules;
  BridgeReport report;
};
using Bridged = BridgedAs<Graph>;
using BridgedBytes = BridgedAs<std::string>;  // A serialized GraphDef.

// ---- Entries.
//
// Each applies the policy, and runs the bridge that it picks. In the state kEnabled a failure is
// returned, with every obstacle (see DiagnosticsOf). In the other states the call succeeds, and
// unless `report.bridged` is set the graph comes back untouched, with the reason in the report.
// Input that cannot be read is an error in any state.
//
// Equal inputs give equal outputs. They may be called from several threads at once.

// Move the graph in to save a copy.
absl::StatusOr<Bridged> Bridge(Graph graph, const BridgeOptions& options);
// From one serialized GraphDef to another.
absl::StatusOr<BridgedBytes> Bridge(std::string_view graph_def, const BridgeOptions& options);
// Rewrites any GraphDef message, such as a tensorflow::GraphDef, in place. Unless the graph is
// bridged, the message stays as it was.
absl::StatusOr<Bridged> Bridge(google::protobuf::MessageLite& graph_def,
                               const BridgeOptions& options);

// For the graph of a tf.Session. It has only the replicated bridge, leaves the graph of a function
// (one with _Arg or _Retval nodes) alone, and turns Switch, Merge, Enter and Exit inside a cluster
// into If and While.
absl::StatusOr<Bridged> BridgeV1(Graph graph, const BridgeOptions& options);

}  // namespace trestle

// The bridge: rewrites a graph so that TensorFlow's runtime runs its clusters through XLA.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "trestle/bridge_options.h"
#include "trestle/bridge_report.h"
#include "trestle/graph/graph.h"

namespace trestle {

// Sets `rollout`, `auto_cluster` and `auto_cluster_cpu` from a serialized tensorflow.ConfigProto.
// Fails with InvalidArgument, and changes nothing, if the bytes are not one.
absl::Status ApplySessionConfig(std::string_view config_proto, BridgeOptions& options);

enum class BridgeVersion : uint8_t { kV1, kV2 };

// Decides from the graph, the functions that it reaches, and the options. Fails with
// InvalidArgument if a device's name is malformed.
absl::StatusOr<Decision> Decide(const Graph& graph, const BridgeOptions& options,
                                BridgeVersion version = BridgeVersion::kV2);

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

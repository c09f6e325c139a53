// What the passes of the TPU bridge hand to each other.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "passes/outside/placement.h"
#include "passes/outside/region.h"
#include "passes/outside/split.h"
#include "trestle/attributes.h"
#include "trestle/bridge_options.h"
#include "trestle/bridge_report.h"

namespace trestle::tpu {

inline constexpr int kNoVariable = -1;

// How a tensor is laid out over the logical cores of a replica.
struct Sharding {
  static constexpr int kAbsent = -1;

  std::string bytes;              // A serialized OpSharding.
  Dims tiles;                     // Along each axis; empty if the tensor is not cut.
  std::vector<int> tile_of_core;  // In row-major order of the tiles, or kAbsent.
};

// What the enclosing graph passes for one argument.
struct Input {
  // In the order of the function's arguments.
  enum class Kind : uint8_t { kPerReplica, kPacked, kBroadcast, kGuaranteed };

  bool differs_by_replica() const { return std::ssize(ports) > pieces; }
  Port at(int replica, int piece = 0) const {
    return ports[(differs_by_replica() ? replica * pieces : 0) + piece];
  }

  absl::InlinedVector<Port, 1> ports;  // By replica, then by piece.
  int pieces = 1;
  Kind kind = Kind::kBroadcast;
  bool mirrored = false;
  int64_t index = -1;  // Of its TPUReplicatedInput.
  const Form* partition =
      nullptr;  // Of its TPUPartitionedInput; then there is a piece for each core.
  ShapeFact fact;
  std::optional<Tensor> value;
  int variable = kNoVariable;  // If set, the ports are handles, and the argument is their value.
  const Sharding* sharding = nullptr;
};

// Where one result goes.
struct Output {
  static constexpr int kWhole = -1;
  // An Identity in the enclosing graph, whose input is not connected yet.
  struct Sink {
    NodeId node;
    int replica;
    int piece = kWhole;
  };

  // Whether the host could give it in place of the device.
  bool is_plain() const { return partition == nullptr && variable == kNoVariable; }

  std::vector<Sink> sinks;
  const Form* partition = nullptr;  // Of its TPUPartitionedOutput.
  Shape shape;
  int variable = kNoVariable;  // If set, this is its new value.
  const Sharding* sharding = nullptr;
};

struct Core {
  std::string tpu;
  std::string host;
  int ordinal = 0;
  int64_t id = 0;  // XLA's, if there is a topology.
};

struct Cluster {
  const Core& core(int replica, int logical = 0) const {
    return assignment[(replica * cores) + logical];
  }
  const Attr& option(std::string_view key) const { return metadata->attr(key); }
  std::vector<ShapeFact> ArgumentFacts() const;
  // A name for a new node of the enclosing graph.
  std::string NodeName(std::string_view role, int replica) const;
  // A Sink that passes its value on once `after` has run.
  NodeId AddSink(std::string_view sink_name, DType type, NodeId after) const;

  std::string_view name;
  const Form* metadata = nullptr;
  int replicas = 1;
  int cores = 1;  // For each replica.

  Graph* graph = nullptr;  // The enclosing one.
  // NoOps in it, each after the one before. The head runs between `start` and `ready`, the device
  // and its host between that and `finished`, and the tail before `done`, which is at first the
  // call.
  NodeId pivot = kNoNode;
  NodeId start = kNoNode;
  NodeId ready = kNoNode;
  NodeId finished = kNoNode;
  NodeId done = kNoNode;
  std::vector<NodeId> statuses;  // Its TPUCompilationResult nodes.

  Function* function = nullptr;
  std::vector<Input> inputs;     // One for each of the function's arguments.
  std::vector<Output> outputs;   // One for each of its results.
  std::vector<Input> variables;  // Those that are lifted.
  outside::Region root;
  PortTable<outside::Extent> extents;

  bool uses_host = false;
  outside::HostPart host;
  std::vector<Input> host_inputs;
  std::vector<Output> host_outputs;

  std::string compile_host;
  std::vector<Core> assignment;  // By replica, then by logical core.
  bool has_topology = false;
  bool spmd = false;
  std::map<std::string, Sharding, std::less<>> shardings;
};

// The graph, or a function that the host runs.
struct HostBody {
  struct Call {
    NodeId node;
    size_t callee;
  };

  const Graph* graph = nullptr;
  std::vector<Cluster*> clusters;
  std::vector<Call> calls;  // Only those that lead to a cluster.
};

struct Program {
  void Report(const Graph& body, NodeId node, std::string_view reason) const;
  auto Reporter() const {
    return
        [this](const Graph& body, NodeId node, std::string_view why) { Report(body, node, why); };
  }
  // A body, in order to change it.
  Graph& Edit(const Graph& body) const;

  Graph& graph;
  const BridgeOptions& options;
  BridgeReport& report;
  std::vector<ClusterModule>& modules;
  outside::Traits traits;
  std::deque<Cluster> clusters;
  std::vector<HostBody> bodies;  // The graph comes first.
};

// ---- The passes, in their order.

// Encapsulates each cluster, in the graph and in the functions that the host runs.
void FormClusters(Program& program);
// Finds the shapes of the clusters' inputs, and the values that they need at compile time.
void InferBoundaries(Program& program);
// Replaces the calls and the replication ops around them by `inputs`, `outputs` and the NoOps.
void BindClusters(Program& program);
void AssignDevices(Program& program);
// Makes the regions, without what nothing needs.
void Simplify(Program& program, Cluster& cluster);
// These two, CompletePlacement, ExtractOutside and VerifyChannels apply the steps of
// passes/outside.
void SettleChecks(Program& program, Cluster& cluster);
void PlaceUnsupported(Program& program, Cluster& cluster);
// Turns the variables that the device uses into arguments and results.
void LiftVariables(Program& program, Cluster& cluster);
void CompletePlacement(Program& program, Cluster& cluster);
// Moves the host nodes that can run before or after the device into the enclosing graph.
void ExtractHeadAndTail(Program& program, Cluster& cluster);
void ExtractOutside(Program& program, Cluster& cluster);
// Drops what the device does not need, and puts the arguments in the order of TensorFlow's bridge.
void SettleSignature(Program& program, Cluster& cluster);
// Stock passes would pick the markers up again.
void StripMarkers(Program& program);
void AssignShardings(Program& program, Cluster& cluster);
// Adds the compile, execute and variable ops, and the calls of the host function.
void AddRuntimeOps(Program& program, Cluster& cluster);
// The runtime must honour the devices inside the functions that hold clusters, and the iterations
// of a loop around a cluster must not overlap, since they share its channels.
void AdaptCallers(Program& program);
void VerifyChannels(Program& program, Cluster& cluster);

// Drops each result that only forwards an argument.
void ForwardResults(Cluster& cluster);
// A serialized TPUCompileMetadataProto.
std::string CompileMetadata(const Cluster& cluster);
// TPUReplicatedInput, TPUPartitionedOutput and their kin.
bool IsReplicationOp(std::string_view op);
// Whether every replica gets the same value.
bool IsSameOnAllReplicas(const Input& input);

}  // namespace trestle::tpu

// The names of the attributes through which TensorFlow and its bridge talk to each other.
#pragma once

#include <string_view>

namespace trestle {

// ---- Markers on a graph that is to be compiled.

// The TPU cluster, on each member and on its TPUReplicateMetadata.
inline constexpr std::string_view kTpuReplicateAttr = "_tpu_replicate";
// Together, another spelling of the same: the cluster, and "TPU".
inline constexpr std::string_view kReplicationInfoAttr = "_replication_info";
inline constexpr std::string_view kCompileDeviceTypeAttr = "_xla_compile_device_type";
// On a call or its function: compile it, or fail.
inline constexpr std::string_view kMustCompileAttr = "_XlaMustCompile";
// Asks for clustering, or forbids it. Nodes of different scopes stay apart.
inline constexpr std::string_view kCompileAttr = "_XlaCompile";
inline constexpr std::string_view kScopeAttr = "_XlaScope";
// The cluster that xla.compile made.
inline constexpr std::string_view kCompileIdAttr = "_xla_compile_id";
// The cluster that auto-clustering chose.
inline constexpr std::string_view kClusterAttr = "_XlaCluster";
// The host group of a cluster's member that runs on the host.
inline constexpr std::string_view kOutsideCompilationAttr = "_xla_outside_compilation";
// A serialized OpSharding.
inline constexpr std::string_view kShardingAttr = "_XlaSharding";
// The cluster that a TPUCompilationResult reports on, and the one that a NoOp is the pivot of.
inline constexpr std::string_view kCompilationStatusAttr = "_tpu_compilation_status";
inline constexpr std::string_view kPivotForClusterAttr = "_pivot_for_cluster";
// On the Identity nodes at a cluster's boundary.
inline constexpr std::string_view kInputIdentityAttr = "_tpu_input_identity";
inline constexpr std::string_view kOutputIdentityAttr = "_tpu_output_identity";
// On a call with a device: its body belongs on that device.
inline constexpr std::string_view kDeviceLaunchAttr = "_device_launch";

// ---- What the passes leave behind.

// One shape for each output.
inline constexpr std::string_view kInferredShapesAttr = "_xla_inferred_shapes";
// The nodes of other host groups that were control inputs of this one.
inline constexpr std::string_view kControlDependenciesAttr =
    "_xla_control_dependencies_within_xla_cluster";
// On a host op that has a control edge to, or from, a device op.
inline constexpr std::string_view kConnectedToDeviceAttr = "_xla_connected_to_xla_computation";
inline constexpr std::string_view kConnectedFromDeviceAttr = "_xla_connected_from_xla_computation";
// On a Placeholder that stands for a tensor of another host group: its node, and which output.
inline constexpr std::string_view kOriginalNodeAttr = "_xla_oc_to_oc_node_name";
inline constexpr std::string_view kOriginalOutputAttr = "_xla_oc_to_oc_src_output";
// With these, TensorFlow's own passes track the arguments that only host ops use.
inline constexpr std::string_view kIsLiftedArgAttr = "_xla_is_lifted_arg";
inline constexpr std::string_view kLiftedArgGroupAttr = "_xla_lifted_arg_oc";
inline constexpr std::string_view kGroupInputsAttr = "_xla_oc_inputs";
inline constexpr std::string_view kIsPlaceholderForArgAttr = "_xla_is_placeholder_for_arg";

}  // namespace trestle

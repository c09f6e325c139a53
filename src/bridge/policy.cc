#include <algorithm>
#include <string>
#include <utility>

#include "analysis/functionalize.h"
#include "analysis/lowerer.h"
#include "bridge/non_replicated.h"
#include "passes/markers.h"
#include "trestle/attributes.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/graph/device.h"
#include "trestle/graph/tables.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

struct Survey {
  bool replicated = false;
  bool marked = false;
  bool partitioned_call = false;
  bool is_function = false;
  bool soft_placement = false;
};

Survey SurveyOf(const Graph& graph) {
  Survey survey;
  FormTable<bool> seen;
  const auto note = [&](const Form& form) {
    survey.replicated |= IsReplicated(form);
    survey.marked |= MustCompile(graph, form) || MarkedCluster(form) ||
                     FindFlag(form.attrs, kCompileAttr).value_or(false);
    survey.partitioned_call |= form.op == "TPUPartitionedCall";
    survey.is_function |= form.op == "_Arg" || form.op == "_Retval";
    survey.soft_placement |= form.op == "TPUReplicateMetadata" &&
                             FindFlag(form.attrs, "allow_soft_placement").value_or(false);
    return true;
  };
  for (const NodeId node : graph.nodes()) seen.Get(graph[node].form(), note);
  const bool is_function = survey.is_function;
  for (const Function* function : ReachableFunctions(graph)) {
    for (const NodeId node : function->body.nodes()) seen.Get(function->body[node].form(), note);
  }
  survey.is_function = is_function;
  return survey;
}

std::optional<Diagnostic> WhyNotReplicated(const Form& form, const BridgeOptions& options,
                                           BridgeVersion version, bool soft_placement) {
  if (IsV1ControlFlow(form.op)) {
    if (version == BridgeVersion::kV1) return std::nullopt;
    return Diagnostic{.cause = Cause::kUnsupported,
                      .message = "V1 control flow is inside a cluster",
                      .remedy = "use the V1-compatible entry"};
  }
  if (HasReferences(form)) return ReferenceInCluster();
  // The pipeline takes its own markers and the handles out of the cluster, and strings may feed
  // nothing but an Assert.
  if (soft_placement || form.op.starts_with("TPU") || form.op == "VarHandleOp" ||
      form.op == "GuaranteeConst" || std::ranges::contains(form.output_types, DType::kString)) {
    return std::nullopt;
  }
  std::optional<Diagnostic> why = options.ops.WhyNotLowered(form, Target::kTpu);
  return why && why->cause == Cause::kNoKernel ? why : std::nullopt;
}

std::vector<Diagnostic> ReplicatedObstacles(const Graph& graph, const BridgeOptions& options,
                                            BridgeVersion version, bool soft_placement) {
  return ObstaclesAmong(graph, IsReplicated, [&](const Form& form) {
    return WhyNotReplicated(form, options, version, soft_placement);
  });
}

Decision Apply(const Graph& graph, const BridgeOptions& options, BridgeVersion version) {
  for (const std::string& device : options.devices) DeviceName::Parse(device);
  const Survey survey = SurveyOf(graph);
  const bool v1 = version == BridgeVersion::kV1;
  Decision decision;
  const auto settle = [&](BridgeState state, std::string reason) {
    decision.state = state;
    decision.reason = std::move(reason);
    return std::move(decision);
  };

  if (v1 && survey.is_function) {
    return settle(BridgeState::kDisabled, "the V1-compatible entry skips the graphs of functions");
  }
  if (survey.replicated) {
    decision.kind = BridgeKind::kReplicated;
  } else if (!v1 && (survey.marked || options.auto_cluster)) {
    decision.kind = BridgeKind::kNonReplicated;
  } else {
    return settle(BridgeState::kDisabled, v1 ? "nothing to compile: there is no TPU cluster"
                                             : "nothing to compile: no node is marked, and "
                                               "auto-clustering is off");
  }
  if (options.rollout == Rollout::kDisabled) {
    return settle(BridgeState::kDisabled, "disabled by the user");
  }
  if (options.devices.empty()) return settle(BridgeState::kDisabled, "there are no devices");
  if (survey.partitioned_call) {
    return settle(BridgeState::kDisabled,
                  "the graph has a TPUPartitionedCall, which rewrites its function itself");
  }
  if (options.rollout == Rollout::kEnabled) {
    return settle(BridgeState::kEnabled, "enabled by the user");
  }
  decision.unsupported = survey.replicated
                             ? ReplicatedObstacles(graph, options, version, survey.soft_placement)
                             : NonReplicatedObstacles(graph, options);
  if (decision.unsupported.empty()) {
    return settle(BridgeState::kFallbackEnabled, "analysis found nothing unsupported");
  }
  return settle(BridgeState::kDisabled, "analysis found unsupported features");
}

}  // namespace

absl::StatusOr<Decision> Decide(const Graph& graph, const BridgeOptions& options,
                                BridgeVersion version) {
  return Guarded([&] { return Apply(graph, options, version); });
}

}  // namespace trestle

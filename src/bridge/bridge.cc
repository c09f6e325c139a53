#include "trestle/bridge.h"

#include <optional>
#include <utility>

#include "bridge/non_replicated.h"
#include "bridge/replicated.h"
#include "graph/message.h"
#include "graph/specialize.h"
#include "trestle/base/status.h"

namespace trestle {
namespace {

// Empty for an outcome that is not counted.
std::string_view ResultLabel(const BridgeOptions& options, const BridgeReport& report) {
  const Decision& decision = report.decision;
  if (decision.state != BridgeState::kDisabled) return report.failure.ok() ? "success" : "failure";
  if (decision.kind == BridgeKind::kNone) return {};
  if (options.rollout == Rollout::kDisabled) return "disabled_by_user";
  return decision.unsupported.empty() ? "" : "invalid_graph";
}

void Count(const BridgeOptions& options, BridgeVersion version, const BridgeReport& report) {
  const std::string_view result = ResultLabel(options, report);
  if (options.counters == nullptr || result.empty()) return;
  for (const BridgeReport::PassTime& pass : report.passes) {
    options.counters->TimePass(pass.pass, pass.time);
  }
  const bool replicated = report.decision.kind == BridgeKind::kReplicated;
  const bool strict = report.decision.state == BridgeState::kEnabled;
  options.counters->CountRun({.bridge = replicated ? "replicated" : "nonreplicated",
                              .version = version == BridgeVersion::kV1 ? "v1" : "v2",
                              .device = replicated ? "tpu" : "cpu/gpu",
                              .fallback = strict ? "fallback_disabled" : "fallback_enabled",
                              .result = result});
}

void RunChosenBridge(const BridgeOptions& options, Bridged& result) {
  BridgeReport& report = result.report;
  const bool replicated = report.decision.kind == BridgeKind::kReplicated;
  const bool strict = report.decision.state == BridgeState::kEnabled;
  // The non-replicated bridge may find, only at its end, that there is nothing to compile.
  std::optional<Graph> original;
  if (!strict || !replicated) original = result.graph;

  report.failure = Guarded([&] {
    SpecializeFunctions(result.graph);
    if (replicated) {
      RunReplicatedBridge(options, result);
    } else {
      RunNonReplicatedBridge(options, result);
    }
  });
  report.bridged = report.failure.ok() && (replicated || !report.clusters.empty());
  if (report.bridged) return;
  if (original) result.graph = *std::move(original);
  if (report.failure.ok()) {
    report.decision.reason += ", but there is no cluster to compile";
  } else {
    result.modules.clear();
    report.clusters.clear();
    report.on_host.clear();
  }
}

Bridged Run(Graph graph, const BridgeOptions& options, BridgeVersion version) {
  Bridged result{.graph = std::move(graph)};
  result.report.decision = OrThrow(Decide(result.graph, options, version));
  const BridgeState state = result.report.decision.state;
  if (state != BridgeState::kDisabled) RunChosenBridge(options, result);
  Count(options, version, result.report);
  if (state == BridgeState::kEnabled) OrThrow(result.report.failure);
  return result;
}

}  // namespace

absl::StatusOr<Bridged> Bridge(Graph graph, const BridgeOptions& options) {
  return Guarded([&] { return Run(std::move(graph), options, BridgeVersion::kV2); });
}

absl::StatusOr<BridgedBytes> Bridge(std::string_view graph_def, const BridgeOptions& options) {
  return Guarded([&] {
    // Modules point into the bytes that they come from, and may outlive the caller's.
    Graph graph = OrThrow(options.emit_hlo ? ReadGraph(std::string(graph_def), options.read)
                                           : ReadGraph(graph_def, nullptr, options.read));
    Bridged result = Run(std::move(graph), options, BridgeVersion::kV2);
    return BridgedBytes{
        result.report.bridged ? OrThrow(WriteGraph(result.graph)) : std::string(graph_def),
        std::move(result.modules), std::move(result.report)};
  });
}

absl::StatusOr<Bridged> Bridge(google::protobuf::MessageLite& graph_def,
                               const BridgeOptions& options) {
  return Guarded([&] {
    const MessageSnapshot snapshot(graph_def);
    Bridged result = Run(snapshot.Read(options.read), options, BridgeVersion::kV2);
    if (result.report.bridged) snapshot.Update(graph_def, result.graph);
    return result;
  });
}

absl::StatusOr<Bridged> BridgeV1(Graph graph, const BridgeOptions& options) {
  return Guarded([&] { return Run(std::move(graph), options, BridgeVersion::kV1); });
}

}  // namespace trestle

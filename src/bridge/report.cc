#include <fmt/core.h>

#include <chrono>
#include <map>
#include <string>
#include <utility>

#include "base/counted.h"
#include "trestle/bridge.h"

namespace trestle {
namespace {

// One line for the transfers in one direction, with the first few.
std::string Describe(const std::vector<BridgeReport::Transfer>& transfers, bool to_host) {
  constexpr int64_t kShown = 4;
  int64_t count = 0;
  int64_t bytes = 0;
  std::string shown;
  for (const BridgeReport::Transfer& transfer : transfers) {
    if (transfer.to_host != to_host) continue;
    bytes = AddSizes(bytes, transfer.bytes);
    if (++count > kShown) continue;
    shown += Format("{} {}{}", count == 1 ? "" : ",", transfer.type, transfer.shape);
  }
  if (count == 0) return {};
  return Format("  {} host: {}{}:{}{}\n", to_host ? "to" : "from", Counted(count, "value"),
                bytes == kUnknown ? "" : ", " + Counted(bytes, "byte"), shown,
                count > kShown ? Format(" and {} more", count - kShown) : "");
}

std::string Describe(const BridgeReport::Cluster& cluster) {
  std::string text = Format("cluster {}: {} for {}, as {}", cluster.name,
                            Counted(cluster.nodes, "node"), cluster.target, cluster.function);
  if (cluster.replicas > 1 || cluster.cores_per_replica > 1) {
    text += Format(", {} of {}", Counted(cluster.replicas, "replica"),
                   Counted(cluster.cores_per_replica, "core"));
  }
  text += '\n';
  text += Describe(cluster.transfers, /*to_host=*/true) + Describe(cluster.transfers, false);
  if (!cluster.why_no_module.empty()) text += Format("  no HLO: {}\n", cluster.why_no_module);
  return text;
}

// One line for each reason, with its first few nodes.
std::string Describe(const std::vector<BridgeReport::HostNode>& nodes) {
  constexpr size_t kShown = 3;
  std::map<std::string_view, std::vector<const BridgeReport::HostNode*>> by_reason;
  for (const BridgeReport::HostNode& node : nodes) by_reason[node.reason].push_back(&node);
  std::string text;
  for (const auto& [reason, alike] : by_reason) {
    text += Format("on the host ({}):", reason);
    for (size_t i = 0; i < alike.size() && i < kShown; ++i) {
      text += Format("{} {} ({})", i == 0 ? "" : ",", alike[i]->node, alike[i]->op);
      if (!alike[i]->function.empty()) text += " in " + alike[i]->function;
    }
    if (alike.size() > kShown) text += Format(" and {} more", alike.size() - kShown);
    text += '\n';
  }
  return text;
}

}  // namespace

std::string_view ToString(BridgeKind kind) {
  constexpr std::string_view kNames[] = {"none", "replicated", "non-replicated"};
  return kNames[static_cast<int>(kind)];
}

std::string_view ToString(BridgeState state) {
  constexpr std::string_view kNames[] = {"Disabled", "Enabled", "FallbackEnabled"};
  return kNames[static_cast<int>(state)];
}

std::string ToString(const BridgeReport& report) {
  const Decision& decision = report.decision;
  std::string text = Format("bridge: {}, {}: {}\n", decision.kind, decision.state, decision.reason);
  for (const Diagnostic& feature : decision.unsupported) text += ToString(feature) + '\n';
  if (!report.failure.ok()) text += "gave up: " + std::string(report.failure.message()) + '\n';
  if (!report.bridged) text += "the graph is unchanged\n";
  for (const BridgeReport::Cluster& cluster : report.clusters) text += Describe(cluster);
  text += Describe(report.on_host);
  for (const BridgeReport::PassTime& pass : report.passes) {
    text += fmt::format("pass {}: {:.2f} ms\n", pass.pass,
                        std::chrono::duration<double, std::milli>(pass.time).count());
  }
  return text;
}

}  // namespace trestle

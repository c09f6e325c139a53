// The steps of outside compilation, applied to a TPU cluster.
#include <charconv>
#include <utility>

#include "passes/edit.h"
#include "passes/outside/channels.h"
#include "passes/tpu/cluster.h"

namespace trestle::tpu {
namespace {

// The entries "group:core", where that core has the same host as core 0 in every replica.
std::map<std::string_view, int> HostComputeCores(const Cluster& cluster) {
  std::map<std::string_view, int> cores;
  for (const std::string_view entry : cluster.option("host_compute_core").strings()) {
    const size_t colon = entry.rfind(':');
    int core = -1;
    if (colon != std::string_view::npos)
      std::from_chars(&entry[colon] + 1, entry.data() + entry.size(), core);
    Require(core >= 0 && core < cluster.cores,
            "the host_compute_core '{}' of {} must be a group, a colon and one of its {} cores",
            entry, cluster.name, cluster.cores);
    bool same_host = true;
    for (int replica = 0; replica < cluster.replicas; ++replica) {
      same_host &= cluster.core(replica, core).host == cluster.core(replica).host;
    }
    if (same_host) cores[entry.substr(0, colon)] = core;
  }
  return cores;
}

}  // namespace

void Simplify(Program& program, Cluster& cluster) {
  cluster.root = outside::MakeRegions(*cluster.function, program.traits);
  ForwardResults(cluster);
  outside::PruneRegion(cluster.root);
}

void SettleChecks(Program& program, Cluster& cluster) {
  outside::SettleChecks(cluster.root, program.traits, cluster.ArgumentFacts(), program.Reporter());
}

void PlaceUnsupported(Program& program, Cluster& cluster) {
  std::vector<Diagnostic> obstacles = outside::PlaceUnsupported(
      cluster.root, program.traits, cluster.option("allow_soft_placement").boolean(),
      program.Reporter());
  if (!obstacles.empty()) throw Error(std::move(obstacles));
}

void CompletePlacement(Program& program, Cluster& cluster) {
  Function& function = *cluster.function;
  outside::Traits& traits = program.traits;
  for (size_t i = 0; i < cluster.inputs.size(); ++i) {
    const NodeId argument = function.arguments[i];
    if (!outside::CanCross(function.argument_type(i))) traits.SendToHost(function.body, argument);
    if (cluster.inputs[i].variable != kNoVariable || cluster.inputs[i].pieces > 1) {
      cluster.root.device_arguments.insert(argument);
    }
  }
  for (size_t i = 0; i < cluster.outputs.size(); ++i) {
    if (!outside::CanCross(function.result_type(i)))
      traits.SendToHost(function.body, function.results[i].node);
  }
  cluster.uses_host = outside::AnyNode(
      cluster.root, traits, [](const outside::Traits::Row& row) { return row.mark != nullptr; });
  if (!cluster.uses_host) return;
  outside::ForEachRegion(cluster.root, traits, [&](const outside::Region& region) {
    for (const NodeId node : region.body().nodes()) {
      const outside::Traits::Row row = traits[region.body()[node]];
      if (row.mark == nullptr || row.mark->string() == outside::kAutomaticGroup) continue;
      program.Report(region.body(), node, "it is marked for outside compilation");
    }
  });
  cluster.extents =
      outside::CompletePlacement(cluster.root, traits, cluster.ArgumentFacts(), program.Reporter());
}

void ExtractOutside(Program& program, Cluster& cluster) {
  if (!cluster.uses_host) return;
  cluster.host = outside::Split(
      cluster.root, program.traits,
      {.cluster = cluster.function->name, .core_of_group = HostComputeCores(cluster)});
  outside::HostPart& host = cluster.host;
  for (const size_t i : host.arguments) cluster.host_inputs.push_back(cluster.inputs[i]);
  std::vector<bool> on_device(cluster.outputs.size(), true);
  for (const size_t i : host.results) {
    cluster.host_outputs.push_back(std::move(cluster.outputs[i]));
    on_device[i] = false;
  }
  KeepFlagged(cluster.outputs, on_device);
  if (host.idle) cluster.graph->RemoveFunction(std::exchange(host.function, nullptr)->name);
}

void VerifyChannels(Program& /*program*/, Cluster& cluster) {
  outside::VerifyChannels(*cluster.function, cluster.host.function);
}

}  // namespace trestle::tpu

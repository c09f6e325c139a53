#include "bridge/replicated.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "bridge/lower_clusters.h"
#include "passes/tpu/cluster.h"
#include "trestle/base/status.h"

namespace trestle {
namespace {

using tpu::Cluster;
using tpu::Input;
using tpu::Program;

// Runs a pass on every cluster, and reports the obstacles of all.
template <void (*kPass)(Program&, Cluster&)>
void Each(Program& program) {
  std::vector<Diagnostic> obstacles;
  for (Cluster& cluster : program.clusters) {
    try {
      kPass(program, cluster);
    } catch (const Error& error) {
      obstacles.append_range(error.diagnostics());
    }
  }
  if (!obstacles.empty()) throw Error(std::move(obstacles));
}

void Describe(Program& program, Cluster& cluster) {
  const Function& function = *cluster.function;
  program.report.clusters.push_back(
      {.name = std::string(cluster.name),
       .function = std::string(function.name),
       .target = Target::kTpu,
       .nodes = static_cast<int64_t>(function.body.num_nodes() - function.arguments.size() -
                                     function.results.size()),
       .replicas = cluster.replicas,
       .cores_per_replica = cluster.cores,
       .transfers = std::move(cluster.host.transfers)});
}

// Empty if it can be lowered now.
std::string WhyNoModule(Program& program, const Cluster& cluster) {
  const auto is_left = [](const outside::Traits::Row& row) { return row.left_to_runtime; };
  if (const Node* node = program.traits.FindBelow(*cluster.function, is_left)) {
    return Format("only a TPU's runtime can lower {} ({})", node->name(), node->op());
  }
  for (const Input& input : cluster.inputs) {
    const std::string source = cluster.graph->TensorName(input.at(0));
    if (input.kind == Input::Kind::kGuaranteed && !input.value) {
      return Format("the guaranteed constant {} gets its value at run time", source);
    }
    if (!input.fact.shape.is_static()) {
      return Format("{} has the shape {}, which is completed at run time", source,
                    input.fact.shape);
    }
  }
  return {};
}

ClusterJob JobFor(const Program& program, const Cluster& cluster) {
  ClusterJob job{cluster.function, {}, {{.target = Target::kTpu, .ops = program.options.ops}}};
  for (const Input& input : cluster.inputs) {
    job.arguments.push_back(
        {.shape = input.fact.shape,
         .constant = input.kind == Input::Kind::kGuaranteed ? input.value : std::nullopt,
         .same_on_all_replicas = tpu::IsSameOnAllReplicas(input),
         .sharding = input.sharding->bytes});
  }
  for (const tpu::Output& output : cluster.outputs) {
    job.options.result_shardings.push_back(output.sharding->bytes);
  }
  return job;
}

void Lower(Program& program) {
  std::vector<ClusterJob> jobs;
  for (Cluster& cluster : program.clusters) {
    Describe(program, cluster);
    if (!program.options.emit_hlo) continue;
    std::string& why_not = program.report.clusters.back().why_no_module;
    why_not = WhyNoModule(program, cluster);
    if (why_not.empty()) jobs.push_back(JobFor(program, cluster));
  }
  auto modules = LowerClusters(program.graph, jobs, program.options.threads);
  std::vector<Diagnostic> obstacles;
  for (size_t i = 0; i < jobs.size(); ++i) {
    std::ranges::move(DiagnosticsOf(modules[i].status()), std::back_inserter(obstacles));
    if (!modules[i].ok()) continue;
    program.modules.push_back({std::string(jobs[i].function->name), *std::move(modules[i])});
  }
  if (!obstacles.empty()) throw Error(std::move(obstacles));
}

struct Step {
  std::string_view name;
  void (*run)(Program&);
};

constexpr Step kPipeline[] = {
    {"form-clusters", tpu::FormClusters},
    {"infer-boundaries", tpu::InferBoundaries},
    {"bind-clusters", tpu::BindClusters},
    {"assign-devices", tpu::AssignDevices},
    {"simplify", Each<tpu::Simplify>},
    {"settle-checks", Each<tpu::SettleChecks>},
    {"place-unsupported", Each<tpu::PlaceUnsupported>},
    {"lift-variables", Each<tpu::LiftVariables>},
    {"complete-placement", Each<tpu::CompletePlacement>},
    {"extract-head-and-tail", Each<tpu::ExtractHeadAndTail>},
    {"extract-outside", Each<tpu::ExtractOutside>},
    {"settle-signature", Each<tpu::SettleSignature>},
    {"strip-markers", tpu::StripMarkers},
    {"assign-shardings", Each<tpu::AssignShardings>},
    {"add-runtime-ops", Each<tpu::AddRuntimeOps>},
    {"adapt-callers", tpu::AdaptCallers},
    {"verify-channels", Each<tpu::VerifyChannels>},
    {"lower", Lower},
};

}  // namespace

// V1 control flow inside a cluster becomes If and While under either version.
void RunReplicatedBridge(const BridgeOptions& options, Bridged& result) {
  using Clock = std::chrono::steady_clock;
  Program program{
      result.graph, options, result.report, result.modules, {options.ops, kOutsideCompilationAttr}};
  for (const Step& step : kPipeline) {
    const Clock::time_point start = Clock::now();
    step.run(program);
    result.report.passes.push_back({std::string(step.name), Clock::now() - start});
  }
}

}  // namespace trestle

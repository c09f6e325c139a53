#include "bridge/replicated.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "bridge/lower_clusters.h"
#include "passes/edit.h"
#include "passes/markers.h"
#include "passes/outside/channels.h"
#include "passes/tpu/cluster.h"
#include "trestle/base/status.h"
#include "trestle/graph/walk.h"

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

void Simplify(Program& program, Cluster& cluster) {
  cluster.root = outside::MakeRegions(*cluster.function, program.traits);
  tpu::ForwardResults(cluster);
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
    if (cluster.inputs[i].variable != tpu::kNoVariable || cluster.inputs[i].pieces > 1) {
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

void ExtractHeadAndTail(Program& program, Cluster& cluster) {
  if (cluster.uses_host) tpu::ExtractHeadAndTail(program, cluster);
}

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

// Drops what the device does not need, and puts the arguments in the order of TensorFlow's bridge.
void SettleSignature(Program& /*program*/, Cluster& cluster) {
  cluster.root = {};
  cluster.extents = {};
  Function& function = *cluster.function;
  PruneFunction(function);
  std::vector<bool> used;
  for (const NodeId argument : function.arguments)
    used.push_back(!function.body.uses(argument).empty());
  KeepArguments(function, used);
  KeepFlagged(cluster.inputs, used);

  std::vector<size_t> order(cluster.inputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const Input& input = cluster.inputs[i];
    // An index of -1 comes last.
    return std::tuple(input.kind, input.variable != tpu::kNoVariable,
                      static_cast<uint64_t>(input.index));
  });
  Reorder(function.arguments, order);
  Reorder(cluster.inputs, order);
}

// Stock passes would pick these up again.
void StripMarkers(Program& program) {
  constexpr std::string_view kMarkers[] = {
      kTpuReplicateAttr,      kOutsideCompilationAttr, kCompileIdAttr,      kReplicationInfoAttr,
      kCompileDeviceTypeAttr, kCompilationStatusAttr,  kPivotForClusterAttr};
  std::vector<const Graph*> bodies = {&program.graph};
  absl::flat_hash_set<const Function*> seen = {nullptr};
  const auto add = [&](const Function* function) {
    if (seen.insert(function).second) bodies.push_back(&function->body);
  };
  for (const Cluster& cluster : program.clusters) {
    add(cluster.function);
    add(cluster.host.function);
  }
  FormTable<const Form*> stripped;
  while (!bodies.empty()) {
    const Graph& body = *bodies.back();
    bodies.pop_back();
    for (const NodeId node : body.nodes()) {
      const Form& form = body[node].form();
      const Form* bare = stripped.Get(form, [&](const Form& marked) {
        ForEachCallee(marked, [&](std::string_view name) { add(body.FindFunction(name)); });
        return &FormWithout(program.graph, marked, kMarkers, marked.device);
      });
      if (bare != &form) program.Edit(body).SetForm(node, *bare);
    }
  }
}

// The runtime must honour the devices inside the functions that hold clusters, and the iterations
// of a loop around a cluster must not overlap, since they share its channels.
void AdaptCallers(Program& program) {
  for (const tpu::HostBody& body : program.bodies) {
    if (body.calls.empty() && body.clusters.empty()) continue;
    Graph& graph = program.Edit(*body.graph);
    for (const tpu::HostBody::Call& call : body.calls) {
      const Form& form = graph[call.node].form();
      if (!RunsBodies(form) || form.op.ends_with("PartitionedCall")) continue;
      graph.SetAttr(call.node,
                    form.is_call ? "_lower_as_multi_device_function" : "_lower_using_switch_merge",
                    AttrValue::Bool(true));
      if (!form.is_call && form.op.ends_with("While"))
        graph.SetAttr(call.node, "parallel_iterations", AttrValue::Int(1));
    }
    for (const NodeId node : graph.nodes()) {
      if (graph[node].op() == "Enter" || graph[node].op() == "RefEnter") {
        graph.SetAttr(node, "parallel_iterations", AttrValue::Int(1));
      }
    }
    DropDanglingColocations(graph);
  }
}

void VerifyChannels(Program& /*program*/, Cluster& cluster) {
  outside::VerifyChannels(*cluster.function, cluster.host.function);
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
    {"simplify", Each<Simplify>},
    {"settle-checks", Each<SettleChecks>},
    {"place-unsupported", Each<PlaceUnsupported>},
    {"lift-variables", Each<tpu::LiftVariables>},
    {"complete-placement", Each<CompletePlacement>},
    {"extract-head-and-tail", Each<ExtractHeadAndTail>},
    {"extract-outside", Each<ExtractOutside>},
    {"settle-signature", Each<SettleSignature>},
    {"strip-markers", StripMarkers},
    {"assign-shardings", Each<tpu::AssignShardings>},
    {"add-runtime-ops", Each<tpu::AddRuntimeOps>},
    {"adapt-callers", AdaptCallers},
    {"verify-channels", Each<VerifyChannels>},
    {"lower", Lower},
};

}  // namespace

// V1 control flow inside a cluster becomes If and While under either version.
void RunReplicatedBridge(const BridgeOptions& options, BridgeVersion /*version*/, Bridged& result) {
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

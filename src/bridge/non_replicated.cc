#include "bridge/non_replicated.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/functionalize.h"
#include "bridge/lower_clusters.h"
#include "passes/auto_cluster.h"
#include "passes/edit.h"
#include "passes/launch.h"
#include "passes/marked_clusters.h"
#include "passes/markers.h"
#include "trestle/base/limits.h"
#include "trestle/base/status.h"
#include "trestle/graph/walk.h"
#include "trestle/pipeline.h"
#include "trestle/shapes.h"

namespace trestle {
namespace {

// How a function is reached.
struct Reach {
  int host_callers = 0;
  bool from_cluster = false;
  bool rewritten = false;
  bool marked = false;     // From a node that asked to be compiled, and could not be.
  bool forbidden = false;  // From a node that asked not to be.
};

class NonReplicatedBridge {
 public:
  NonReplicatedBridge(const BridgeOptions& options, Bridged& result)
      : options_(options), result_(result), clusterer_(options) {}

  void PruneToInterface(Graph& graph) {
    const Interface& interface = options_.interface;
    bool is_function = options_.launch == Launch::kPlugin;
    for (const std::string& fetch : interface.fetches) {
      fetches_.push_back(graph[FetchedNode(graph, fetch)].name());
    }
    for (const NodeId node : graph.nodes()) {
      is_function |= graph[node].op() == "_Retval";
      if (interface.fetches.empty() && graph.uses(node).empty())
        fetches_.push_back(graph[node].name());
      if (graph[node].op() == "PlaceholderWithDefault") fed_.push_back(node);
    }
    runs_as_one_ = is_function;

    std::vector<NodeId> roots = Fetched(graph);
    absl::flat_hash_set<Port> fed_ports;
    for (const Interface::Feed& feed : interface.feeds)
      fed_ports.insert(graph.FindTensor(feed.tensor));
    const NodeSet needed = Dependencies(
        graph, roots, [&](const Edge& edge) { return !fed_ports.contains(edge.source()); });
    for (const Interface::Feed& feed : interface.feeds) {
      fed_.push_back(graph.FindTensor(feed.tensor).node);
      roots.push_back(fed_.back());
    }
    for (const Interface::Variable& variable : interface.variables) {
      roots.push_back(graph.FindTensor(variable.node).node);
    }
    Prune(graph, roots);
    DropDanglingColocations(graph);
    std::erase_if(fed_, [&](NodeId node) { return graph[node].removed(); });
    for (const NodeId node : graph.nodes()) {
      if (!needed[node]) unneeded_.push_back(node);
    }
  }

  void Check(const Graph& graph) const {
    std::vector<Diagnostic> obstacles = NonReplicatedObstacles(graph, options_);
    if (!obstacles.empty()) throw Error(std::move(obstacles));
  }

  // Callers come first, so that a function which some cluster calls is known to be left alone.
  void FormClusters(Graph& graph) {
    const std::vector<const Function*> functions = ReachableFunctions(graph);
    MarkedClusters marked(functions);
    FormClustersIn(graph, marked,
                   {.automatic = options_.auto_cluster, .fed = fed_, .unneeded = unneeded_});
    // TensorFlow hands the plug-in each function in its turn.
    if (options_.launch == Launch::kPlugin) return;
    for (const Function* function : std::views::reverse(functions)) {
      const Reach reach = reaches_[function->name];
      if (reach.from_cluster) {
        NoteCompiledCallees(function->body);
      } else if (reach.host_callers > 0 && IsConcrete(*function)) {
        reaches_[function->name].rewritten = true;
        Function& edited = graph.EditFunction(function->name);
        // A node that would not have run must not start to, as a member of a cluster.
        PruneFunction(edited);
        FormClustersIn(edited.body, marked,
                       {.automatic = options_.auto_cluster && !reach.forbidden,
                        .all_marked = reach.marked && !reach.forbidden});
      }
    }
  }

  void Legalize(const Graph& graph) {
    if (!options_.emit_hlo || calls_.empty()) return;
    for (BridgeReport::Cluster& cluster : result_.report.clusters) {
      cluster.why_no_module = "the shapes in its function depend on the caller";
    }
    std::vector<ShapeAnalysis::Given> given;
    for (const Interface::Feed& feed : options_.interface.feeds) {
      given.push_back({graph.FindTensor(feed.tensor), feed.shape});
    }
    for (const Interface::Variable& variable : options_.interface.variables) {
      if (variable.type == DType::kInvalid || !variable.shape.is_static()) continue;
      given.push_back(
          {graph.FindTensor(variable.node), ShapeFact::Handle({{variable.type, variable.shape}})});
    }
    ShapeAnalysis shapes(graph, options_.ops, given);
    PlanJobsIn(graph, graph, shapes, 0);
    std::vector<ClusterJob> jobs;
    for (auto& [index, job] : jobs_) jobs.push_back(std::move(job));
    auto modules = LowerClusters(graph, jobs, options_.threads);
    auto module = modules.begin();
    for (const size_t index : std::views::keys(jobs_)) {
      BridgeReport::Cluster& cluster = result_.report.clusters[index];
      cluster.why_no_module = std::string(module->status().message());
      if (module->ok()) result_.modules.push_back({cluster.function, *std::move(*module)});
      ++module;
    }
  }

  void EmitLaunches(Graph& graph) {
    for (ClusterCall& call : calls_) EmitLaunch(call, options_.launch);
    DropHostMarks(graph);
    for (Graph* body : bodies_) DropHostMarks(*body);
  }

 private:
  static bool IsConcrete(const Function& function) {
    for (const NodeId node : function.body.nodes()) {
      const Form& form = function.body[node].form();
      if (form.signature == nullptr || std::ranges::any_of(form.attrs, [](const Attr* attr) {
            return attr->kind() == Attr::Kind::kPlaceholder;
          })) {
        return false;
      }
    }
    return true;
  }

  static void DropHostMarks(Graph& graph) {
    for (const NodeId node : graph.nodes()) {
      const Form& form = graph[node].form();
      // The pieces of a split cluster that stay on the host must not be picked up again.
      if (IsOutsideCompiled(form) || FindFlag(form.attrs, kCompileAttr) == true) {
        graph.SetForm(node,
                      FormWithout(graph, form, {kOutsideCompilationAttr, kCompileAttr, kScopeAttr},
                                  form.device));
      }
    }
  }

  // By name, since a fetched member is replaced.
  std::vector<NodeId> Fetched(const Graph& graph) const {
    std::vector<NodeId> nodes;
    if (!graph.function_name().empty()) return nodes;
    for (const std::string_view name : fetches_) nodes.push_back(graph.Find(name));
    return nodes;
  }

  void FormClustersIn(Graph& graph, MarkedClusters& marked, ClusterRequest request) {
    if (!graph.function_name().empty()) bodies_.push_back(&graph);
    const bool inline_all = request.automatic || request.all_marked;
    if (marked.Run(graph, inline_all, Joined(request.fed, request.unneeded))) {
      Encapsulate(graph, MarkedClusters::kWholeAttr, request);
    }
    if (!runs_as_one_) request.fetched = Fetched(graph);
    clusterer_.Run(graph, request, [&](NodeId node, std::string_view reason) {
      result_.report.on_host.push_back({std::string(graph[node].name()),
                                        std::string(graph[node].op()),
                                        std::string(graph.function_name()), std::string(reason)});
    });
    // Their marks have kept the calls out of other clusters.
    for (const ClusterCall& call : calls_in_progress_) graph.RemoveAttr(call.node, kClusterAttr);
    Encapsulate(graph, kClusterAttr, request);
    NoteCallees(graph, request);
    for (const ClusterCall& call : calls_in_progress_) Record(call);
    calls_in_progress_.clear();
  }

  static std::vector<NodeId> Joined(std::vector<NodeId> first, absl::Span<const NodeId> second) {
    first.append_range(second);
    return first;
  }

  void Encapsulate(Graph& graph, std::string_view attribute, const ClusterRequest& request) {
    for (const ClusterCall& call :
         CallClusters(graph, attribute, Fetched(graph), request.fed, clusterer_.constants())) {
      calls_in_progress_.push_back(call);
    }
  }

  void Record(const ClusterCall& call) {
    index_of_[call.function->name] = calls_.size();
    calls_.push_back(call);
    NoteCompiledCallees(call.function->body);
    const Placement::Site site = clusterer_.placement().SiteOf(*call.graph, call.node);
    if (!site.target) {
      throw Error(call.graph->Blame(call.node, Cause::kUnsupported,
                                    "the cluster's device is not a CPU or a GPU of the session"));
    }
    result_.report.clusters.push_back({.name = std::string(call.name),
                                       .function = std::string(call.function->name),
                                       .target = *site.target,
                                       .nodes = call.members});
  }

  void NoteCompiledCallees(const Graph& body) {
    for (const NodeId node : body.nodes()) {
      if (!body[node].form().has_callees) continue;
      ForEachCallee(body[node].form(), [&](auto name) { reaches_[name].from_cluster = true; });
    }
  }

  void NoteCallees(const Graph& graph, const ClusterRequest& request) {
    for (const NodeId node : graph.nodes()) {
      const Form& form = graph[node].form();
      if (!form.has_callees) continue;
      const std::optional<bool> wish = FindFlag(form.attrs, kCompileAttr);
      ForEachCallee(form, [&](std::string_view name) {
        Reach& reach = reaches_[name];
        ++reach.host_callers;
        reach.from_cluster |= !RunsBodies(form) || MustCompile(graph, form);
        reach.marked |= wish.value_or(request.all_marked);
        reach.forbidden |= wish == false || IsOutsideCompiled(form) ||
                           (options_.auto_cluster && !request.automatic);
      });
    }
  }

  void PlanJobsIn(const Graph& top, const Graph& graph, ShapeAnalysis& shapes, int depth) {
    for (const NodeId node : graph.nodes()) {
      const Form& form = graph[node].form();
      if (!RunsBodies(form)) continue;
      ForEachCallee(form, [&](std::string_view name) {
        if (const auto cluster = index_of_.find(name); cluster != index_of_.end()) {
          PlanJob(cluster->second, shapes);
        } else if (const Reach& reach = reaches_[name];
                   reach.rewritten && reach.host_callers == 1 && depth < kMaxNesting) {
          const Function& function = top.GetFunction(name);
          ShapeAnalysis inside = shapes.Inside(node, function);
          PlanJobsIn(top, function.body, inside, depth + 1);
        }
      });
    }
  }

  void PlanJob(size_t index, ShapeAnalysis& shapes) {
    const ClusterCall& call = calls_[index];
    BridgeReport::Cluster& cluster = result_.report.clusters[index];
    std::vector<Argument> arguments;
    for (const Edge edge : call.graph->data_inputs(call.node)) {
      const ShapeFact& fact = shapes[edge.source()];
      Argument& argument = arguments.emplace_back(Argument{.shape = fact.shape});
      if (call.function->argument_type(edge.input) == DType::kResource) {
        const Held held = fact.held.size() == 1 ? fact.held[0] : Held();
        argument = {.shape = held.shape, .held_type = held.type};
      }
      const Tensor* value = edge.input < call.constants ? shapes.known(edge.source()) : nullptr;
      if (value != nullptr) {
        // It must outlive the analysis.
        const Attr& kept = call.graph->MakeAttr("value", AttrValue::OfTensor(*value));
        argument = {.shape = value->dims(), .constant = kept.tensor()};
      } else if (edge.input < call.constants || !argument.shape.is_static()) {
        cluster.why_no_module = Format("the {} of {} is known only at run time",
                                       edge.input < call.constants ? "value" : "shape",
                                       call.graph->TensorName(edge.source()));
        return;
      }
    }
    jobs_[index] = {call.function, std::move(arguments), {{cluster.target, options_.ops}}};
  }

  const BridgeOptions& options_;
  Bridged& result_;
  AutoClusterer clusterer_;
  std::vector<std::string_view> fetches_;
  std::vector<NodeId> fed_;
  std::vector<NodeId> unneeded_;
  bool runs_as_one_ = false;
  absl::flat_hash_map<std::string_view, Reach> reaches_;
  std::vector<Graph*> bodies_;
  std::vector<ClusterCall> calls_in_progress_;
  std::vector<ClusterCall> calls_;
  absl::flat_hash_map<std::string_view, size_t> index_of_;
  std::map<size_t, ClusterJob> jobs_;  // By the index of the call.
};

}  // namespace

std::vector<Diagnostic> NonReplicatedObstacles(const Graph& graph, const BridgeOptions& options) {
  const Lowerer lowerer = LowererOf(options);
  return ObstaclesAmong(
      graph, [&](const Form& form) { return MustCompile(graph, form) || MarkedCluster(form); },
      [&](const Form& form) -> std::optional<Diagnostic> {
        if (HasReferences(form)) return ReferenceInCluster();
        if (IsV1ControlFlow(form.op) || form.op == "VarHandleOp" ||
            form.op.starts_with("Placeholder")) {
          return std::nullopt;
        }
        std::optional<Diagnostic> why = lowerer.WhyNot(form);
        if (why) why->remedy = Format("mark the node with {}", kOutsideCompilationAttr);
        return why;
      });
}

void RunNonReplicatedBridge(const BridgeOptions& options, Bridged& result) {
  NonReplicatedBridge bridge(options, result);
  const auto step = [&](auto method) {
    return [&bridge, method](Graph& graph, const PassOptions& /*options*/) {
      (bridge.*method)(graph);
    };
  };
  const Pass passes[] = {
      {"prune", "Drop what the interface does not need",
       step(&NonReplicatedBridge::PruneToInterface)},
      {"check", "Refuse marked nodes that cannot be lowered", step(&NonReplicatedBridge::Check)},
      {"form-clusters", "Turn each cluster into a call", step(&NonReplicatedBridge::FormClusters)},
      {"legalize", "Lower the clusters whose shapes are known",
       step(&NonReplicatedBridge::Legalize)},
      {"emit-launches", "Turn the calls into the runtime's ops",
       step(&NonReplicatedBridge::EmitLaunches)},
  };
  const auto note_time = [&](const Pass& pass, const Graph& /*graph*/,
                             std::chrono::duration<double> time) {
    result.report.passes.push_back(
        {std::string(pass.name), std::chrono::duration_cast<std::chrono::nanoseconds>(time)});
  };
  result.graph =
      OrThrow(RunPipeline(std::move(result.graph), passes, {}, {.after_each = note_time}));
}

}  // namespace trestle

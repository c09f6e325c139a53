#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/functionalize.h"
#include "passes/edit.h"
#include "passes/markers.h"
#include "passes/tpu/cluster.h"
#include "trestle/base/limits.h"
#include "trestle/base/status.h"
#include "trestle/encapsulate.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"

namespace trestle::tpu {
namespace {

enum class Role : uint8_t {
  kNone,
  kMember,
  kMetadata,
  kStatus,
  kRespelled,  // A member by the other spelling.
  kHoisted,    // A member that may belong in front of the cluster.
};

Role RoleOf(const Form& form) {
  if (form.op == "TPUCompilationResult") return Role::kStatus;
  if (!IsReplicated(form)) return Role::kNone;
  if (FindAttr(form.attrs, kTpuReplicateAttr) == nullptr) return Role::kRespelled;
  if (form.op == "TPUReplicateMetadata") return Role::kMetadata;
  const bool hoisted =
      form.op == "VarHandleOp" || form.op == "GuaranteeConst" || IsReplicationOp(form.op);
  return hoisted ? Role::kHoisted : Role::kMember;
}

bool IsMember(const Node& node) {
  return FindAttr(node.form().attrs, kTpuReplicateAttr) != nullptr;
}

class Former {
 public:
  explicit Former(Program& program) : program_(program) {}

  void Run() {
    KeepInterface();
    program_.bodies.push_back({.graph = &program_.graph});
    for (size_t i = 0; i < program_.bodies.size(); ++i) {
      FormIn(program_.bodies[i]);
      FindCallees(i);
    }
    KeepCallsToClusters();
  }

 private:
  Role RoleIn(const Graph& graph, NodeId node) { return roles_.Get(graph[node].form(), RoleOf); }

  // A fetched node that is about to vanish leaves its name to an Identity.
  void KeepInterface() {
    Graph& graph = program_.graph;
    const auto vanishes = [&](NodeId node) {
      const Role role = RoleIn(graph, node);
      return IsReplicationOp(graph[node].op()) ||
             (role != Role::kNone && role != Role::kStatus && graph[node].op() != "VarHandleOp");
    };
    for (const Interface::Feed& feed : program_.options.interface.feeds) {
      const NodeId node = graph.FindTensor(feed.tensor).node;
      if (!vanishes(node)) continue;
      throw Error(graph.Blame(node, Cause::kUnsupported, "a part of a TPU cluster cannot be fed"));
    }
    for (const std::string& fetch : program_.options.interface.fetches) {
      const NodeId node = FetchedNode(graph, fetch);
      if (!vanishes(node)) continue;
      const std::string_view name = graph[node].name();
      const absl::Span<const DType> types = graph[node].form().output_types;
      graph.Rename(node, Format("{}/fetched", name));
      std::vector<Port> outputs;
      for (int i = 0; i < std::ssize(types); ++i) outputs.push_back({node, i});
      if (types.empty()) {
        AddJoin(graph, name, {node});
      } else {
        graph.AddNode(name, "IdentityN", outputs, {{"T", AttrValue::Types(types)}});
      }
    }
  }

  void FormIn(HostBody& body) {
    std::vector<NodeId> special;
    bool marked = false;
    for (const NodeId node : body.graph->nodes()) {
      const Role role = RoleIn(*body.graph, node);
      marked |= role != Role::kNone;
      if (role > Role::kMember) special.push_back(node);
    }
    if (!marked) return;
    Graph& graph = program_.Edit(*body.graph);
    for (const NodeId node : special) {
      if (RoleIn(graph, node) != Role::kRespelled) continue;
      graph.SetAttr(node, kTpuReplicateAttr,
                    AttrValue::CopyOf(graph[node].attr(kReplicationInfoAttr)));
    }
    absl::flat_hash_map<std::string_view, Cluster*> by_name;
    for (const NodeId node : special) {
      if (RoleIn(graph, node) != Role::kMetadata) continue;
      Cluster& cluster = *body.clusters.emplace_back(&Declare(graph, node));
      if (!by_name.try_emplace(cluster.name, &cluster).second) {
        throw Error(
            graph.Blame(node, Cause::kInvalid,
                        Format("the cluster {} has two TPUReplicateMetadata", cluster.name)));
      }
    }
    const auto find = [&](std::string_view name, NodeId asker) -> Cluster& {
      if (const auto found = by_name.find(name); found != by_name.end()) return *found->second;
      throw Error(graph.Blame(asker, Cause::kInvalid,
                              Format("the cluster '{}' has no TPUReplicateMetadata", name)));
    };
    for (const NodeId node : special) {
      const Role role = RoleIn(graph, node);
      if (role == Role::kHoisted) Hoist(graph, node);
      if (role != Role::kStatus) continue;
      find(FindText(graph[node].form().attrs, kCompilationStatusAttr).value_or(""), node)
          .statuses.push_back(node);
      graph.RemoveAttr(node, kTpuReplicateAttr);
    }
    for (const Encapsulated& group : OrThrow(Encapsulate(graph))) {
      Cluster& cluster = find(group.group, group.call);
      cluster.function = group.function;
      cluster.done = group.call;
    }
    OrderCollectives(graph, body.clusters);
  }

  // The metadata node becomes the NoOp that compilation waits for.
  Cluster& Declare(Graph& graph, NodeId node) {
    VerifyNode(graph, node);
    const Form& metadata = graph[node].form();
    const int64_t replicas = metadata.attr("num_replicas").integer();
    const int64_t cores = metadata.attr("num_cores_per_replica").integer();
    if (replicas < 1 || cores < 1 || replicas > kMaxPorts / cores) {
      throw Error(graph.Blame(node, Cause::kInvalid,
                              Format("it asks for {} replicas of {} cores", replicas, cores)));
    }
    const Attr& mark = metadata.attr(kTpuReplicateAttr);
    graph.SetForm(node, graph.MakeForm("NoOp", Attrs()));
    // So that even a cluster without members has a call.
    graph.SetAttr(AddJoin(graph, Format("{}/member", graph[node].name()), {node}), mark);
    return program_.clusters.emplace_back(Cluster{.name = mark.string(),
                                                  .metadata = &metadata,
                                                  .replicas = static_cast<int>(replicas),
                                                  .cores = static_cast<int>(cores),
                                                  .graph = &graph,
                                                  .pivot = node});
  }

  static void Hoist(Graph& graph, NodeId node) {
    VerifyNode(graph, node);
    if (graph[node].op() == "GuaranteeConst") {
      const Node& source = graph[graph.input(node, 0).node];
      if (IsMember(source) || IsReplicationOp(source.op())) return;
    }
    graph.RemoveAttr(node, kTpuReplicateAttr);
    for (const Edge edge : graph.control_inputs(node)) {
      if (IsMember(graph[edge.from])) graph.RemoveEdge(edge.id);
    }
  }

  bool Communicates(const Cluster& cluster) {
    if (cluster.replicas == 1 || cluster.cores > 1) return cluster.cores > 1;
    const auto communicates = [](const outside::Traits::Row& row) {
      return row.spec != nullptr && row.spec->has(kCommunicates);
    };
    return program_.traits.FindBelow(*cluster.function, communicates) != nullptr;
  }

  // Cores that entered two programs in different orders would wait for each other for ever.
  void OrderCollectives(Graph& graph, absl::Span<Cluster* const> clusters) {
    if (clusters.size() < 2 || HasV1ControlFlow(graph)) return;
    std::vector<NodeId> roots;
    if (graph.function_name().empty()) {
      for (const std::string& fetch : program_.options.interface.fetches) {
        roots.push_back(FetchedNode(graph, fetch));
      }
    } else {
      roots = FunctionRoots(graph.GetFunction(graph.function_name()));
    }
    const NodeSet needed = Dependencies(graph, roots);
    NodeSet ordered(graph, false);
    for (const Cluster* cluster : clusters) {
      ordered[cluster->done] = needed[cluster->done] && Communicates(*cluster);
    }
    NodeId previous = kNoNode;
    for (const NodeId node : TopologicalOrder(graph)) {
      if (!ordered[node]) continue;
      if (previous != kNoNode) graph.AddControlEdge(previous, node);
      previous = node;
    }
  }

  void FindCallees(size_t caller) {
    const Graph& graph = *program_.bodies[caller].graph;
    for (const NodeId node : graph.nodes()) {
      if (!graph[node].form().has_callees || IsMember(graph[node])) continue;
      // What a TPUCompile names belongs to the device, and has been through a bridge already.
      if (graph[node].op() == "TPUCompile") continue;
      ForEachCallee(graph[node].form(), [&](std::string_view name) {
        const Function* callee = graph.FindFunction(name);
        if (callee == nullptr) return;
        const auto [known, is_new] = index_of_.try_emplace(callee, program_.bodies.size());
        if (is_new) program_.bodies.push_back({.graph = &callee->body});
        program_.bodies[caller].calls.push_back({node, known->second});
      });
    }
  }

  void KeepCallsToClusters() {
    std::vector<HostBody>& bodies = program_.bodies;
    std::vector<std::vector<size_t>> callers(bodies.size());
    std::vector<size_t> pending;
    for (size_t i = 0; i < bodies.size(); ++i) {
      for (const HostBody::Call& call : bodies[i].calls) callers[call.callee].push_back(i);
      if (!bodies[i].clusters.empty()) pending.push_back(i);
    }
    std::vector<bool> leads(bodies.size(), false);
    while (!pending.empty()) {
      const size_t body = pending.back();
      pending.pop_back();
      if (leads[body]) continue;
      leads[body] = true;
      pending.append_range(callers[body]);
    }
    for (HostBody& body : bodies) {
      std::erase_if(body.calls, [&](const HostBody::Call& call) { return !leads[call.callee]; });
    }
  }

  Program& program_;
  FormTable<Role> roles_;
  absl::flat_hash_map<const Function*, size_t> index_of_;
};

// A cluster in a function is reached once for each caller, and gets what holds for all of them.
class BoundaryFinder {
 public:
  explicit BoundaryFinder(Program& program) : program_(program) {}

  void Run() {
    Graph& graph = program_.graph;
    const Interface& interface = program_.options.interface;
    std::vector<ShapeAnalysis::Given> given;
    for (const Interface::Feed& feed : interface.feeds) {
      given.push_back({.port = graph.FindTensor(feed.tensor), .fact = feed.shape});
    }
    for (const Interface::Variable& variable : interface.variables) {
      if (variable.type == DType::kInvalid || !variable.shape.has_rank()) continue;
      given.push_back({.port = graph.FindTensor(variable.node),
                       .fact = ShapeFact::Handle({{variable.type, variable.shape}})});
    }
    const std::deque<Cluster>& clusters = program_.clusters;
    // The shapes of a cluster's results matter only to other clusters, and to tiling.
    const bool lone = clusters.size() == 1 && clusters[0].graph == &graph && clusters[0].cores == 1;
    Visit(program_.bodies[0],
          outside::AnalyzeAround(graph, lone ? clusters[0].done : kNoNode, program_.options.ops,
                                 given),
          0);
  }

 private:
  void Visit(const HostBody& body, ShapeAnalysis shapes, int depth) {
    const Graph& graph = *body.graph;
    for (Cluster* cluster : body.clusters) Record(*cluster, shapes);
    for (const auto& [node, callee] : body.calls) {
      const HostBody& inner = program_.bodies[callee];
      expanded_ += static_cast<int64_t>(inner.graph->num_nodes());
      if (depth >= kMaxNesting || expanded_ > kMaxExpandedNodes) {
        throw Error(
            graph.Blame(node, Cause::kLimit,
                        "the calls that lead to a cluster recurse, or expand past the limit"));
      }
      Visit(inner,
            RunsBodies(graph[node].form())
                ? shapes.Inside(node, graph.GetFunction(inner.graph->function_name()))
                : ShapeAnalysis(*inner.graph, program_.options.ops),
            depth + 1);
    }
  }

  static ShapeFact Either(ShapeFact a, const ShapeFact& b) {
    a.shape = Relax(a.shape, b.shape);
    if (a.held.size() != b.held.size()) a.held.clear();
    for (size_t i = 0; i < a.held.size(); ++i)
      a.held[i].shape = Relax(a.held[i].shape, b.held[i].shape);
    return a;
  }

  void Record(Cluster& cluster, ShapeAnalysis& shapes) {
    const Graph& graph = *cluster.graph;
    const bool first = seen_.insert(&cluster).second;
    cluster.inputs.resize(cluster.function->arguments.size());
    cluster.outputs.resize(cluster.function->results.size());
    for (const Edge edge : graph.data_inputs(cluster.done)) {
      Input& input = cluster.inputs[edge.input];
      const ShapeFact& fact = shapes[edge.source()];
      input.fact = first ? fact : Either(input.fact, fact);
      const bool guaranteed = graph[edge.from].op() == "GuaranteeConst";
      const Tensor* value = nullptr;
      if (first && (guaranteed || outside::IsSmallInteger(graph.type(edge.source()), fact.shape))) {
        value = shapes.known(guaranteed ? graph.input(edge.from, 0) : edge.source());
      }
      input.value.reset();
      if (value != nullptr) {  // It must outlive the analysis.
        input.value = cluster.graph->MakeAttr("value", AttrValue::OfTensor(*value)).tensor();
      }
    }
    for (int i = 0; i < std::ssize(cluster.outputs); ++i) {
      const Shape& shape = shapes[{cluster.done, i}].shape;
      cluster.outputs[i].shape = first ? shape : Relax(cluster.outputs[i].shape, shape);
    }
  }

  Program& program_;
  absl::flat_hash_set<const Cluster*> seen_;
  int64_t expanded_ = 0;
};

}  // namespace

void FormClusters(Program& program) { Former(program).Run(); }

void InferBoundaries(Program& program) { BoundaryFinder(program).Run(); }

}  // namespace trestle::tpu

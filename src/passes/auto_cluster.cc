#include "passes/auto_cluster.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/deadness.h"
#include "passes/markers.h"
#include "passes/partition.h"
#include "trestle/graph/walk.h"
#include "trestle/passes.h"
#include "trestle/shapes.h"

namespace trestle {
namespace {

// What follows from a node's form alone.
struct Verdict {
  std::string_view why_not;
  std::string_view cluster;  // The one that it is in already.
  uint32_t scope = 0;
  ResourceUse use;
  bool marked = false;
  bool is_trivial = false;
  bool is_control_flow = false;
  bool has_effects = false;
  bool gives_reference = false;
  bool shape_depends_on_data = false;
};

// Numbers each distinct key, from one.
template <typename Key>
uint32_t Number(absl::flat_hash_map<Key, uint32_t>& numbers, const Key& key) {
  return numbers.try_emplace(key, numbers.size() + 1).first->second;
}

// As a global norm does. TensorFlow 2.19's CPU backend unrolls them all into one basic block.
bool JoinsManyReductions(const Graph& graph, NodeId node) {
  constexpr int kMany = 32;
  if (graph[node].num_inputs() < kMany ||
      (graph[node].op() != "Pack" && graph[node].op() != "AddN")) {
    return false;
  }
  int reductions = 0;
  for (const Edge edge : graph.data_inputs(node)) {
    const std::string_view op = edge.from == kNoNode ? "" : graph[edge.from].op();
    if (op == "Sum" || op == "Mean" || op == "L2Loss") ++reductions;
  }
  return reductions >= kMany;
}

// Makes all of `after` wait for all of `before`, with few edges.
void AddBarrier(Graph& graph, absl::Span<const NodeId> before, absl::Span<const NodeId> after) {
  const NodeId barrier = graph.AddNode(Format("barrier{}", graph.node_limit()), "NoOp", {});
  for (const NodeId node : before) graph.AddControlEdge(node, barrier);
  for (const NodeId node : after) graph.AddControlEdge(barrier, node);
}

}  // namespace

class AutoClusterer::Search {
 public:
  Search(AutoClusterer& owner, Graph& graph, const ClusterRequest& request)
      : owner_(owner), graph_(graph), request_(request), why_not_(graph), affinity_(graph) {}

  void Run(LeftOut left_out) {
    if (!Screen()) {
      Report(left_out);
      return;
    }
    order_ = TopologicalOrder(graph_);
    for (const NodeId node : request_.fed) Reject(node, "it may be fed");
    for (const NodeId node : request_.unneeded) Reject(node, "no fetch needs it");
    RejectWhatWouldRecompile();
    const Deadness deadness = AnalyzeDeadness(graph_, order_);
    Color(deadness);
    Mark(Divide(deadness));
    Report(left_out);
  }

 private:
  Verdict Judge(const Form& form) {
    const OpRegistry& ops = owner_.options_.ops;
    Verdict verdict{
        .cluster =
            MarkedCluster(form).value_or(FindText(form.attrs, kTpuReplicateAttr).value_or("")),
        .use = ResourceUseOf(form, ops),
        .marked = request_.all_marked || FindFlag(form.attrs, kCompileAttr).value_or(false),
        .is_trivial = form.op == "Identity" || form.op == "Const",
        .is_control_flow = RunsBodies(form) && !form.is_call && !form.op.ends_with("Call"),
        .gives_reference = HasReferences(form),
        .shape_depends_on_data = HasDataDependentShape(form.op)};
    const OpSpec* spec = ops.Find(form);
    const bool only_reads = spec != nullptr && spec->lower != nullptr && verdict.use.reads &&
                            !verdict.use.writes && !spec->has(kRandom);
    verdict.has_effects = form.signature == nullptr || verdict.gives_reference ||
                          (form.signature->stateful && !only_reads && !form.input_types.empty());
    for (const std::string_view key : {kScopeAttr, std::string_view("_XlaInternalScope")}) {
      if (const auto scope = FindText(form.attrs, key); scope && verdict.scope == 0) {
        verdict.scope = Number(scopes_, *scope);
      }
    }
    if (!verdict.cluster.empty() || IsReplicated(form) || MustCompile(graph_, form)) {
      verdict.why_not = kCompiledAlready;
    } else if (!verdict.marked && !request_.automatic && !IsOutsideCompiled(form)) {
      verdict.why_not = kNotConsidered;
    } else {
      verdict.why_not = reasons_.emplace_back(owner_.candidates_.WhyNot(graph_, form));
    }
    return verdict;
  }

  const Verdict& VerdictOf(NodeId node) {
    return verdicts_.Get(graph_[node].form(), [&](const Form& form) { return Judge(form); });
  }

  void Reject(NodeId node, std::string_view why) {
    if (why_not_[node].empty()) why_not_[node] = why;
  }

  // Returns whether any node is left.
  bool Screen() {
    bool any = false;
    for (const NodeId node : graph_.nodes()) {
      const Verdict& verdict = VerdictOf(node);
      why_not_[node] = verdict.why_not;
      any |= verdict.why_not.empty();
      if (!verdict.cluster.empty()) earlier_clusters_[verdict.cluster].push_back(node);
      if (verdict.shape_depends_on_data) data_dependent_.push_back(node);
      if (verdict.has_effects) with_effects_.push_back(node);
      if (verdict.gives_reference) references_.push_back(node);
    }
    for (const NodeId node : references_) {
      for (const Edge use : graph_.uses(node)) {
        if (!use.is_control() && graph_[use.to].op() == "Identity") {
          Reject(use.to, "it passes on a reference variable's buffer");
        }
      }
    }
    return any;
  }

  void RejectWhatWouldRecompile() {
    NodeSet varying(graph_, false);
    for (const NodeId node : request_.fed) varying[node] = true;
    if (!data_dependent_.empty()) RejectChangingShapes(varying);
    const NodeSet unsettled = owner_.constants_.Unsettled(graph_, order_, varying);
    for (const NodeId node : order_) {
      if (unsettled[node])
        Reject(node, "it needs as a constant a value that may change at each step");
    }
  }

  // Downstream of an op such as Where, only a shape that is static is sure not to change.
  void RejectChangingShapes(NodeSet& varying) {
    const ShapeAnalysis shapes(graph_, owner_.options_.ops);
    NodeSet downstream(graph_, false);
    for (const NodeId node : data_dependent_) downstream[node] = true;
    for (const NodeId node : order_) {
      for (const Edge edge : graph_.data_inputs(node)) {
        if (!downstream[edge.from]) continue;
        downstream[node] = true;
        if (shapes[edge.source()].shape.is_static()) continue;
        varying[node] = true;
        Reject(node, "the shape of an input depends on the data");
      }
    }
  }

  // The same number for nodes that the same fetches need. All zero if no fetch can tell.
  NodeTable<uint32_t> Audiences() const {
    NodeTable<uint32_t> audiences(graph_);
    if (request_.fetched.size() < 2 || with_effects_.empty()) return audiences;
    bool matters = false;
    const absl::Span<const NodeId> all = request_.fetched;
    for (size_t first = 0; first < all.size(); first += 64) {
      const absl::Span<const NodeId> fetched = all.subspan(first, 64);
      NodeTable<uint64_t> needed_by(graph_);
      for (size_t i = 0; i < fetched.size(); ++i) needed_by[fetched[i]] |= uint64_t{1} << i;
      SpreadBackwards(needed_by);
      const uint64_t everyone = ~uint64_t{0} >> (64 - fetched.size());
      for (const NodeId node : with_effects_) matters |= needed_by[node] != everyone;
      absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint32_t> numbers;
      for (const NodeId node : order_) {
        audiences[node] = Number(numbers, {audiences[node], needed_by[node]});
      }
    }
    return matters ? audiences : NodeTable<uint32_t>(graph_);
  }

  void SpreadBackwards(NodeTable<uint64_t>& bits) const {
    // The last is taken first. A node comes again only through a loop's back edge.
    std::vector<NodeId> pending = order_;
    NodeSet is_pending(graph_, true);
    while (!pending.empty()) {
      const NodeId node = pending.back();
      pending.pop_back();
      is_pending[node] = false;
      for (const Edge edge : graph_.inputs(node)) {
        if ((bits[node] & ~bits[edge.from]) == 0) continue;
        bits[edge.from] |= bits[node];
        if (!std::exchange(is_pending[edge.from], true)) pending.push_back(edge.from);
      }
    }
  }

  void Color(const Deadness& deadness) {
    using Key = std::tuple<uint32_t, uint32_t, uint32_t>;
    const NodeTable<uint32_t> audiences = Audiences();
    absl::flat_hash_map<Key, uint32_t> colors;
    Key last;
    uint32_t color = 0;
    for (const NodeId node : graph_.nodes()) {
      const Verdict& verdict = VerdictOf(node);
      Affinity& affinity = affinity_[node];
      affinity.use = verdict.use;
      if (!why_not_[node].empty()) continue;
      const Placement::Site site = owner_.placement_.SiteOf(graph_, node);
      if (!site.target) {
        Reject(node, "its device is not a CPU or a GPU of the session");
      } else if (site.target == Target::kCpu && !owner_.options_.auto_cluster_cpu &&
                 !verdict.marked) {
        Reject(node, "auto-clustering is off for the CPU");
      } else if (site.target == Target::kCpu && !verdict.marked &&
                 JoinsManyReductions(graph_, node)) {
        Reject(node, "XLA would fuse all its inputs' reductions, and take minutes to compile them");
      } else {
        const Key key{site.device, deadness.fate[node], audiences[node]};
        if (color == 0 || key != last) color = Number(colors, last = key);
        affinity.color = color;
        affinity.scope = verdict.scope;
      }
    }
  }

  // Through a loop, and through a cluster that exists already, each input leads to each output.
  Partition Divide(const Deadness& deadness) {
    const int max_nodes = owner_.options_.limits.max_nodes;
    std::erase_if(earlier_clusters_, [](const auto& entry) { return entry.second.size() == 1; });
    if (deadness.loops.empty() && earlier_clusters_.empty()) {
      return PartitionGraph(graph_, order_, affinity_, max_nodes);
    }
    Graph outline;
    const Form& plain = outline.MakeForm("NoOp", Attrs());
    for (size_t i = 0; i < graph_.node_limit(); ++i) outline.AddNode(Format("{}", i), plain);
    for (const NodeId node : graph_.nodes()) {
      if (graph_[node].op().ends_with("NextIteration")) continue;
      for (const Edge use : graph_.uses(node)) outline.AddControlEdge(node, use.to);
    }
    for (const Deadness::Loop& loop : deadness.loops) AddBarrier(outline, loop.enters, loop.exits);
    for (const auto& [name, members] : earlier_clusters_) {
      std::vector<NodeId> sources;
      for (const NodeId member : members) {
        for (const Edge edge : graph_.inputs(member)) {
          if (VerdictOf(edge.from).cluster != name) sources.push_back(edge.from);
        }
      }
      AddBarrier(outline, sources, members);
    }
    affinity_.Grow(outline);
    return PartitionGraph(outline, TopologicalOrder(outline), affinity_, max_nodes);
  }

  const Attr& NewMark() {
    std::string name;
    do {
      name = Format("cluster_{}", owner_.next_number_++);
    } while (taken_.contains(name));
    return graph_.MakeAttr(kClusterAttr, AttrValue::String(name));
  }

  void Mark(const Partition& partition) {
    const int min_nodes = owner_.options_.limits.min_nodes;
    std::vector<int> missing(partition.count, std::max(min_nodes, 1));
    for (const NodeId node : graph_.nodes()) {
      const Verdict& verdict = VerdictOf(node);
      if (!verdict.cluster.empty()) taken_.insert(verdict.cluster);
      const uint32_t group = partition.group[node];
      if (group == kUngrouped || verdict.is_trivial || missing[group] == 0) continue;
      const bool exempt =
          verdict.is_control_flow || (verdict.marked && graph_[node].num_outputs() > 0);
      missing[group] = exempt ? 0 : missing[group] - 1;
    }
    std::vector<const Attr*> marks(partition.count);
    for (const NodeId node : graph_.nodes()) {
      const uint32_t group = partition.group[node];
      if (group == kUngrouped) continue;
      if (missing[group] > 0) {
        Reject(node, "its cluster would be too small");
        continue;
      }
      if (marks[group] == nullptr) marks[group] = &NewMark();
      graph_.SetAttr(node, *marks[group]);
    }
  }

  void Report(LeftOut left_out) const {
    for (const NodeId node : graph_.nodes()) {
      const std::string_view why = why_not_[node];
      if (!why.empty() && why != kCompiledAlready && why != kNotConsidered) left_out(node, why);
    }
  }

  static constexpr std::string_view kCompiledAlready = "compiled already";
  static constexpr std::string_view kNotConsidered = "not considered";

  AutoClusterer& owner_;
  Graph& graph_;
  const ClusterRequest& request_;
  std::vector<NodeId> order_;
  FormTable<Verdict> verdicts_;
  std::deque<std::string> reasons_;
  NodeTable<std::string_view> why_not_;
  NodeTable<Affinity> affinity_;
  absl::flat_hash_map<std::string_view, uint32_t> scopes_;
  absl::flat_hash_set<std::string_view> taken_;
  std::map<std::string_view, std::vector<NodeId>> earlier_clusters_;
  std::vector<NodeId> data_dependent_;
  std::vector<NodeId> with_effects_;
  std::vector<NodeId> references_;
};

Lowerer LowererOf(const BridgeOptions& options) {
  // The CPU and the GPU take the same types.
  return {.ops = &options.ops, .target = Target::kCpu, .stock = options.launch != Launch::kPlugin};
}

AutoClusterer::AutoClusterer(const BridgeOptions& options)
    : options_(options),
      candidates_(LowererOf(options)),
      constants_(LowererOf(options)),
      placement_(options.devices) {
  Require(options.limits.max_nodes > 0, "a cluster's largest size must be positive, not {}",
          options.limits.max_nodes);
}

void AutoClusterer::Run(Graph& graph, const ClusterRequest& request, LeftOut left_out) {
  Search(*this, graph, request).Run(left_out);
}

namespace passes {

void AutoCluster(Graph& graph, const PassOptions& options) {
  const BridgeOptions bridge{.ops = options.ops};
  AutoClusterer(bridge).Run(graph, {}, [](NodeId /*node*/, std::string_view /*reason*/) {});
}

}  // namespace passes

absl::Status AutoCluster(Graph& graph, const PassOptions& options) {
  return Atomically(graph, [&](Graph& copy) { passes::AutoCluster(copy, options); });
}

}  // namespace trestle

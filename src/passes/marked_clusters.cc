#include "passes/marked_clusters.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "analysis/functionalize.h"
#include "passes/edit.h"
#include "passes/inline.h"
#include "passes/markers.h"
#include "trestle/attributes.h"
#include "trestle/base/limits.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

constexpr int64_t kTooLarge = kMaxExpandedNodes + 1;

void Unmark(Graph& graph, NodeId node) {
  const Form& form = graph[node].form();
  graph.SetForm(node, FormWithout(graph, form, {kCompileIdAttr, kClusterAttr, kMustCompileAttr},
                                  form.device));
}

bool IsSource(std::string_view op) {
  return op == "VarHandleOp" || op == "_Arg" || op == "_Retval" || op.starts_with("Placeholder");
}

}  // namespace

MarkedClusters::MarkedClusters(absl::Span<const Function* const> functions) {
  for (const Function* function : functions) {
    Summary summary;
    for (const NodeId node : function->body.nodes()) {
      const Form& form = function->body[node].form();
      const Summary callees = SummaryOfCallees(form);
      summary.expanded_nodes =
          std::min(summary.expanded_nodes + 1 + callees.expanded_nodes, kTooLarge);
      summary.depth = std::max(summary.depth, callees.depth + 1);
      summary.has_host_ops |= callees.has_host_ops || IsOutsideCompiled(form);
    }
    if (summary.depth > kMaxNesting) summary.expanded_nodes = kTooLarge;
    summaries_[function->name] = summary;
  }
}

MarkedClusters::Summary MarkedClusters::SummaryOfCallees(const Form& form) const {
  Summary all;
  if (!form.has_callees) return all;
  ForEachCallee(form, [&](std::string_view name) {
    const auto found = summaries_.find(name);
    const Summary one = found == summaries_.end() ? Summary{kTooLarge} : found->second;
    all.expanded_nodes += one.expanded_nodes;
    all.depth = std::max(all.depth, one.depth);
    all.has_host_ops |= one.has_host_ops;
  });
  return all;
}

bool MarkedClusters::LeadsToHost(const Form& form) const {
  return IsOutsideCompiled(form) || SummaryOfCallees(form).has_host_ops;
}

void MarkedClusters::Split(Graph& graph, NodeId node, std::string_view cluster) const {
  Unmark(graph, node);
  if (IsOutsideCompiled(graph[node].form())) return;
  graph.SetAttr(node, kCompileAttr, AttrValue::Bool(true));
  graph.SetAttr(node, kScopeAttr, AttrValue::String(cluster));
}

bool MarkedClusters::TryToInline(Graph& graph, NodeId call, bool inline_all, bool v1_control_flow,
                                 std::vector<NodeId>& pending) {
  const Form& form = graph[call].form();
  const std::optional<FunctionName> callee = form.typed() ? CalleeOf(form) : std::nullopt;
  if (!callee || IsOutsideCompiled(form)) return false;
  const Summary summary = SummaryOfCallees(form);
  const bool fits = inlined_nodes_ + summary.expanded_nodes <= kMaxExpandedNodes;
  if (MustCompile(graph, form)) {
    if (!summary.has_host_ops) return false;
    if (!fits) {
      throw Error(
          graph.Blame(call, Cause::kLimit,
                      "the function is recursive, or too large to split around its host ops"));
    }
    Split(graph, call, graph[call].name());
  } else {
    const Function* function = graph.FindFunction(callee->name);
    if (!fits || FindFlag(function->attrs, "_noinline").value_or(false) ||
        !FindFlag(form.attrs, kCompileAttr).value_or(inline_all)) {
      return false;
    }
  }
  std::vector<const Attr*> inherited;
  for (const std::string_view key : {kCompileAttr, kScopeAttr}) {
    if (const Attr* attr = FindAttr(graph[call].form().attrs, key)) inherited.push_back(attr);
  }
  const std::vector<NodeId> added =
      InlineCall(graph, call, {.inherited = inherited, .v1_control_flow = v1_control_flow});
  inlined_nodes_ += std::ssize(added);
  pending.append_range(added);
  return true;
}

bool MarkedClusters::Run(Graph& graph, bool inline_all, absl::Span<const NodeId> left_alone) {
  const absl::flat_hash_set<NodeId> untouchable(left_alone.begin(), left_alone.end());
  // One batch for the graph's own nodes, and then one for each inlined body, in which a cluster's
  // name means something else.
  std::vector<NodeId> pending;
  for (const NodeId node : graph.nodes()) pending.push_back(node);
  std::vector<size_t> batch_ends = {pending.size()};
  bool v1_control_flow = HasV1ControlFlow(graph);
  bool any_whole = false;
  for (size_t batch = 0; batch < batch_ends.size(); ++batch) {
    const size_t begin = batch == 0 ? 0 : batch_ends[batch - 1];
    absl::flat_hash_set<std::string_view> split;
    for (size_t i = begin; i < batch_ends[batch]; ++i) {
      const Form& form = graph[pending[i]].form();
      const std::optional<std::string_view> cluster = MarkedCluster(form);
      if (cluster && LeadsToHost(form)) split.insert(*cluster);
      if (batch > 0) v1_control_flow |= IsV1ControlFlow(form.op);
    }
    for (size_t i = begin; i < batch_ends[batch]; ++i) {
      const NodeId node = pending[i];
      const Form& form = graph[node].form();
      if (form.op == "XlaClusterOutput" && form.typed()) {
        graph.SetForm(node, graph.MakeForm("Identity", form.attrs, form.device));
      }
      std::optional<std::string_view> cluster = MarkedCluster(form);
      if (untouchable.contains(node) || IsSource(form.op)) {
        if (cluster) Unmark(graph, node);
        continue;
      }
      if (cluster && split.contains(*cluster)) {
        Split(graph, node, *cluster);
        cluster.reset();
      }
      if (!cluster) {
        if (!form.has_callees) continue;
        if (TryToInline(graph, node, inline_all, v1_control_flow, pending)) {
          batch_ends.push_back(pending.size());
          continue;
        }
        if (IsOutsideCompiled(form) || !MustCompile(graph, graph[node].form())) continue;
      }
      std::string name(cluster.value_or(graph[node].name()));
      if (cluster && batch > 0) name += Format("_in_call_{}", batch);
      if (!cluster) name += "_launch";
      Unmark(graph, node);
      graph.SetAttr(node, kWholeAttr, AttrValue::String(name));
      any_whole = true;
    }
  }
  return any_whole;
}

}  // namespace trestle

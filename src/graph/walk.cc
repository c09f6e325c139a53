#include "trestle/graph/walk.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace trestle {
namespace {

struct Step {
  NodeId node;
  Graph::EdgeRange inputs;
};

bool ClosesLoop(const Node& source) {
  return source.op() == "NextIteration" || source.op() == "RefNextIteration";
}

// Each step of `path` needs the next, and the last needs `repeated`.
[[noreturn]] void ThrowCycle(const Graph& graph, const std::vector<Step>& path, NodeId repeated) {
  constexpr size_t kShown = 12;
  std::string text(graph[repeated].name());
  size_t length = 0;
  for (auto step = path.rbegin(); step->node != repeated; ++step) {
    if (++length < kShown) text += Format(" -> {}", graph[step->node].name());
  }
  throw Error(graph.Blame(repeated, Cause::kInvalid,
                          Format("it is on a cycle: {}{} -> {}", text,
                                 length < kShown ? "" : " -> ...", graph[repeated].name())));
}

template <typename Wanted>
std::vector<NodeId> Order(const Graph& graph, const Wanted& wanted) {
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  NodeTable<Mark> marks(graph, Mark::kNew);
  std::vector<NodeId> order;
  order.reserve(graph.num_nodes());
  std::vector<Step> path;
  const auto open = [&](NodeId node) {
    marks[node] = Mark::kOpen;
    path.push_back({node, graph.inputs(node)});
  };
  for (const NodeId start : graph.nodes()) {
    if (marks[start] != Mark::kNew || !wanted(start)) continue;
    // Most graphs are listed in order already.
    bool ready = true;
    for (const Edge edge : graph.inputs(start)) {
      ready = ready && edge.from != kNoNode && marks[edge.from] == Mark::kDone;
    }
    if (ready) {
      marks[start] = Mark::kDone;
      order.push_back(start);
      continue;
    }
    open(start);
    while (!path.empty()) {
      Step& step = path.back();
      if (step.inputs.empty()) {
        marks[step.node] = Mark::kDone;
        order.push_back(step.node);
        path.pop_back();
        continue;
      }
      const NodeId source = (*step.inputs).from;
      ++step.inputs;
      if (source == kNoNode || marks[source] == Mark::kDone || !wanted(source) ||
          ClosesLoop(graph[source])) {
        continue;
      }
      if (marks[source] == Mark::kOpen) ThrowCycle(graph, path, source);
      open(source);
    }
  }
  return order;
}

template <typename Follow>
NodeSet Reach(const Graph& graph, absl::Span<const NodeId> roots, const Follow& follow) {
  NodeSet reached(graph);
  std::vector<NodeId> pending;
  const auto reach = [&](NodeId node) {
    if (!std::exchange(reached[node], true)) pending.push_back(node);
  };
  std::ranges::for_each(roots, reach);
  while (!pending.empty()) {
    const NodeId node = pending.back();
    pending.pop_back();
    for (const Edge edge : graph.inputs(node)) {
      if (edge.from != kNoNode && !reached[edge.from] && follow(edge)) reach(edge.from);
    }
  }
  return reached;
}

void VisitCallees(Attrs attrs, absl::FunctionRef<void(std::string_view)> visit) {
  for (const Attr* attr : attrs) {
    for (const FunctionName& callee : attr->callees()) {
      if (!callee.name.empty()) visit(callee.name);
      VisitCallees(callee.attrs, visit);
    }
  }
}

std::vector<const Function*> DirectCallees(const Graph& graph) {
  std::vector<const Function*> callees;
  for (const NodeId node : graph.nodes()) {
    ForEachCallee(graph[node].form(), [&](std::string_view name) {
      if (const Function* function = graph.FindFunction(name)) callees.push_back(function);
    });
  }
  std::ranges::reverse(callees);  // They are taken from the back.
  return callees;
}

}  // namespace

std::vector<NodeId> TopologicalOrder(const Graph& graph) {
  return Order(graph, [](NodeId /*node*/) { return true; });
}

std::vector<NodeId> TopologicalOrder(const Graph& graph, const NodeSet& within) {
  return Order(graph, [&](NodeId node) { return within.covers(node) && within[node]; });
}

NodeSet Dependencies(const Graph& graph, absl::Span<const NodeId> roots) {
  return Reach(graph, roots, [](const Edge& /*edge*/) { return true; });
}

NodeSet Dependencies(const Graph& graph, absl::Span<const NodeId> roots,
                     absl::FunctionRef<bool(const Edge&)> follow) {
  return Reach(graph, roots, follow);
}

void Prune(Graph& graph, absl::Span<const NodeId> roots) {
  const NodeSet needed = Dependencies(graph, roots);
  for (const NodeId node : graph.nodes()) {
    if (!needed[node]) graph.RemoveNode(node);
  }
}

void ForEachCallee(const Form& form, absl::FunctionRef<void(std::string_view)> visit) {
  if (!form.has_callees) return;
  if (form.is_call) visit(form.op);
  VisitCallees(form.attrs, visit);
}

std::vector<const Function*> ReachableFunctions(const Graph& graph) {
  struct Caller {
    const Function* function;
    std::vector<const Function*> callees;
  };
  std::vector<const Function*> order;
  absl::flat_hash_set<const Function*> seen;
  std::vector<Caller> path = {{nullptr, DirectCallees(graph)}};
  while (!path.empty()) {
    Caller& caller = path.back();
    if (caller.callees.empty()) {
      if (caller.function != nullptr) order.push_back(caller.function);
      path.pop_back();
      continue;
    }
    const Function* callee = caller.callees.back();
    caller.callees.pop_back();
    if (seen.insert(callee).second) path.push_back({callee, DirectCallees(callee->body)});
  }
  return order;
}

std::vector<NodeId> FunctionRoots(const Function& function) {
  std::vector<NodeId> roots;
  for (const Function::Result& result : function.results) roots.push_back(result.node);
  for (const Function::Result& result : function.control_results) roots.push_back(result.node);
  if (!function.control_results.empty()) return roots;
  for (const NodeId node : function.body.nodes()) {
    const Form& form = function.body[node].form();
    if (form.op == "_Arg" || form.op == "_Retval") continue;
    if (form.stateful()) roots.push_back(node);
  }
  return roots;
}

}  // namespace trestle

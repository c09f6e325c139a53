// Orders, reachability and pruning. None of these recurses over the graph's depth.
#pragma once

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle {

// Every node after its inputs, and otherwise in id order. Edges out of NextIteration close V1
// loops and are ignored. Any other cycle throws an Error that shows it.
std::vector<NodeId> TopologicalOrder(const Graph& graph);
// The same for the nodes in `within`, ignoring edges from others.
std::vector<NodeId> TopologicalOrder(const Graph& graph, const NodeSet& within);

// The roots, and all that they depend on by data and control edges.
NodeSet Dependencies(const Graph& graph, absl::Span<const NodeId> roots);
// The same, crossing only the edges that `follow` accepts.
NodeSet Dependencies(const Graph& graph, absl::Span<const NodeId> roots,
                     absl::FunctionRef<bool(const Edge&)> follow);

// Removes the nodes that the roots do not depend on.
void Prune(Graph& graph, absl::Span<const NodeId> roots);

// Calls `visit` with each function that the form names: as its op, or in an attribute.
void ForEachCallee(const Form& form, absl::FunctionRef<void(std::string_view)> visit);
// The library functions that the graph's nodes lead to, callees before their callers.
std::vector<const Function*> ReachableFunctions(const Graph& graph);

// What must run when the function is called: its results and control results, and any stateful
// node if it lists no control results.
std::vector<NodeId> FunctionRoots(const Function& function);

}  // namespace trestle

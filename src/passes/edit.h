// Small edits that several passes make.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "trestle/graph/graph.h"

namespace trestle {

// `form` without the attributes `dropped`, and on `device`.
const Form& FormWithout(Graph& graph, const Form& form, absl::Span<const std::string_view> dropped,
                        std::string_view device);

// A NoOp that waits for `after`, of which kNoNode is ignored.
NodeId AddJoin(Graph& graph, std::string_view name, absl::Span<const NodeId> after,
               std::string_view device = {});
Port AddConstant(Graph& graph, std::string_view name, const Tensor& value,
                 std::string_view device = {});
// Makes `node` an Identity of `value`. Its control edges stay.
void TurnIntoIdentity(Graph& graph, NodeId node, Port value, DType type);
// Makes `node` a NoOp. Its control edges stay, and its data inputs become control inputs.
void TurnIntoJoin(Graph& graph, NodeId node);

// The node of "node", "node:1" or "^node". Throws as Graph::FindTensor does.
NodeId FetchedNode(const Graph& graph, std::string_view fetch);

// The type of a data edge, from whichever end knows it; else kInvalid.
DType TypeOf(const Graph& graph, const Edge& edge);
std::vector<Port> DataInputs(const Graph& graph, NodeId node);
// What `port` is, behind any Identity nodes.
Port BehindIdentities(const Graph& graph, Port port);

// Drops the entries of `_class` that name no node, which TensorFlow's importer refuses.
void DropDanglingColocations(Graph& graph);

// A function without control results runs every stateful node. Lists those, so that more can be
// added.
void ListControlResults(Function& function);
// A FunctionDef has no control edges into its results: their sources become control results.
// Control edges out of its arguments order nothing, and are dropped.
void TidyBoundary(Function& function);
// Both of those, then removes what a call would not run.
void PruneFunction(Function& function);
// Forgets control results whose nodes are gone.
void DropRemovedControlResults(Function& function);
// Each removes the entries, and their nodes, that `keep` does not flag.
void KeepArguments(Function& function, const std::vector<bool>& keep);
void KeepResults(Function& function, const std::vector<bool>& keep);

template <typename T>
void KeepFlagged(std::vector<T>& items, const std::vector<bool>& keep) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (keep[i]) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

// Item i becomes the one that was at `order[i]`.
template <typename T>
void Reorder(std::vector<T>& items, absl::Span<const size_t> order) {
  std::vector<T> reordered;
  reordered.reserve(order.size());
  for (const size_t from : order) reordered.push_back(std::move(items[from]));
  items = std::move(reordered);
}

std::vector<DType> ArgumentTypes(const Function& function);
std::vector<DType> ResultTypes(const Function& function);

}  // namespace trestle

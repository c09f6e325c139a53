// Turns groups of nodes into library functions.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "trestle/graph/graph.h"

namespace trestle {

// One group, as a function.
struct Encapsulated {
  std::string_view group;  // The attribute's value.
  Function* function = nullptr;
  std::vector<Port> inputs;  // What the enclosing graph passes for each argument.
  NodeId call = kNoNode;     // Not made yet while the rewrite runs.

  // Argument i becomes the one that was at `order[i]`. Throws unless that is a permutation.
  void ReorderArguments(absl::Span<const size_t> order);
};

struct EncapsulateOptions {
  // Nodes that have the same string in this attribute form a group.
  std::string_view attribute = "_tpu_replicate";
  // Called for each group once its function is complete, and before the enclosing graph changes.
  // It may edit the body, and add, remove or reorder arguments together with `inputs`; the results
  // must stay as they are. It throws Error to fail.
  std::function<void(Encapsulated&)> rewrite;
};

// Replaces each group in `graph`, which may be a function's body, by one call to a new library
// function. Both are named after the group. The call is a PartitionedCall, or a
// StatefulPartitionedCall if a member is stateful, and the attribute moves to it from the members.
//
// Each tensor that enters the group is one argument, and each that leaves it one result, in the
// order of their first consumers. Control edges across the boundary move to the call. A member
// that an outside node waits for is a control result, and so is a stateful one that nothing needs.
// Returns the groups in the order of their first members, in time proportional to the graph's size.
//
// A failure leaves the graph and its library as they were:
//   InvalidArgument  the calls would form a cycle, which the message shows;
//   Unimplemented    a reference, or a tensor of unknown type, crosses a boundary.
absl::StatusOr<std::vector<Encapsulated>> Encapsulate(Graph& graph,
                                                      const EncapsulateOptions& options = {});

}  // namespace trestle

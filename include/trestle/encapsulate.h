// Turns groups of nodes into library functions, and splits those between a device and its host.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "trestle/graph/graph.h"
#include "trestle/pipeline.h"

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
  std::string_view attribute = kTpuReplicateAttr;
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

// On a call that ExtractOutside has split: the host's function, and which of the call's inputs it
// takes after the program's key (string[3]) and the device's ordinal (int64).
inline constexpr std::string_view kHostFunctionAttr = "_xla_host_function";
inline constexpr std::string_view kHostInputsAttr = "_xla_host_inputs";

// Splits the function of each call that has `options.cluster_attr`, if nodes in it or below it have
// `options.group_attr`. The call then runs the device's part, with the same inputs and outputs, in
// which an XlaHostCompute stands for each host group. The host's part is a new function, with the
// receives and the sends, that must run beside it.
//
//   - A value crosses once at most. Constants are copied, and arguments are given to both parts.
//   - A group that a path leaves and enters again becomes several exchanges.
//   - The host mirrors each If, Case and While that holds host nodes, and is sent the predicates.
//   - Whatever touches a host node's strings or handles moves to the host too, and so do the
//     consumers of a value whose shape depends on data. Where it depends only on the arguments'
//     shapes, the XlaHostCompute gets a shape inference function.
//   - Side effects keep their order, and the two parts cannot deadlock.
//
// A failure leaves the graph as it was. It is Unimplemented if the function returns a value that
// cannot leave the host, and InvalidArgument if the function is malformed.
absl::Status ExtractOutside(Graph& graph, const PassOptions& options = {});

}  // namespace trestle

// Replacing a call by the body of its function.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trestle/graph/graph.h"

namespace trestle {

// The form's device, with what that leaves open taken from the caller's. A launch keeps its own.
std::string DeviceUnder(const Form& form, std::string_view caller_device);

struct InlineOptions {
  // Given to each new node that has no attribute of that name, and to what is left of the call.
  Attrs inherited;
  // Whether the call may be in a V1 loop or conditional (see HasV1ControlFlow). The body then needs
  // control edges to run in the call's frame, and to be dead whenever the call is.
  bool v1_control_flow = true;
};

// Copies what must run of the callee's body into `graph`, in time proportional to the body, and
// returns the new nodes. They are named "<call>/<node>", and take from the call whatever their
// devices leave open. Calls among them are not inlined in turn.
//
// The call keeps its id, its name, its device and its control uses, and becomes an Identity, an
// IdentityN or a NoOp that ends after the body. If the call has control inputs or side effects, or
// under `v1_control_flow`, the body starts after all of the call's inputs, and its results still
// pass through that node. Otherwise they go straight to their uses.
//
// Throws, before any change, if the node does not fit the function or is inside it. A function
// that takes attributes needs SpecializeFunctions first.
std::vector<NodeId> InlineCall(Graph& graph, NodeId call, const InlineOptions& options = {});

}  // namespace trestle

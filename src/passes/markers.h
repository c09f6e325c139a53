// What a node's marks ask for, and which nodes run functions.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trestle/graph/graph.h"

namespace trestle {

// The value of an attribute, unless it is missing or of another kind.
std::optional<bool> FindFlag(Attrs attrs, std::string_view key);
std::optional<std::string_view> FindText(Attrs attrs, std::string_view key);

// Whether it is a call that, or whose function, has kMustCompileAttr.
bool MustCompile(const Graph& graph, const Form& form);
// The cluster that xla.compile or an earlier clustering put the node in.
std::optional<std::string_view> MarkedCluster(const Form& form);
// Whether it is marked for a TPU cluster, in either spelling.
bool IsReplicated(const Form& form);
bool IsOutsideCompiled(const Form& form);
// Assert, or CheckNumerics of either version.
bool IsRunTimeCheck(std::string_view op);

// What a PartitionedCall, a StatefulPartitionedCall, or a node whose op is a function's name runs.
// Nothing for any other node.
std::optional<FunctionName> CalleeOf(const Form& form);

// Whether it is a PartitionedCall, of either kind, with a device and kDeviceLaunchAttr.
bool IsLaunch(const Form& form);
// Whether the host runs the functions that it names as graphs: a call, an If, a Case or a While.
bool RunsBodies(const Form& form);

// Asks `why_not` about the nodes that `selects` in the graph and its reachable functions, and about
// what must run of the functions that those lead to, and names the node in each answer.
// Outside-compiled nodes are left out, with their functions.
std::vector<Diagnostic> ObstaclesAmong(
    const Graph& graph, absl::FunctionRef<bool(const Form&)> selects,
    absl::FunctionRef<std::optional<Diagnostic>(const Form&)> why_not);

}  // namespace trestle

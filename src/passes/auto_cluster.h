// Finds large clusters that are safe to compile, in near-linear time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/constant_inputs.h"
#include "passes/candidates.h"
#include "passes/placement.h"
#include "trestle/bridge_options.h"

namespace trestle {

// What is particular to one graph or function body.
struct ClusterRequest {
  // Whether to go beyond the nodes that have kCompileAttr.
  bool automatic = true;
  // Whether to treat every node as if it had it.
  bool all_marked = false;
  // Nodes whose outputs the caller may replace, and others that must stay on the host.
  std::vector<NodeId> fed;
  std::vector<NodeId> unneeded;
  // Nodes that the caller may fetch in separate steps. None then sets off another's side effects.
  std::vector<NodeId> fetched;
};

class AutoClusterer {
 public:
  using LeftOut = absl::FunctionRef<void(NodeId node, std::string_view reason)>;

  // Uses `devices`, `ops`, `auto_cluster_cpu`, `limits` and `launch`, which must outlive it.
  explicit AutoClusterer(const BridgeOptions& options);

  // Sets kClusterAttr, to a name that the graph does not use yet, on the members of each cluster.
  // Calls `left_out` for every other node that was considered.
  void Run(Graph& graph, const ClusterRequest& request, LeftOut left_out);

  ConstantInputs& constants() { return constants_; }
  Placement& placement() { return placement_; }

 private:
  class Search;

  const BridgeOptions& options_;
  Candidates candidates_;
  ConstantInputs constants_;
  Placement placement_;
  int next_number_ = 0;
};

Lowerer LowererOf(const BridgeOptions& options);

}  // namespace trestle

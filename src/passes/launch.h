// From marked clusters to the ops that run them on a CPU or a GPU.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/constant_inputs.h"
#include "trestle/bridge_options.h"
#include "trestle/graph/graph.h"

namespace trestle {

// A call that stands for a cluster. It takes constants, then plain arguments, then resources.
struct ClusterCall {
  Graph* graph = nullptr;
  NodeId node = kNoNode;
  std::string_view name;
  const Function* function = nullptr;
  int constants = 0;
  int resources = 0;
  int64_t members = 0;
};

// Replaces the nodes that share a value of `attribute` by a call, which gets kClusterAttr. The
// members in `named` leave a node of the same name and meaning behind; those in `fed` are not
// members, and are never folded in.
std::vector<ClusterCall> CallClusters(Graph& graph, std::string_view attribute,
                                      absl::Span<const NodeId> named, absl::Span<const NodeId> fed,
                                      ConstantInputs& constants);

// Turns the call into XlaLaunch, or into _XlaCompile and _XlaRun.
void EmitLaunch(const ClusterCall& call, Launch launch);

}  // namespace trestle

// Bridges a GraphDef for one TPU, and prints the rewritten graph and each cluster's HLO.
//
//   bridge_graph examples/outside.pbtxt
#include <iostream>
#include <utility>

#include "trestle/bridge.h"
#include "trestle/graph/inspect.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: bridge_graph GRAPH\n";
    return 2;
  }
  absl::StatusOr<trestle::Graph> graph = trestle::ReadGraphFile(argv[1]);
  if (!graph.ok()) {
    std::cerr << graph.status().message() << '\n';
    return 1;
  }

  const absl::StatusOr<trestle::Bridged> bridged = trestle::Bridge(
      *std::move(graph), {.devices = {"/device:CPU:0", "/device:TPU_SYSTEM:0", "/device:TPU:0"},
                          .rollout = trestle::Rollout::kEnabled,
                          .emit_hlo = true});
  if (!bridged.ok()) {
    std::cerr << bridged.status().message() << '\n';
    return 1;
  }

  std::cout << ToString(bridged->report) << '\n' << ToString(bridged->graph) << '\n';
  for (const trestle::ClusterModule& cluster : bridged->modules) {
    std::cout << cluster.compiled.module.ToText();
  }
}

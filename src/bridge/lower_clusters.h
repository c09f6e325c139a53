#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "trestle/compile.h"

namespace trestle {

// What CompileFunction is to be given for one cluster.
struct ClusterJob {
  const Function* function;
  std::vector<Argument> arguments;
  FunctionOptions options;
};

// One result for each job, whatever the number of threads. See BridgeOptions::threads.
std::vector<absl::StatusOr<Compiled>> LowerClusters(const Graph& graph,
                                                    absl::Span<const ClusterJob> jobs, int threads);

}  // namespace trestle

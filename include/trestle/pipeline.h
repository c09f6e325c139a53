// Passes, and the loop that runs a list of them.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "trestle/attributes.h"
#include "trestle/graph/graph.h"
#include "trestle/ops/registry.h"

namespace trestle {

struct PassOptions {
  struct FeedShape {
    std::string tensor;  // "node" or "node:1".
    Shape shape;
  };

  OpRegistry ops;
  std::vector<FeedShape> feed_shapes;
  // The attributes that name a node's cluster, and its host group.
  std::string cluster_attr{kTpuReplicateAttr};
  std::string group_attr{kOutsideCompilationAttr};
};

struct Pass {
  std::string_view name;
  std::string_view summary;
  // Throws Error to fail, and may then leave the graph half changed.
  std::function<void(Graph&, const PassOptions&)> run;
};

// The passes that `trestle opt` offers.
absl::Span<const Pass> BuiltinPasses();
// The passes of these names, in this order. Fails with InvalidArgument if one is not among `from`.
absl::StatusOr<std::vector<Pass>> SelectPasses(absl::Span<const std::string> names,
                                               absl::Span<const Pass> from = BuiltinPasses());

struct PipelineOptions {
  // Slower, but a broken graph is blamed on the pass that broke it.
  bool verify_each = false;
  // Sees the graph that each pass leaves, and the time that the pass took.
  std::function<void(const Pass&, const Graph&, std::chrono::duration<double>)> after_each;
};

// Runs the passes in order, until one fails; a note in each diagnostic then names it. The graph
// is never copied: move yours in, or pass a copy if you need the original after a failure.
absl::StatusOr<Graph> RunPipeline(Graph graph, absl::Span<const Pass> passes,
                                  const PassOptions& options = {},
                                  const PipelineOptions& pipeline = {});

// Applies `change` to a copy of `graph`, which replaces the original unless `change` throws. Ids
// stay valid either way; pointers to functions last only through a failure.
absl::Status Atomically(Graph& graph, absl::FunctionRef<void(Graph&)> change);

}  // namespace trestle

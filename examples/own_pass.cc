// Runs a pass of our own between two of Trestle's, and prints the result.
//
//   own_pass examples/outside.pbtxt
#include <iostream>
#include <vector>

#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/io.h"
#include "trestle/pipeline.h"

namespace {

using namespace trestle;  // NOLINT(google-build-using-namespace)

// Notes the size of each node's first output, where infer-shapes has found it.
void NoteSizes(Graph& graph, const PassOptions& /*options*/) {
  for (const NodeId node : graph.nodes()) {
    const std::vector<Shape> shapes = graph[node].attr(kInferredShapesAttr).shapes();
    if (shapes.empty() || !shapes[0].is_static()) continue;
    graph.SetAttr(node, "_elements", AttrValue::Int(shapes[0].size()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Guarded([&] {
    Require(argc == 2, "usage: own_pass GRAPH");
    std::vector<Pass> passes = OrThrow(SelectPasses({"infer-shapes", "preprocess-outside"}));
    passes.insert(passes.begin() + 1, {.name = "note-sizes", .summary = "", .run = NoteSizes});
    const PipelineOptions checked{.verify_each = true, .after_each = nullptr};
    std::cout << ToString(
        OrThrow(RunPipeline(OrThrow(ReadGraphFile(argv[1])), passes, {}, checked)));
  });
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}

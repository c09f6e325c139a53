#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "passes/feeds.h"
#include "trestle/graph/tables.h"
#include "trestle/passes.h"
#include "trestle/shapes.h"

namespace trestle {
namespace passes {

void InferShapes(Graph& graph, const PassOptions& options) {
  const ShapeAnalysis analysis(graph, options.ops, GivenShapes(graph, options));

  const std::vector<uint32_t> offsets = PortOffsets(graph);
  using Facts = absl::InlinedVector<const ShapeFact*, 2>;
  absl::flat_hash_map<Facts, const Attr*> attrs;
  for (const NodeId node : graph.nodes()) {
    Facts facts(offsets[Index(node) + 1] - offsets[Index(node)]);
    for (size_t i = 0; i < facts.size(); ++i) facts[i] = &analysis[{node, static_cast<int>(i)}];
    const Attr*& attr = attrs[facts];
    if (attr == nullptr) {
      std::vector<Shape> shapes;
      for (const ShapeFact* fact : facts) shapes.push_back(fact->shape);
      attr = &graph.MakeAttr(kInferredShapesAttr, AttrValue::Shapes(shapes));
    }
    graph.SetAttr(node, *attr);
  }
}

}  // namespace passes

absl::Status InferShapes(Graph& graph, const PassOptions& options) {
  return Atomically(graph, [&](Graph& copy) { passes::InferShapes(copy, options); });
}

}  // namespace trestle

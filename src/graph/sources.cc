#include "graph/sources.h"

namespace trestle {

void RequireSource(const Graph& graph, const Edge& edge) {
  if (edge.from == kNoNode) {
    throw Error(
        graph.Blame(edge.to, Cause::kInvalid, Format("input {} is not connected", edge.input)));
  }
  const Node& source = graph[edge.from];
  if (source.form().typed() && edge.output >= source.num_outputs()) {
    throw Error(graph.Blame(edge.to, Cause::kInvalid,
                            Format("input {} is output {} of {}, which has only {}", edge.input,
                                   edge.output, source.name(), source.num_outputs())));
  }
}

}  // namespace trestle

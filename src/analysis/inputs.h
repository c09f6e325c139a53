// The nodes through which values enter a graph.
#pragma once

#include <string_view>

#include "trestle/graph/graph.h"

namespace trestle {

// Before version 22, a scalar shape on a placeholder meant any shape.
inline bool HasVagueShape(const Graph& graph, const Node& node) {
  return node.op() == "Placeholder" && graph.producer_version() < 22 &&
         node.attr("shape").shape().rank() == 0;
}

// A resource variable, or one of the old kind.
inline bool IsVariable(const Node& node) {
  return node.op() == "VarHandleOp" || node.op() == "VariableV2" || node.op() == "Variable";
}

}  // namespace trestle

#include "legalize/prepare.h"

#include <algorithm>

#include "analysis/functionalize.h"
#include "graph/specialize.h"
#include "legalize/gradient.h"
#include "trestle/graph/walk.h"

namespace trestle {

namespace {

bool BodyNeedsPreparing(const Graph& body) {
  return HasV1ControlFlow(body) || HasOpenGradients(body) ||
         (!body.function_name().empty() && TakesAttributes(body, body.function_name()));
}

}  // namespace

bool NeedsPreparing(const Graph& graph) {
  return BodyNeedsPreparing(graph) ||
         std::ranges::any_of(ReachableFunctions(graph), BodyNeedsPreparing, &Function::body);
}

void Prepare(Graph& graph, const Function* entry) {
  if (entry != nullptr) {
    Prune(graph, {});
    graph.AddNode("entry", "NoOp", {}, {{"_f", AttrValue::Function(entry->name)}});
  }
  SpecializeFunctions(graph);
  for (const Function* function : ReachableFunctions(graph)) {
    if (HasV1ControlFlow(function->body)) Functionalize(graph.EditFunction(function->name).body);
  }
  if (HasV1ControlFlow(graph)) Functionalize(graph);
  BuildGradients(graph);
}

}  // namespace trestle

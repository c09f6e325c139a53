#include "analysis/resources.h"

#include <algorithm>
#include <string_view>

#include "graph/context.h"
#include "ops/state/variable.h"

namespace trestle {

ResourceUse ResourceUseOf(const Form& form, const OpRegistry& ops) {
  if (!std::ranges::contains(form.input_types, DType::kResource)) return {};
  const OpSpec* spec = ops.Find(form);
  if (spec == nullptr || form.has_callees) return {.reads = true, .writes = true};
  const bool writes = spec->has(kWritesResource);
  return {.reads = spec->has(kReadsResource) || !writes, .writes = writes};
}

Port HandleOrigin(const Graph& graph, Port handle) {
  // Bounded, since many nodes may ask about one long chain.
  constexpr int kMaxSteps = 256;
  for (int step = 0; step < kMaxSteps; ++step) {
    const std::string_view op = graph[handle.node].op();
    int input = 0;
    if (op == "IdentityN" || op == "While" || op == "StatelessWhile") {
      input = handle.index;
    } else if (op != "Identity" && op != "Switch" && op != "_SwitchN" && op != "Enter") {
      break;
    }
    if (input >= graph[handle.node].num_inputs()) break;
    handle = graph.input(handle.node, input);
  }
  return handle;
}

std::string VariableKey(const Graph& graph, Port handle) {
  const Port origin = HandleOrigin(graph, handle);
  const Node& node = graph[origin.node];
  if (node.op() == "VarHandleOp" && node.form().typed()) {
    const std::string name = ops::SharedVariableName(node.form());
    if (!name.empty()) return Format("{} {}", node.device(), name);
  }
  if (const Attr* id = node.find_attr(kResourceIdAttr)) return Format("argument {}", *id);
  return graph.TensorName(origin);
}

}  // namespace trestle

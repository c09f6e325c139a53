// A saver ties each variable to its key: RestoreV2(file, keys) -> Identity -> Assign(variable).
// In a SavedModel of TensorFlow 2, that is in a function which is handed the variables.
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "trestle/graph.pb.h"
#include "trestle/graph/model.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

// The elements of a string constant; none for anything else.
std::vector<std::string> StringsOf(const Graph& graph, Port tensor) {
  if (!tensor || graph[tensor.node].op() != "Const") return {};
  const Attr* attr = graph[tensor.node].find_attr("value");
  proto::AttrValue value;
  if (attr == nullptr || !value.ParseFromString(std::string(attr->bytes()))) return {};
  return {value.tensor().string_val().begin(), value.tensor().string_val().end()};
}

// Calls `found` with each node that is assigned a restored tensor, and that tensor's key.
void ForEachRestored(const Graph& graph, absl::FunctionRef<void(NodeId, std::string)> found) {
  for (const NodeId restore : graph.nodes()) {
    const std::string_view op = graph[restore].op();
    const bool restores = op == "RestoreV2" || op == "RestoreSlice" || op == "Restore";
    if (!restores || graph[restore].num_inputs() < 2) continue;
    const std::vector<std::string> keys = StringsOf(graph, graph.input(restore, 1));
    std::vector<std::string> slices;
    if (graph[restore].num_inputs() > 2) slices = StringsOf(graph, graph.input(restore, 2));
    slices.resize(keys.size());
    const auto visit = [&](const Edge& use, size_t index) {
      const std::string_view user = graph[use.to].op();
      if (use.input != 1 || (user != "Assign" && user != "AssignVariableOp")) return;
      found(graph.input(use.to, 0).node,
            slices[index].empty() ? keys[index] : keys[index] + ":" + slices[index]);
    };
    for (const Edge use : graph.uses(restore)) {
      if (use.is_control() || use.output >= std::ssize(keys)) continue;
      visit(use, use.output);
      if (graph[use.to].op() != "Identity" || use.input != 0) continue;
      for (const Edge next : graph.uses(use.to)) visit(next, use.output);
    }
  }
}

}  // namespace

std::map<std::string, std::string> CheckpointNames(const Graph& graph) {
  std::map<std::string, std::string> names;
  const auto name = [&](NodeId variable, std::string key) {
    if (variable != kNoNode) names.emplace(graph[variable].name(), std::move(key));
  };
  ForEachRestored(graph, name);
  absl::flat_hash_set<const Function*> seen;
  for (const NodeId call : graph.nodes()) {
    if (!graph[call].form().has_callees) continue;
    ForEachCallee(graph[call].form(), [&](std::string_view callee) {
      const Function* function = graph.FindFunction(callee);
      if (function == nullptr || !seen.insert(function).second) return;
      if (std::ssize(function->arguments) != graph[call].num_inputs()) return;
      absl::flat_hash_map<NodeId, NodeId> passed;
      for (const Edge input : graph.data_inputs(call)) {
        passed[function->arguments[input.input]] = input.from;
      }
      ForEachRestored(function->body, [&](NodeId argument, std::string key) {
        if (passed.contains(argument)) name(passed[argument], std::move(key));
      });
    });
  }
  return names;
}

}  // namespace trestle

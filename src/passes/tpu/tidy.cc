// Leaves the functions and their callers as TensorFlow's runtime expects them.
#include <algorithm>
#include <numeric>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "passes/edit.h"
#include "passes/markers.h"
#include "passes/tpu/cluster.h"
#include "trestle/graph/walk.h"

namespace trestle::tpu {

void SettleSignature(Program& /*program*/, Cluster& cluster) {
  cluster.root = {};
  cluster.extents = {};
  Function& function = *cluster.function;
  PruneFunction(function);
  std::vector<bool> used;
  for (const NodeId argument : function.arguments)
    used.push_back(!function.body.uses(argument).empty());
  KeepArguments(function, used);
  KeepFlagged(cluster.inputs, used);

  std::vector<size_t> order(cluster.inputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const Input& input = cluster.inputs[i];
    // An index of -1 comes last.
    return std::tuple(input.kind, input.variable != kNoVariable,
                      static_cast<uint64_t>(input.index));
  });
  Reorder(function.arguments, order);
  Reorder(cluster.inputs, order);
}

void StripMarkers(Program& program) {
  constexpr std::string_view kMarkers[] = {
      kTpuReplicateAttr,      kOutsideCompilationAttr, kCompileIdAttr,      kReplicationInfoAttr,
      kCompileDeviceTypeAttr, kCompilationStatusAttr,  kPivotForClusterAttr};
  std::vector<const Graph*> bodies = {&program.graph};
  absl::flat_hash_set<const Function*> seen = {nullptr};
  const auto add = [&](const Function* function) {
    if (seen.insert(function).second) bodies.push_back(&function->body);
  };
  for (const Cluster& cluster : program.clusters) {
    add(cluster.function);
    add(cluster.host.function);
  }
  FormTable<const Form*> stripped;
  while (!bodies.empty()) {
    const Graph& body = *bodies.back();
    bodies.pop_back();
    for (const NodeId node : body.nodes()) {
      const Form& form = body[node].form();
      const Form* bare = stripped.Get(form, [&](const Form& marked) {
        ForEachCallee(marked, [&](std::string_view name) { add(body.FindFunction(name)); });
        return &FormWithout(program.graph, marked, kMarkers, marked.device);
      });
      if (bare != &form) program.Edit(body).SetForm(node, *bare);
    }
  }
}

void AdaptCallers(Program& program) {
  for (const HostBody& body : program.bodies) {
    if (body.calls.empty() && body.clusters.empty()) continue;
    Graph& graph = program.Edit(*body.graph);
    for (const HostBody::Call& call : body.calls) {
      const Form& form = graph[call.node].form();
      if (!RunsBodies(form) || form.op.ends_with("PartitionedCall")) continue;
      graph.SetAttr(call.node,
                    form.is_call ? "_lower_as_multi_device_function" : "_lower_using_switch_merge",
                    AttrValue::Bool(true));
      if (!form.is_call && form.op.ends_with("While"))
        graph.SetAttr(call.node, "parallel_iterations", AttrValue::Int(1));
    }
    for (const NodeId node : graph.nodes()) {
      if (graph[node].op() == "Enter" || graph[node].op() == "RefEnter") {
        graph.SetAttr(node, "parallel_iterations", AttrValue::Int(1));
      }
    }
    DropDanglingColocations(graph);
  }
}

}  // namespace trestle::tpu

#include <utility>
#include <vector>

#include "passes/feeds.h"
#include "passes/markers.h"
#include "passes/outside/channels.h"
#include "passes/outside/placement.h"
#include "passes/outside/split.h"
#include "trestle/encapsulate.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

using outside::Region;
using outside::Traits;

struct Cluster {
  NodeId call;
  std::vector<ShapeFact> arguments;
};

std::vector<Cluster> FindClusters(Graph& graph, const PassOptions& options) {
  std::vector<Cluster> clusters;
  for (const NodeId node : graph.nodes()) {
    const Form& form = graph[node].form();
    if (form.has_callees && FindAttr(form.attrs, options.cluster_attr) != nullptr &&
        CalleeOf(form)) {
      clusters.push_back({node});
    }
  }
  if (clusters.empty()) return clusters;
  const ShapeAnalysis shapes =
      outside::AnalyzeAround(graph, clusters.size() == 1 ? clusters[0].call : kNoNode, options.ops,
                             GivenShapes(graph, options));
  for (Cluster& cluster : clusters) {
    for (const Edge edge : graph.data_inputs(cluster.call)) {
      cluster.arguments.push_back(shapes[edge.source()]);
    }
  }
  return clusters;
}

// Whether only this call runs its function.
bool IsSoleCaller(const Graph& graph, std::string_view function,
                  absl::flat_hash_map<std::string_view, int>& callers) {
  if (callers.empty()) {
    const auto count = [&](const Graph& body) {
      for (const NodeId node : body.nodes()) {
        if (!body[node].form().has_callees) continue;
        ForEachCallee(body[node].form(), [&](std::string_view name) { ++callers[name]; });
      }
    };
    count(graph);
    for (const Function* each : graph.functions()) count(each->body);
  }
  return callers[function] == 1;
}

void RequireResultsOnDevice(const Function& function, Traits& traits) {
  for (size_t i = 0; i < function.results.size(); ++i) {
    if (!traits.OnHost(function.body[function.results[i].node])) continue;
    throw Error(function.body.Blame(
        function.result(i).node, Cause::kUnsupported,
        "the function returns this from the host, but it cannot pass through the device: it is a "
        "string or a handle, or its shape depends on data"));
  }
}

void Extract(Graph& graph, const Cluster& cluster, Function& function, Traits& traits) {
  Require(function.arguments.size() == cluster.arguments.size(),
          "{} does not take the {} inputs of {}", function.name, cluster.arguments.size(),
          graph[cluster.call].name());
  Region root = outside::MakeRegions(function, traits);
  outside::CompletePlacement(root, traits, cluster.arguments,
                             [](const Graph&, NodeId, std::string_view) {});
  RequireResultsOnDevice(function, traits);
  const outside::HostPart host = outside::Split(root, traits, {.cluster = function.name});
  for (const NodeId argument : function.arguments) {
    if (traits.OnHost(function.body[argument]))
      function.body.RemoveAttr(argument, traits.group_attr());
  }
  outside::VerifyChannels(function, host.function);
  graph.SetForm(cluster.call, outside::FlowForm(graph, graph[cluster.call].form(),
                                                outside::Flow::Kind::kCall, {&function}));
  graph.SetAttr(cluster.call, kHostFunctionAttr, AttrValue::Function(host.function->name));
  graph.SetAttr(cluster.call, kHostInputsAttr,
                AttrValue::Integers(Dims(host.arguments.begin(), host.arguments.end())));
}

}  // namespace

namespace passes {

void ExtractOutside(Graph& graph, const PassOptions& options) {
  Traits traits(options.ops, options.group_attr);
  absl::flat_hash_map<std::string_view, int> callers;
  for (const Cluster& cluster : FindClusters(graph, options)) {
    const std::string_view name = CalleeOf(graph[cluster.call].form())->name;
    const auto is_marked = [](const Traits::Row& row) { return row.mark != nullptr; };
    if (traits.FindBelow(graph.GetFunction(name), is_marked) == nullptr) continue;
    Extract(graph, cluster,
            IsSoleCaller(graph, name, callers) ? graph.EditFunction(name)
                                               : graph.CopyFunction(graph.GetFunction(name), name),
            traits);
  }
}

}  // namespace passes

absl::Status ExtractOutside(Graph& graph, const PassOptions& options) {
  return Atomically(graph, [&](Graph& copy) { passes::ExtractOutside(copy, options); });
}

}  // namespace trestle

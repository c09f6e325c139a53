#include "passes/tpu/cluster.h"

namespace trestle::tpu {

std::vector<ShapeFact> Cluster::ArgumentFacts() const {
  std::vector<ShapeFact> facts;
  facts.reserve(inputs.size());
  for (const Input& input : inputs) facts.push_back(input.fact);
  return facts;
}

std::string Cluster::NodeName(std::string_view role, int replica) const {
  return replicas == 1 ? Format("{}/{}", function->name, role)
                       : Format("{}/replica_{}/{}", function->name, replica, role);
}

NodeId Cluster::AddSink(std::string_view sink_name, DType type, NodeId after) const {
  const NodeId sink =
      graph->AddNode(sink_name, "Identity", {Port()}, {{"T", AttrValue::Type(type)}});
  graph->AddControlEdge(after, sink);
  return sink;
}

void Program::Report(const Graph& body, NodeId node, std::string_view reason) const {
  report.on_host.push_back({std::string(body[node].name()), std::string(body[node].op()),
                            std::string(body.function_name()), std::string(reason)});
}

Graph& Program::Edit(const Graph& body) const {
  return &body == &graph ? graph : graph.EditFunction(body.function_name()).body;
}

bool IsReplicationOp(std::string_view op) {
  return op == "TPUReplicatedInput" || op == "TPUReplicatedOutput" ||
         op.starts_with("TPUPartitionedInput") || op.starts_with("TPUPartitionedOutput");
}

bool IsSameOnAllReplicas(const Input& input) {
  return input.mirrored || input.kind >= Input::Kind::kBroadcast;
}

}  // namespace trestle::tpu

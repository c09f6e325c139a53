#include "graphs.h"

#include <string>
#include <vector>

#include "trestle/attributes.h"

namespace trestle::bench {
namespace {

constexpr int64_t kWidth = 16;

NamedValue Floats(std::string_view key = "T") { return {key, AttrValue::Type(DType::kF32)}; }

Port AddLayer(Graph& graph, const std::string& scope, Port x) {
  const auto constant = [&](const std::string& name, const Dims& dims) {
    Tensor value(DType::kF32, dims);
    value.SetFloat(0, static_cast<double>(graph.num_nodes()));  // So that no two are equal.
    return Port{graph.AddNode(scope + name, "Const", {},
                              {Floats("dtype"), {"value", AttrValue::OfTensor(value)}})};
  };
  const auto apply = [&](const std::string& op, absl::Span<const Port> inputs) {
    return Port{graph.AddNode(scope + op, op, inputs, {Floats()})};
  };
  const Port scaled = apply("Mul", {x, constant("scale", {kWidth})});
  const Port mixed = apply("MatMul", {scaled, apply("Softmax", {x})});
  const Port biased = apply("BiasAdd", {mixed, constant("bias", {kWidth})});
  return apply("AddV2", {x, apply("Tanh", {apply("Neg", {biased})})});
}

Port AddCall(Graph& graph, const std::string& scope, Port x, bool launches) {
  if (graph.FindFunction("layer") == nullptr) {
    Function& layer = graph.AddFunction("layer");
    layer.AddResult("y", AddLayer(layer.body, "", layer.AddArgument("x", DType::kF32)),
                    DType::kF32);
  }
  return {graph.AddNode(scope + "call", "PartitionedCall", {x},
                        {{"Tin", AttrValue::Types({DType::kF32})},
                         {"Tout", AttrValue::Types({DType::kF32})},
                         {"f", AttrValue::Function("layer")},
                         {kDeviceLaunchAttr, AttrValue::Bool(launches)}},
                        launches ? "/device:CPU:0" : "")};
}

void MarkForTpu(Graph& graph) {
  const Attr& cluster = graph.MakeAttr(kTpuReplicateAttr, AttrValue::String("step"));
  graph.AddNode("metadata", "TPUReplicateMetadata", {}, {{"num_replicas", AttrValue::Int(1)}});
  int64_t layers = 0;
  for (const NodeId node : graph.nodes()) {
    if (graph[node].op() != "Placeholder") graph.SetAttr(node, cluster);
    if (graph[node].op() == "Tanh" && layers++ % 22 == 0) {
      for (const NodeId on_host : {graph.input(node, 0).node, node}) {
        graph.SetAttr(on_host, kOutsideCompilationAttr,
                      AttrValue::String(std::to_string(Index(on_host))));
      }
    }
  }
}

}  // namespace

Graph MakeGraph(Layout layout, int64_t nodes, bool for_tpu) {
  Graph graph;
  const Port x{
      graph.AddNode("x", "Placeholder", {},
                    {Floats("dtype"), {"shape", AttrValue::OfShape(Dims{kWidth, kWidth})}})};
  std::vector<Port> layers = {x};
  while (static_cast<int64_t>(graph.num_nodes()) < nodes) {
    const std::string scope = Format("model/layer_{}/", layers.size());
    const Port input = layout == Layout::kWide ? x : layers.back();
    layers.push_back(layout == Layout::kCalls ? AddCall(graph, scope, input, !for_tpu)
                                              : AddLayer(graph, scope, input));
  }
  if (layout != Layout::kWide) layers = {x, layers.back()};
  Port sum{graph.AddNode("sum", "AddN", layers,
                         {Floats(), {"N", AttrValue::Int(static_cast<int64_t>(layers.size()))}})};
  if (for_tpu) {
    MarkForTpu(graph);
    sum = {graph.AddNode("output", "TPUReplicatedOutput", {sum},
                         {Floats(), {"num_replicas", AttrValue::Int(1)}})};
  }
  graph.AddNode("y", "Identity", {sum}, {Floats()});
  return graph;
}

}  // namespace trestle::bench

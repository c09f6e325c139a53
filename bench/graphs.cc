#include "graphs.h"

#include <cstring>
#include <ranges>
#include <utility>

#include "base/wire.h"
#include "trestle/attributes.h"
#include "trestle/base/status.h"
#include "trestle/graph/io.h"

namespace trestle::bench {
namespace {

constexpr int64_t kNarrow = 16;
constexpr int64_t kBroad = 1024;
constexpr int kDepth = 50;
constexpr int kReplicas = 1024;
constexpr int kCoresPerHost = 8;

NamedValue Floats(std::string_view key = "T") { return {key, AttrValue::Type(DType::kF32)}; }

class Maker {
 public:
  Maker(Layout layout, Marks marks) : layout_(layout), marks_(marks) {}

  const Graph& Make(int64_t nodes) {
    const Port x = AddFeed("x");
    std::vector<Port> ends = {x};
    if (layout_ != Layout::kClusters) OpenCluster();
    do {
      ends.push_back(AddStep(side_by_side() ? x : ends.back()));
    } while (size() < nodes);
    if (!side_by_side()) ends = {x, ends.back()};
    if (layout_ == Layout::kClusters || layout_ == Layout::kReplicas) cluster_ = nullptr;
    const Port sum =
        Add(graph_, "sum", "AddN", ends, {Floats(), {"N", AttrValue::Int(std::ssize(ends))}});
    graph_.AddNode("y", "Identity", {cluster_ == nullptr ? sum : Leave(sum)}, {Floats()});
    return graph_;
  }

  int64_t size() const { return static_cast<int64_t>(graph_.num_nodes()) + in_functions_; }

 private:
  bool side_by_side() const { return layout_ == Layout::kWide || layout_ == Layout::kReplicas; }
  int replicas() const { return layout_ == Layout::kReplicas ? kReplicas : 1; }
  std::string Name(std::string_view role) const {
    return Format("model/layer_{}/{}", layer_, role);
  }

  Port AddFeed(std::string_view name) {
    const Dims dims = {kNarrow, layout_ == Layout::kWeights ? kBroad : kNarrow};
    return {graph_.AddNode(name, "Placeholder", {},
                           {Floats("dtype"), {"shape", AttrValue::OfShape(dims)}})};
  }

  // At the top level, the node joins the open cluster.
  Port Add(Graph& body, std::string_view name, std::string_view op, absl::Span<const Port> inputs,
           std::initializer_list<NamedValue> attrs) {
    const NodeId node = body.AddNode(name, op, inputs, attrs);
    if (&body == &graph_ && cluster_ != nullptr) body.SetAttr(node, *cluster_);
    return {node};
  }
  Port Apply(Graph& body, std::string_view op, absl::Span<const Port> inputs) {
    return Add(body, Name(op), op, inputs, {Floats()});
  }
  Port Constant(Graph& body, std::string_view role, const Dims& dims) {
    Tensor value(DType::kF32, dims);
    std::memset(value.mutable_data(), 0x3c, value.bytes().size());
    value.SetFloat(0, static_cast<double>(++constants_));  // So that no two are equal.
    return Add(body, Name(role), "Const", {},
               {Floats("dtype"), {"value", AttrValue::OfTensor(value)}});
  }

  void OpenCluster() {
    if (marks_ != Marks::kTpu) return;
    cluster_ = &graph_.MakeAttr(kTpuReplicateAttr, AttrValue::String(Format("step_{}", layer_)));
    Add(graph_, "metadata", "TPUReplicateMetadata", {},
        {{"num_replicas", AttrValue::Int(replicas())}});
  }
  Port Leave(Port value) {
    return {graph_.AddNode(Name("output"), "TPUReplicatedOutput", {value},
                           {Floats(), {"num_replicas", AttrValue::Int(replicas())}})};
  }

  Port AddLayer(Graph& body, Port x) {
    ++layer_;
    const Port scaled = Apply(body, "Mul", {x, Constant(body, "scale", {kNarrow})});
    const Port mixed = Apply(body, "MatMul", {scaled, Apply(body, "Softmax", {x})});
    const Port biased = Apply(body, "BiasAdd", {mixed, Constant(body, "bias", {kNarrow})});
    const Port negated = Apply(body, "Neg", {biased});
    const Port squashed = Apply(body, "Tanh", {negated});
    const int period = layout_ == Layout::kGroups || layout_ == Layout::kClusters ? 2 : 22;
    if (cluster_ != nullptr && &body == &graph_ && layer_ % period == 1) {
      // Two groups, of which one feeds the other.
      for (const NodeId node : {negated.node, squashed.node}) {
        body.SetAttr(node, kOutsideCompilationAttr, AttrValue::String(std::to_string(Index(node))));
      }
    }
    return Apply(body, "AddV2", {x, squashed});
  }

  Port AddCall(Graph& body, std::string_view function, Port x) {
    const Port call = Add(body, Name("call"), "PartitionedCall", {x},
                          {{"Tin", AttrValue::Types({DType::kF32})},
                           {"Tout", AttrValue::Types({DType::kF32})},
                           {"f", AttrValue::Function(function)}});
    if (marks_ == Marks::kLaunches) {
      body.SetAttr(call.node, kDeviceLaunchAttr, AttrValue::Bool(true));
      body.SetDevice(call.node, "/device:CPU:0");
    }
    return call;
  }
  std::string_view AddFunction(int depth) {
    Function& function = graph_.AddFunction("layer");
    Port y = AddLayer(function.body, function.AddArgument("x", DType::kF32));
    if (depth > 1) y = AddCall(function.body, AddFunction(depth - 1), y);
    function.AddResult("y", y, DType::kF32);
    in_functions_ += static_cast<int64_t>(function.body.num_nodes());
    return function.name;
  }

  Port AddCluster(Port x) {
    OpenCluster();
    const Port y = AddLayer(graph_, AddLayer(graph_, x));
    if (cluster_ != nullptr)
      return {graph_.AddNode(Name("between"), "Identity", {Leave(y)}, {Floats()})};
    // Auto-clustering cannot cross a string.
    const Port text = Apply(graph_, "AsString", {y});
    return {graph_.AddNode(Name("number"), "StringToNumber", {text})};
  }

  Port AddReplicated() {
    std::vector<Port> values(kReplicas);
    for (Port& value : values) value = AddFeed(Name("shard"));
    const NamedValue count = {"N", AttrValue::Int(kReplicas)};
    const Port input{
        graph_.AddNode(Name("input"), "TPUReplicatedInput", values, {Floats(), count})};
    const NodeId output = Leave(AddLayer(graph_, input)).node;
    for (int replica = 0; replica < kReplicas; ++replica) values[replica] = {output, replica};
    return {graph_.AddNode(Name("total"), "AddN", values, {Floats(), count})};
  }

  Port AddStep(Port x) {
    switch (layout_) {
      case Layout::kCalls:
        if (layer_++ == 0) return AddCall(graph_, AddFunction(1), x);
        in_functions_ += static_cast<int64_t>(graph_.GetFunction("layer").body.num_nodes());
        return AddCall(graph_, "layer", x);
      case Layout::kFunctions:
        return AddCall(graph_, AddFunction(1), x);
      case Layout::kNested:
        return AddCall(graph_, AddFunction(kDepth), x);
      case Layout::kClusters:
        return AddCluster(x);
      case Layout::kReplicas:
        return AddReplicated();
      case Layout::kWeights: {
        ++layer_;
        const Port mixed = Apply(graph_, "MatMul", {x, Constant(graph_, "w", {kBroad, kBroad})});
        const Port biased = Apply(graph_, "BiasAdd", {mixed, Constant(graph_, "bias", {kBroad})});
        return Apply(graph_, "Tanh", {biased});
      }
      default:
        return AddLayer(graph_, x);
    }
  }

  Layout layout_;
  Marks marks_;
  Graph graph_;
  const Attr* cluster_ = nullptr;
  int64_t layer_ = 0;
  int64_t constants_ = 0;
  int64_t in_functions_ = 0;
};

std::string WithFieldsReversed(std::string_view message) {
  std::vector<std::string_view> fields;
  for (wire::Reader reader(message); reader.Next();) fields.push_back(reader.SkipField());
  std::string reversed;
  for (const std::string_view field : std::views::reverse(fields)) reversed += field;
  return reversed;
}

std::vector<std::string> TpuHosts(int cores) {
  std::vector<std::string> devices;
  for (int core = 0; core < cores; ++core) {
    const std::string host = Format("/job:worker/replica:0/task:{}/device:", core / kCoresPerHost);
    if (core % kCoresPerHost == 0)
      devices.insert(devices.end(), {host + "CPU:0", host + "TPU_SYSTEM:0"});
    devices.push_back(Format("{}TPU:{}", host, core % kCoresPerHost));
  }
  return devices;
}

}  // namespace

Sample MakeSample(Layout layout, int64_t nodes, Marks marks) {
  Maker maker(layout, marks);
  Sample sample{OrThrow(WriteGraph(maker.Make(nodes))), maker.size(), {"/device:CPU:0"}};
  if (layout == Layout::kReversed) sample.graph_def = WithFieldsReversed(sample.graph_def);
  if (marks == Marks::kTpu) sample.devices = TpuHosts(layout == Layout::kReplicas ? kReplicas : 1);
  return sample;
}

}  // namespace trestle::bench

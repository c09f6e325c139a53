#include <gtest/gtest.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "analysis/sketch.h"
#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/io.h"
#include "trestle/graph/walk.h"
#include "trestle/passes.h"

namespace trestle::testing {
namespace {

using enum DType;
constexpr int kSeeds = 50;

void SetGroup(Graph& graph, NodeId node, std::string_view group) {
  graph.SetAttr(node, kOutsideCompilationAttr, AttrValue::String(group));
}

std::string_view GroupOf(const Graph& graph, NodeId node) {
  const Attr* group = graph[node].find_attr(kOutsideCompilationAttr);
  return group == nullptr ? "" : group->string();
}

Graph RandomMarkedGraph(int seed) {
  std::mt19937 random(seed);
  Graph graph;
  Sketch s(graph);
  std::vector<Port> tensors = {s.Feed("n1_oc_to_oc_placeholder_0", Dims{2})};
  const auto any = [&] { return tensors[random() % tensors.size()]; };
  for (int i = 0; i < 40; ++i) {
    const std::vector<Port> inputs = {any(), any()};
    const NodeId node = s.Node("", "IdentityN", inputs, {{"T", s.TypesOf(inputs)}}).node;
    while (random() % 3 == 0) graph.AddControlEdge(any().node, node);
    graph.RemoveRepeatedControlInputs(node);
    if (random() % 4 != 0) SetGroup(graph, node, std::to_string(random() % 4));
    tensors.insert(tensors.end(), {{node, 0}, {node, 1}});
  }
  return graph;
}

// Each node with its attributes and edges, in an order that ids do not affect.
std::multiset<std::string> Contents(const Graph& graph) {
  std::multiset<std::string> lines;
  for (const NodeId node : graph.nodes()) {
    const std::string_view name = graph[node].name();
    for (const Attr* attr : graph[node].form().attrs) {
      lines.insert(Format("{} {}={}", name, attr->key(), *attr));
    }
    for (const Edge edge : graph.inputs(node)) {
      lines.insert(
          Format("{}:{} <- {}:{}", name, edge.input, graph[edge.from].name(), edge.output));
    }
  }
  return lines;
}

bool Mentions(const absl::Status& status, std::string_view part) {
  return std::string(status.message()).contains(part);
}

TEST(OutsideEdges, NoneSurvivesPreprocessingAndAllComeBack) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Graph original = RandomMarkedGraph(seed);
    Graph graph = original;
    ASSERT_EQ(PreprocessOutside(graph), absl::OkStatus());
    ASSERT_EQ(Verify(graph), absl::OkStatus());
    for (const NodeId node : graph.nodes()) {
      for (const Edge edge : graph.inputs(node)) {
        const std::string_view from = GroupOf(graph, edge.from);
        const std::string_view to = GroupOf(graph, node);
        EXPECT_TRUE(from == to || from.empty() || to.empty()) << "seed " << seed;
        if (!edge.is_control() || from == to) continue;
        EXPECT_TRUE(from.empty() ? graph[node].attr(kConnectedFromDeviceAttr).boolean()
                                 : graph[edge.from].attr(kConnectedToDeviceAttr).boolean());
      }
    }
    EXPECT_EQ(OrThrow(GroupDependencies(graph)), OrThrow(GroupDependencies(original)));
    Graph reread = OrThrow(ReadGraph(OrThrow(WriteGraph(graph))));
    ASSERT_EQ(PostprocessOutside(reread), absl::OkStatus());
    EXPECT_EQ(Contents(reread), Contents(original)) << "seed " << seed;
  }
}

TEST(OutsideEdges, EachGroupSharesOnePlaceholderWhoseControlEdgesComeBack) {
  Graph graph;
  Sketch s(graph);
  const Port x = s.Feed("x", Dims{2});
  SetGroup(graph, x.node, "a");
  for (const char* group : {"c", "b", "c"}) SetGroup(graph, s.Op("Neg", {x}).node, group);
  ASSERT_EQ(PreprocessOutside(graph), absl::OkStatus());
  EXPECT_EQ(graph.num_nodes(), 6U);
  EXPECT_EQ(GroupOf(graph, graph.Find("x_oc_to_oc_placeholder_0")), "c");
  EXPECT_EQ(GroupOf(graph, graph.Find("x_oc_to_oc_placeholder_0_1")), "b");
  EXPECT_EQ(OrThrow(GroupDependencies(graph)),
            (GroupDependencyMap{{"a", {}}, {"b", {"a"}}, {"c", {"a"}}}));

  const NodeId later = s.Node("later", "NoOp", {}).node;
  graph.AddControlEdge(graph.Find("x_oc_to_oc_placeholder_0"), later);
  ASSERT_EQ(PostprocessOutside(graph), absl::OkStatus());
  EXPECT_EQ((*graph.control_inputs(later)).from, x.node);
}

TEST(Passes, AFailureChangesNothing) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Graph graph = RandomMarkedGraph(seed);
    ASSERT_EQ(PreprocessOutside(graph), absl::OkStatus());
    Sketch s(graph);
    const Port last = s.Op("AddV2", {s.Feed("a", Dims{2}), s.Feed("b", Dims{3})});
    graph.SetAttr(last.node, kControlDependenciesAttr, AttrValue::Strings({"gone"}));
    graph.SetAttr(last.node, kOutsideCompilationAttr, AttrValue::Int(1));
    const std::string before = OrThrow(WriteGraph(graph));
    EXPECT_TRUE(Mentions(PostprocessOutside(graph), "'gone'"));
    EXPECT_TRUE(Mentions(PreprocessOutside(graph), kOutsideCompilationAttr));
    EXPECT_TRUE(Mentions(InferShapes(graph), "[3]"));
    EXPECT_EQ(OrThrow(WriteGraph(graph)), before);
  }
}

TEST(Pipeline, NamesThePassThatFailedOrBrokeTheGraph) {
  const Pass breaks{.name = "vandal",
                    .run = [](Graph& graph, const PassOptions&) { graph.RemoveNode(NodeId{0}); }};
  const Pass fails{.name = "quitter", .run = [](Graph&, const PassOptions&) { Fail("no"); }};
  const Graph graph = RandomMarkedGraph(0);
  EXPECT_TRUE(Mentions(RunPipeline(graph, {breaks, fails}).status(), "quitter"));
  EXPECT_TRUE(
      Mentions(RunPipeline(graph, {breaks, fails}, {}, {.verify_each = true}).status(), "vandal"));
  EXPECT_TRUE(Mentions(SelectPasses({"infer-shape"}).status(), "infer-shapes"));
}

class Launches : public ::testing::Test {
 public:
  static Port Launch(Graph& in, const Function& function, Port x, std::string_view device) {
    const Port call = Sketch(in).Call(function, {x}, "launch");
    in.SetDevice(call.node, device);
    in.SetAttr(call.node, kDeviceLaunchAttr, AttrValue::Bool(true));
    return call;
  }
  Function& Negation(std::string_view device) {
    Function& function = Define(graph, "negation", kF32,
                                [](Sketch& body, Port in) { return body.Op("Neg", {in}, "neg"); });
    function.body.SetDevice(function.body.Find("neg"), device);
    return function;
  }
  std::string_view DeviceOf(std::string_view name) const {
    return graph[graph.FindTensor(name).node].device();
  }

  Graph graph;
  Sketch s{graph};
  Port x = s.Feed("x", Dims{2});
};

TEST_F(Launches, CompareParsedDeviceNamesAndForwardResults) {
  const Port user = s.Op("Abs", {Launch(graph, Negation("CPU:0"), x, "/device:CPU:0")});
  ASSERT_EQ(LaunchToDevice(graph), absl::OkStatus());
  EXPECT_EQ(Verify(graph), absl::OkStatus());
  EXPECT_EQ(DeviceOf("launch/neg"), "/device:CPU:0");
  EXPECT_EQ(graph.TensorName(graph.input(user.node, 0)), "launch/neg");
}

TEST_F(Launches, AContradictionNamesBothDevicesAndChangesNothing) {
  Launch(graph, Negation("/device:GPU:1"), Launch(graph, Negation(""), x, "CPU:0"), "CPU:0");
  const std::string before = OrThrow(WriteGraph(graph));
  const absl::Status status = LaunchToDevice(graph);
  EXPECT_TRUE(Mentions(status, "GPU:1") && Mentions(status, "CPU:0")) << status;
  EXPECT_EQ(OrThrow(WriteGraph(graph)), before);
}

TEST_F(Launches, PlaceCopiesOfNestedBodiesButNotNestedLaunches) {
  const Function& shared = Negation("");
  Function& outer = graph.AddFunction("outer");
  const Port called = Sketch(outer.body).Call(shared, {outer.AddArgument("x", kF32)}, "call");
  outer.AddResult("y", Launch(outer.body, shared, called, "/device:CPU:0"), kF32);
  Launch(graph, outer, x, "/job:a/device:GPU:1");
  const std::string before = SerializeFunction(shared) + SerializeFunction(outer);

  ASSERT_EQ(LaunchToDevice(graph), absl::OkStatus());
  EXPECT_EQ(Verify(graph), absl::OkStatus());
  EXPECT_EQ(DeviceOf("launch/launch/neg"), "/device:CPU:0");
  const Graph& copy =
      graph.GetFunction(graph[graph.Find("launch/call")].attr("f").function().name).body;
  EXPECT_EQ(copy[copy.Find("neg")].device(), "/job:a/device:GPU:1");
  EXPECT_EQ(SerializeFunction(graph.GetFunction("negation")) +
                SerializeFunction(graph.GetFunction("outer")),
            before);
}

TEST_F(Launches, KeepSideEffectsBetweenTheirControlEdges) {
  Function& function = Negation("");
  const Port message = Sketch(function.body).Node("time", "Timestamp", {});
  function.AddControlResult(message.node);
  const NodeId before = s.Node("before", "NoOp", {}).node;
  const Port launch = Launch(graph, function, x, "/device:CPU:0");
  graph.AddControlEdge(before, launch.node);
  const Port user = s.Op("Abs", {launch});

  ASSERT_EQ(LaunchToDevice(graph), absl::OkStatus());
  const NodeId effect = graph.Find("launch/time");
  EXPECT_TRUE(Dependencies(graph, {effect})[before]);
  EXPECT_TRUE(Dependencies(graph, {effect})[x.node]);
  EXPECT_TRUE(Dependencies(graph, {user.node})[effect]);
}

TEST_F(Launches, StillWaitForAnArgumentThatTheyIgnore) {
  const Function& constant =
      Define(graph, "constant", kF32, [](Sketch& body, Port /*in*/) { return body.Int(1); });
  const Port user = s.Op("Abs", {Launch(graph, constant, x, "/device:CPU:0")});
  ASSERT_EQ(LaunchToDevice(graph), absl::OkStatus());
  EXPECT_TRUE(Dependencies(graph, {user.node})[x.node]);
}

TEST_F(Launches, OfThemselvesAreRefused) {
  Function& function = Negation("");
  const Port again = Launch(function.body, function, function.result(0), "CPU:0");
  function.body.SetInput(function.results[0].node, 0, again);
  Launch(graph, function, x, "CPU:0");
  EXPECT_EQ(LaunchToDevice(graph).code(), absl::StatusCode::kResourceExhausted);
}

// A quadratic step would take hours at the full sizes, and recursion would overflow the stack.
#ifdef NDEBUG
constexpr int kScale = 1;
#else
constexpr int kScale = 50;
#endif

void Mark(Graph& graph, const std::vector<Port>& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    graph.SetAttr(tensors[i].node, kTpuReplicateAttr, AttrValue::String("cluster"));
    if (i % 1000 < 500) SetGroup(graph, tensors[i].node, std::to_string(i / 250));
  }
}

void ExpectEveryPassToTake(const Graph& graph, Port last, std::string_view shape) {
  const auto run = [&](const std::vector<std::string>& names) {
    return OrThrow(RunPipeline(graph, OrThrow(SelectPasses(names))));
  };
  const Graph restored =
      run({"preprocess-outside", "postprocess-outside", "launch-to-device", "infer-shapes"});
  EXPECT_EQ(restored.num_nodes(), graph.num_nodes());
  EXPECT_EQ(ToString(restored[last.node].attr(kInferredShapesAttr).shapes()[0]), shape);
  EXPECT_LT(run({"encapsulate", "extract-outside"}).num_nodes(), 10U);
  Graph launched = run({"encapsulate"});
  const NodeId call = launched.Find("cluster");
  launched.SetDevice(call, "/device:CPU:0");
  launched.SetAttr(call, kDeviceLaunchAttr, AttrValue::Bool(true));
  ASSERT_EQ(LaunchToDevice(launched), absl::OkStatus());
  EXPECT_GE(launched.num_nodes(), graph.num_nodes());
  EXPECT_EQ(run({"auto-cluster"}).num_nodes(), graph.num_nodes());
}

// Ten times the size takes a quadratic step a hundred times as long. Caches account for some.
void ExpectLinear(int size, void (*work)(int)) {
  const auto cost = [&](int scaled) {
    const std::clock_t start = std::clock();
    work(scaled);
    return std::clock() - start;
  };
  const std::clock_t small = cost(size / kScale / 10);
  EXPECT_LT(cost(size / kScale), 40 * small);
}

TEST(Scale, AChainOfAMillionNodes) {
  ExpectLinear(1'000'000, [](int length) {
    Graph graph;
    Sketch s(graph);
    std::vector<Port> chain = {s.Vector({2, 3})};
    for (int i = 0; i < length; ++i) chain.push_back(s.Op("Neg", {chain.back()}));
    const Port last = s.Op("Reshape", {s.Feed("x", {}), chain.back()});
    Mark(graph, chain);
    ExpectEveryPassToTake(graph, last, "[2,3]");
  });
}

TEST(Scale, ANodeWithAHundredThousandInputs) {
  ExpectLinear(100'000, [](int inputs) {
    Graph graph;
    Sketch s(graph);
    const Port x = s.Feed("x", Dims{4});
    std::vector<Port> terms(inputs);
    std::ranges::generate(terms, [&] { return s.Op("Neg", {x}); });
    const Port sum = s.ListOp("AddN", terms);
    for (const Port term : terms) graph.AddControlEdge(term.node, sum.node);
    terms.push_back(sum);
    Mark(graph, terms);
    ExpectEveryPassToTake(graph, s.Op("Abs", {sum}), "[4]");
  });
}

}  // namespace
}  // namespace trestle::testing

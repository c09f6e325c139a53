#include "trestle/encapsulate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "analysis/sketch.h"
#include "passes/edit.h"
#include "passes/inline.h"
#include "passes/outside/channels.h"
#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/io.h"
#include "trestle/graph/walk.h"

namespace trestle::testing {
namespace {

using enum DType;

// An empty group is the device.
Port Mark(Graph& graph, Port port, std::string_view cluster, std::string_view group = "") {
  graph.SetAttr(port.node, kTpuReplicateAttr, AttrValue::String(cluster));
  if (!group.empty()) graph.SetAttr(port.node, kOutsideCompilationAttr, AttrValue::String(group));
  return port;
}

std::vector<NodeId> NodesOf(const Graph& graph, std::string_view op) {
  std::vector<NodeId> found;
  for (const NodeId node : graph.nodes()) {
    if (graph[node].op() == op) found.push_back(node);
  }
  return found;
}

void ExpectFailure(const absl::Status& status, std::initializer_list<std::string_view> phrases) {
  for (const std::string_view phrase : phrases) {
    EXPECT_NE(std::string(status.message()).find(phrase), std::string::npos) << status;
  }
}

// Stateful nodes, in clusters that are runs of nodes; or, with `tangled`, anywhere.
Graph RandomGraph(int seed, bool tangled) {
  std::mt19937 random(seed);
  Graph graph;
  Sketch s(graph);
  std::vector<Port> tensors = {s.Feed("x", Dims{2})};
  const auto any = [&] { return tensors[random() % tensors.size()]; };
  for (int i = 0; i < 40; ++i) {
    const Port node = s.Node(Format("node{}", i), "PyFunc", {any(), any()},
                             {{"token", AttrValue::String(std::to_string(i))},
                              {"Tin", AttrValue::Types({kF32, kF32})},
                              {"Tout", AttrValue::Types({kF32, kF32})}});
    while (random() % 3 == 0) graph.AddControlEdge(any().node, node.node);
    graph.RemoveRepeatedControlInputs(node.node);
    const int run = tangled ? static_cast<int>(random() % 20) : i / 6;
    if (run % 3 != 0) Mark(graph, node, Format("c{}", run));
    tensors.insert(tensors.end(), {node, {node.node, 1}});
  }
  return graph;
}

// A node of RandomGraph, wherever it is now.
std::string Label(const Node& node) {
  return std::string(node.op() == "PyFunc" ? node.attr("token").string() : node.name());
}

std::multiset<std::string> DataEdges(const Graph& graph) {
  std::multiset<std::string> edges;
  for (const NodeId node : NodesOf(graph, "PyFunc")) {
    for (const Edge edge : graph.data_inputs(node)) {
      Port source = edge.source();
      while (graph[source.node].op().starts_with("Identity"))
        source = graph.input(source.node, source.index);
      edges.insert(Format("{}:{} <- {}:{}", Label(graph[node]), edge.input,
                          Label(graph[source.node]), source.index));
    }
  }
  return edges;
}

std::set<std::string> Orderings(const Graph& graph) {
  std::set<std::string> pairs;
  const std::vector<NodeId> nodes = NodesOf(graph, "PyFunc");
  for (const NodeId later : nodes) {
    const NodeSet before = Dependencies(graph, {later});
    for (const NodeId earlier : nodes) {
      if (before[earlier]) pairs.insert(Label(graph[earlier]) + "<" + Label(graph[later]));
    }
  }
  return pairs;
}

TEST(Encapsulate, InliningRestoresTheGraph) {
  for (int seed = 0; seed < 30; ++seed) {
    const Graph original = RandomGraph(seed, /*tangled=*/false);
    Graph graph = original;
    const EncapsulateOptions reversing = {.rewrite = [](Encapsulated& group) {
      std::vector<size_t> order;
      for (size_t i = group.inputs.size(); i-- > 0;) order.push_back(i);
      group.ReorderArguments(order);
    }};
    ASSERT_EQ(OrThrow(Encapsulate(graph, reversing)).size(), 4);
    graph = OrThrow(ReadGraph(OrThrow(WriteGraph(graph))));
    ASSERT_EQ(Verify(graph), absl::OkStatus());
    for (const NodeId call : NodesOf(graph, "StatefulPartitionedCall")) InlineCall(graph, call);
    EXPECT_EQ(DataEdges(graph), DataEdges(original)) << seed;
    EXPECT_TRUE(std::ranges::includes(Orderings(graph), Orderings(original))) << seed;
  }
}

TEST(Inline, RefusesACallOfOtherTypes) {
  const auto problem = [](DType argument, DType result) {
    Graph graph;
    Function& function = graph.AddFunction("f");
    function.AddResult("out", function.AddArgument("in", kF32), kF32);
    const NodeId x = graph.AddNode("x", "Placeholder", {}, {{"dtype", AttrValue::Type(argument)}});
    const NodeId call = graph.AddNode("call", "PartitionedCall", {Port{x}},
                                      {{"Tin", AttrValue::Types({argument})},
                                       {"Tout", AttrValue::Types({result})},
                                       {"f", AttrValue::Function("f")}});
    return std::string(Guarded([&] { InlineCall(graph, call); }).message());
  };
  EXPECT_EQ(problem(kF32, kF32), "");
  EXPECT_TRUE(problem(kI32, kF32).contains("input 0 is int32, which f does not take"));
  EXPECT_TRUE(problem(kF32, kI32).contains("output 0 is int32, but f returns float32"));
}

TEST(Encapsulate, RefusesExactlyTheCyclesAndThenChangesNothing) {
  int refused = 0;
  for (int seed = 0; seed < 30; ++seed) {
    Graph graph = RandomGraph(seed, /*tangled=*/true);
    const std::string before = OrThrow(WriteGraph(graph));
    if (const absl::Status status = Encapsulate(graph).status(); status.ok()) {
      EXPECT_EQ(Verify(graph), absl::OkStatus());
    } else {
      ++refused;
      ExpectFailure(status, {"cycle", " -> "});
      EXPECT_EQ(OrThrow(WriteGraph(graph)), before);
    }
  }
  EXPECT_GT(refused, 0);
}

class Marked : public ::testing::Test {
 protected:
  Port Op(std::string_view op, const std::vector<Port>& inputs, std::string_view group = "",
          std::string_view name = "") {
    return Mark(graph, s.Op(op, inputs, name), "cluster", group);
  }
  absl::Status Extract() {
    OrThrow(Encapsulate(graph));
    return ExtractOutside(graph);
  }
  Function& device() { return graph.EditFunction("cluster"); }
  Function& host() {
    return graph.EditFunction(graph[graph.Find("cluster")].attr(kHostFunctionAttr).function().name);
  }

  Graph graph;
  Sketch s{graph};
  Port x = s.Feed("x", Dims{2});
};

TEST_F(Marked, ACycleIsShown) {
  Op("Neg", {s.Op("Abs", {Op("Neg", {x}, "", "first")}, "between")}, "", "last");
  ExpectFailure(Encapsulate(graph).status(),
                {"first (in cluster) -> between", "between -> last (in cluster)"});
}

TEST_F(Marked, AFailedRewriteChangesNothing) {
  Op("AddV2", {x, s.Feed("y", Dims{2})});
  const std::string before = OrThrow(WriteGraph(graph));
  const auto reorder = [](Encapsulated& group) { group.ReorderArguments({1, 1}); };
  ExpectFailure(Encapsulate(graph, {.rewrite = reorder}).status(), {"permutation"});
  EXPECT_EQ(OrThrow(WriteGraph(graph)), before);
}

TEST_F(Marked, AReferenceCannotEnterAGroup) {
  const Port variable =
      s.Node("v", "VariableV2", {},
             {{"dtype", AttrValue::Type(kF32)}, {"shape", AttrValue::OfShape(Dims{2})}});
  Op("Assign", {variable, x});
  ExpectFailure(Encapsulate(graph).status(), {"reference"});
}

TEST_F(Marked, ColocationsWithMembersAreDropped) {
  const Port user = s.Op("Abs", {Op("Neg", {x}, "", "member")});
  graph.SetAttr(user.node, "_class", AttrValue::Strings({"loc:@member", "loc:@x"}));
  OrThrow(Encapsulate(graph));
  EXPECT_EQ(graph[user.node].attr("_class").strings(),
            absl::Span<const std::string_view>({"loc:@x"}));
}

TEST_F(Marked, AGroupIsOneExchangeAndConstantsAreCopied) {
  const Port scale = Mark(graph, s.Constant(Tensor::OfFloats(kF32, {}, {2})), "cluster");
  const Port y = Op("Mul", {x, scale});
  const Port on_host = Op("AddV2", {Op("Mul", {y, scale}, "a"), Op("Sub", {y, x}, "a")}, "a");
  s.Op("Abs", {Op("Mul", {on_host, on_host})});
  ASSERT_EQ(Extract(), absl::OkStatus());
  EXPECT_EQ(Verify(graph), absl::OkStatus());

  const std::vector<NodeId> exchanges = NodesOf(device().body, "XlaHostCompute");
  ASSERT_EQ(exchanges.size(), 1);
  const Node& exchange = device().body[exchanges[0]];
  EXPECT_EQ(exchange.num_inputs(), 1);
  EXPECT_EQ(exchange.attr("shapes").shapes(), std::vector<Shape>{Dims{2}});
  EXPECT_EQ(NodesOf(device().body, "Const").size(), 1);
  EXPECT_EQ(NodesOf(host().body, "Const").size(), 1);
  EXPECT_EQ(ArgumentTypes(host()), (std::vector{kString, kI64, kF32}));
  EXPECT_EQ(graph[graph.Find("cluster")].attr(kHostInputsAttr).integers(), Ints({0}));
}

TEST_F(Marked, AResultThatCannotLeaveTheHostChangesNothing) {
  s.Op("Identity", {Op("AsString", {Op("Neg", {x})}, "a", "text")});
  OrThrow(Encapsulate(graph));
  const std::string before = OrThrow(WriteGraph(graph));
  ExpectFailure(ExtractOutside(graph), {"text", "cannot pass through the device"});
  EXPECT_EQ(OrThrow(WriteGraph(graph)), before);
}

TEST_F(Marked, TheVerifierFindsEachKindOfBrokenChannel) {
  s.Op("Abs", {Op("Neg", {Op("Cos", {Op("Neg", {Op("Sin", {Op("Neg", {x})}, "a")})}, "b")})});
  ASSERT_EQ(Extract(), absl::OkStatus());
  const Graph sound = graph;
  const std::vector<NodeId> exchanges = NodesOf(device().body, "XlaHostCompute");
  const std::vector<NodeId> receives = NodesOf(host().body, "_XlaRecvAtHostV2");
  const std::vector<NodeId> sends = NodesOf(host().body, "_XlaSendFromHostV2");
  const auto key = [&](NodeId node) { return AttrValue::CopyOf(host().body[node].attr("key")); };
  const std::pair<std::string_view, std::function<void()>> faults[] = {
      {"deadlock", [&] { host().body.AddControlEdge(receives[1], sends[0]); }},
      {"other end", [&] { host().body.RemoveNode(sends[1]); }},
      {"no free end", [&] { host().body.SetAttr(sends[1], "key", key(sends[0])); }},
      {"twice", [&] { device().body.SetAttr(exchanges[1], "key", key(sends[0])); }},
      {"int32 here",
       [&] { host().body.SetAttr(receives[0], "Toutputs", AttrValue::Types({kI32})); }},
      {"no fixed order",
       [&] {
         device().body.SetAttr(exchanges[1], kTokenInputsAttr,
                               AttrValue::Strings({outside::kFirstToken}));
       }},
      {"may not run", [&] { host().control_results[0].node = sends[0]; }},
  };
  for (const auto& [phrase, inflict] : faults) {
    graph = sound;
    inflict();
    ExpectFailure(Guarded([&] { outside::VerifyChannels(device(), &host()); }), {phrase});
  }
}

// A quadratic step would not finish these. Unoptimized builds take a smaller size.
#ifdef NDEBUG
constexpr int kScale = 1;
#else
constexpr int kScale = 50;
#endif

TEST_F(Marked, AChainOfAMillionNodes) {
  Port last = x;
  for (int i = 0; i < 1'000'000 / kScale; ++i) last = Op("Neg", {last}, i % 100 == 50 ? "a" : "");
  s.Op("Abs", {last});
  OrThrow(Encapsulate(graph));
  ASSERT_EQ(ExtractOutside(graph), absl::OkStatus());
  EXPECT_EQ(NodesOf(device().body, "XlaHostCompute").size(), 10'000 / kScale);
}

TEST_F(Marked, ANodeWithAHundredThousandInputs) {
  std::vector<Port> terms;
  for (int i = 0; i < 100'000 / kScale; ++i) terms.push_back(Op("Neg", {s.Op("Abs", {x})}));
  const Port sum = Mark(graph, s.ListOp("AddN", terms), "cluster", "a");
  for (const Port term : terms) graph.AddControlEdge(term.node, sum.node);
  s.Op("Abs", {sum});
  ASSERT_EQ(Extract(), absl::OkStatus());
  EXPECT_EQ(device().body[NodesOf(device().body, "XlaHostCompute").at(0)].num_inputs(),
            terms.size());
}

}  // namespace
}  // namespace trestle::testing

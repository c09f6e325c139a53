#include "passes/auto_cluster.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "analysis/deadness.h"
#include "analysis/sketch.h"
#include "passes/markers.h"
#include "trestle/attributes.h"
#include "trestle/encapsulate.h"
#include "trestle/graph/walk.h"
#include "trestle/passes.h"

namespace trestle {
namespace {

using testing::Define;
using testing::Sketch;
using testing::V1Loop;

class AutoClusterTest : public ::testing::Test {
 protected:
  void Run() {
    AutoClusterer(options_).Run(graph_, request_,
                                [&](NodeId node, std::string_view why) { reasons_[node] = why; });
  }
  std::string_view ClusterOf(Port port) const {
    return MarkedCluster(graph_[port.node].form()).value_or("");
  }
  bool Together(Port a, Port b) const {
    return !ClusterOf(a).empty() && ClusterOf(a) == ClusterOf(b);
  }
  bool Apart(Port a, Port b) const {
    return !ClusterOf(a).empty() && !ClusterOf(b).empty() && ClusterOf(a) != ClusterOf(b);
  }
  bool LeftOut(Port port, std::string_view why) {
    return ClusterOf(port).empty() && reasons_[port.node].contains(why);
  }

  Port Chain(Port value, int length = 4) {
    for (int i = 0; i < length; ++i) value = s_.Op("Tanh", {value});
    return value;
  }
  Port With(Port port, std::string_view key, const AttrValue& value) {
    graph_.SetAttr(port.node, key, value);
    return port;
  }
  Port Host(Port value) {
    return With(s_.Op("Neg", {value}), kCompileAttr, AttrValue::Bool(false));
  }
  Port Variable() {
    return s_.Node("", "VarHandleOp", {},
                   {{"dtype", float_}, {"shape", AttrValue::OfShape(Dims{2})}});
  }
  Port Read(Port handle) { return s_.Node("", "ReadVariableOp", {handle}, {{"dtype", float_}}); }
  Port Write(Port handle, Port value) {
    return s_.Node("", "AssignVariableOp", {handle, value}, {{"dtype", float_}});
  }

  Graph graph_;
  Sketch s_{graph_};
  AttrValue float_ = AttrValue::Type(DType::kF32);
  Port x_ = s_.Feed("x", Dims{2});
  Port flag_ = s_.Feed("flag", Dims{}, DType::kBool);
  BridgeOptions options_;
  ClusterRequest request_;
  std::map<NodeId, std::string> reasons_;
};

TEST_F(AutoClusterTest, CutsWhereAPathLeavesAndComesBack) {
  const Port before = Chain(x_);
  const Port host = Host(before);
  const Port after = Chain(s_.Op("AddV2", {before, host}));
  const Port beside = s_.Op("Neg", {before});
  Run();
  EXPECT_TRUE(Apart(before, after));
  EXPECT_TRUE(Together(before, beside));
  EXPECT_TRUE(LeftOut(host, "_XlaCompile"));
}

TEST_F(AutoClusterTest, SmallEarlyPiecesJoinTheirConsumers) {
  const Port weight = Read(Variable());
  const Port late = Chain(s_.Op("Mul", {Host(Chain(x_)), weight}));
  Run();
  EXPECT_TRUE(Together(weight, late));
}

TEST_F(AutoClusterTest, LeavesTheMembersOfATpuCluster) {
  const Port first = With(Chain(x_), kTpuReplicateAttr, AttrValue::String("c"));
  const Port second = With(With(Chain(x_), kReplicationInfoAttr, AttrValue::String("c")),
                           kCompileDeviceTypeAttr, AttrValue::String("TPU"));
  Run();
  EXPECT_EQ(ClusterOf(first), "");
  EXPECT_EQ(ClusterOf(second), "");
}

TEST_F(AutoClusterTest, IsAPublicFunction) {
  const Port first = Chain(x_, 1);
  const Port last = Chain(first, 4);
  ASSERT_TRUE(AutoCluster(graph_).ok());
  EXPECT_TRUE(Together(first, last));
}

TEST_F(AutoClusterTest, AGlobalNormIsAddedUpOnTheHost) {
  std::vector<Port> terms(40);
  std::ranges::generate(terms, [&] { return s_.Op("L2Loss", {Chain(x_, 1)}); });
  const Port many = s_.ListOp("Pack", terms);
  const Port few = s_.ListOp("Pack", {terms.begin(), terms.begin() + 8});
  Run();
  EXPECT_TRUE(LeftOut(many, "minutes to compile"));
  EXPECT_TRUE(Together(few, terms[0]));
}

TEST_F(AutoClusterTest, KeepsToTheSizeLimits) {
  options_.limits.max_nodes = 5;
  const Port small = s_.Op("Identity", {Chain(x_, 3)});
  const Port marked = With(Chain(x_, 1), kCompileAttr, AttrValue::Bool(true));
  Chain(x_, 14);
  Run();
  EXPECT_TRUE(LeftOut(small, "too small"));
  std::map<std::string_view, int> sizes;
  for (const NodeId node : graph_.nodes()) ++sizes[ClusterOf({node})];
  sizes.erase("");
  EXPECT_EQ(sizes[ClusterOf(marked)], 1);
  std::multiset<int> counts;
  for (const auto& [name, size] : sizes) counts.insert(size);
  EXPECT_EQ(counts, (std::multiset{1, 4, 5, 5}));
}

TEST_F(AutoClusterTest, HonoursScopesAndDevices) {
  options_.limits.min_nodes = 1;
  const Port a = With(Chain(x_, 1), kScopeAttr, AttrValue::String("a"));
  const Port open = Chain(a, 1);
  const Port b = With(Chain(open, 1), kScopeAttr, AttrValue::String("b"));
  const Port cpu = Chain(b, 1);
  const Port gpu = Chain(cpu, 1);
  const Port tpu = Chain(gpu, 1);
  graph_.SetDevice(cpu.node, "/cpu:0");
  graph_.SetDevice(gpu.node, "/device:GPU:0");
  graph_.SetDevice(tpu.node, "/device:TPU:0");
  Run();
  EXPECT_TRUE(Apart(a, b));
  EXPECT_TRUE(Together(a, open) || Together(open, b));
  EXPECT_TRUE(Together(b, cpu));
  EXPECT_TRUE(Apart(cpu, gpu));
  EXPECT_TRUE(LeftOut(tpu, "device"));
}

TEST_F(AutoClusterTest, NoReadFollowsAWrite) {
  const Port first = Read(Variable());
  const Port write = Write(Variable(), Chain(first));
  const Port second = Read(Variable());
  graph_.AddControlEdge(write.node, second.node);
  Chain(second);
  Run();
  EXPECT_TRUE(Together(first, write));
  EXPECT_TRUE(Apart(write, second));
}

TEST_F(AutoClusterTest, AFetchDoesNotSetOffAnothersWrite) {
  const Port loss = Chain(x_);
  const Port update = Write(Variable(), Chain(loss));
  request_.fetched = {loss.node, update.node};
  Run();
  EXPECT_TRUE(Apart(loss, update));
}

TEST_F(AutoClusterTest, BranchesStayApartAndTheirMergeIsAliveAgain) {
  const Port before = Chain(x_);
  const NodeId fork = s_.Op("Switch", {x_, flag_}).node;
  const Port no = Chain({fork, 0});
  const Port yes = Chain(s_.Op("AddV2", {{fork, 1}, before}));
  const Port also_yes =
      s_.Op("Mul", {yes, {s_.Op("Switch", {x_, s_.Op("Identity", {flag_})}).node, 1}});
  const Port merged = s_.ListOp("Merge", {no, Chain({fork, 1})});
  const Port other = Chain(x_);
  const Port after = s_.Op("AddV2", {merged, other});
  Run();
  EXPECT_TRUE(Apart(no, yes));
  EXPECT_TRUE(Apart(before, yes));
  EXPECT_TRUE(Together(yes, also_yes));
  EXPECT_TRUE(Together(other, after));
}

TEST_F(AutoClusterTest, ALoopSeparatesWhatFeedsItFromWhatFollows) {
  const Port before = Chain(x_);
  Port inside;
  // `before` reaches the Exit only through the back edge.
  const Port exit = V1Loop(graph_, "loop", x_, flag_, [&](Port value) {
    const Port entered = s_.Node("", "Enter", {before},
                                 {{"T", float_},
                                  {"frame_name", AttrValue::String("loop")},
                                  {"is_constant", AttrValue::Bool(true)}});
    return inside = Chain(s_.Op("AddV2", {value, entered}));
  });
  const Port after = Chain(s_.Op("AddV2", {exit, before}));
  EXPECT_EQ(AnalyzeDeadness(graph_, TopologicalOrder(graph_)).fate[after.node], 0);
  Run();
  EXPECT_TRUE(Apart(before, inside));
  EXPECT_TRUE(Apart(before, after));
}

TEST_F(AutoClusterTest, LeavesOutWhatWouldBehaveOtherwise) {
  const Port value = Chain(x_);
  const AttrValue ints = AttrValue::Type(DType::kI32);
  const std::pair<Port, std::string_view> cases[] = {
      {s_.Node("", "CheckNumerics", {value}, {{"T", float_}, {"message", AttrValue::String("")}}),
       "check"},
      {s_.Node("", "RandomUniform", {s_.Vector({2})}, {{"T", ints}, {"dtype", float_}}), "random"},
      {s_.Node("", "StatelessRandomNormal", {s_.Vector({2}), s_.Vector({1, 2})}, {{"Tseed", ints}}),
       "random"},
      {s_.Op("AsString", {value}), "cannot lower"},
      {s_.Op("BesselJ0", {value}), "cannot lower"},
      {s_.Op("Svd", {value}), "faster"},
      {s_.Node("", "Mystery", {value}), "unknown"},
  };
  Run();
  for (const auto& [port, why] : cases) EXPECT_TRUE(LeftOut(port, why)) << reasons_[port.node];
}

TEST_F(AutoClusterTest, ThePluginTakesOpsThatTensorFlowCannotLower) {
  options_.launch = Launch::kPlugin;
  const Port value = Chain(x_);
  const Port bessel = s_.Op("BesselJ0", {value});
  Run();
  EXPECT_TRUE(Together(value, bessel));
}

TEST_F(AutoClusterTest, NeverRecompilesAtEachStep) {
  const Port value = Chain(x_);
  const Port sizes = s_.Feed("sizes", Dims{1}, DType::kI32);
  const Function& fill = Define(graph_, "fill", DType::kI32, [](Sketch& body, Port dims) {
    return body.Op("Fill", {dims, body.Int(1)});
  });
  const Function& measure = Define(graph_, "measure", DType::kF32,
                                   [](Sketch& body, Port x) { return body.Op("Shape", {x}); });
  const Port by_shape = s_.Op("Reshape", {value, s_.Call(measure, {value})});
  const Port by_feed = s_.Op("Reshape", {value, sizes});
  const Port call_by_shape = s_.Call(fill, {s_.Op("Shape", {value})});
  const Port call_by_feed = s_.Call(fill, {sizes});
  const Port distinct = Chain(s_.Op("Unique", {value}));
  Run();
  EXPECT_TRUE(Together(value, by_shape));
  EXPECT_TRUE(Together(value, call_by_shape));
  EXPECT_TRUE(LeftOut(by_feed, "each step"));
  EXPECT_TRUE(LeftOut(call_by_feed, "each step"));
  EXPECT_TRUE(LeftOut(distinct, "depends on the data"));
}

// Random graphs of two devices, host ops and variables.
TEST_F(AutoClusterTest, RandomGraphsGetSafeClustersThatCannotGrow) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    graph_ = Graph();
    options_.limits = {.min_nodes = 1, .max_nodes = seed % 3 == 0 ? 7 : 1000};
    const bool with_variables = seed % 3 == 1;
    const Port variable = Variable();
    std::vector<Port> values = {s_.Feed("x", Dims{2})};
    const auto pick = [&] {
      return values[values.size() - 1 - (random() % std::min<size_t>(values.size(), 12))];
    };
    for (int i = 0; i < 80; ++i) {
      const size_t kind = random() % 10;
      const Port a = pick();
      const Port b = pick();
      if (kind == 0 && with_variables) {
        const Port write = Write(variable, a);
        values.push_back(random() % 2 == 0 ? Read(variable) : s_.Op("Neg", {b}));
        graph_.AddControlEdge(write.node, values.back().node);
      } else {
        values.push_back(kind == 1 ? Host(a) : s_.Op("AddV2", {a, b}));
        if (kind > 7) graph_.SetDevice(values.back().node, "/device:GPU:0");
      }
    }
    Run();

    for (const NodeId node : graph_.nodes()) {
      if (graph_[node].op() != "ReadVariableOp") continue;
      const NodeSet before = Dependencies(graph_, {node});
      for (const NodeId other : graph_.nodes()) {
        EXPECT_FALSE(before[other] && graph_[other].op() == "AssignVariableOp" &&
                     Together({node}, {other}));
      }
    }
    Graph whole = graph_;
    const auto clusters = Encapsulate(whole, {.attribute = kClusterAttr});
    ASSERT_TRUE(clusters.ok()) << "seed " << seed << ": " << clusters.status();
    for (const Encapsulated& cluster : *clusters) {
      const Function& function = *cluster.function;
      EXPECT_LE(function.body.num_nodes() - function.arguments.size() - function.results.size(),
                options_.limits.max_nodes);
    }
    if (seed % 3 != 2) continue;
    // Joining any two neighbours of one device makes a cycle.
    std::set<std::pair<std::string_view, std::string_view>> tried;
    for (const NodeId node : graph_.nodes()) {
      for (const Edge edge : graph_.inputs(node)) {
        if (!Apart({edge.from}, {node}) || graph_[edge.from].device() != graph_[node].device() ||
            !tried.emplace(ClusterOf({edge.from}), ClusterOf({node})).second) {
          continue;
        }
        Graph joined = graph_;
        for (const NodeId member : graph_.nodes()) {
          if (!Together({member}, {node})) continue;
          joined.SetAttr(member, kClusterAttr, AttrValue::String(ClusterOf({edge.from})));
        }
        EXPECT_FALSE(Encapsulate(joined, {.attribute = kClusterAttr}).ok()) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace trestle

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "analysis/sketch.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"

namespace trestle::testing {
namespace {

constexpr int kClusters = 12;

// Each cluster is long enough to be worth a thread, and calls a function that is not yet read.
std::string ManyClusters() {
  Graph graph;
  Sketch s(graph);
  Port value = s.Feed("x", Dims{4});
  for (int cluster = 0; cluster < kClusters; ++cluster) {
    const Function& inner = Define(graph, "inner", DType::kF32,
                                   [](Sketch& body, Port x) { return body.Op("Sin", {x}); });
    const Function& outer = Define(graph, "outer", DType::kF32, [&](Sketch& body, Port x) {
      for (int i = 0; i < 1000 + cluster; ++i) x = body.Op("Cos", {x});
      return body.Call(inner, {x});
    });
    value = s.Call(outer, {value});
    graph.SetAttr(value.node, "_XlaMustCompile", AttrValue::Bool(true));
  }
  return OrThrow(WriteGraph(graph));
}

TEST(Threads, AnyNumberGivesTheSameBytes) {
  const std::string graph_def = ManyClusters();
  const auto outputs = [&](int threads) {
    const BridgedBytes bridged = OrThrow(Bridge(graph_def, {.devices = {"/device:CPU:0"},
                                                            .rollout = Rollout::kEnabled,
                                                            .emit_hlo = true,
                                                            .threads = threads}));
    std::vector<std::string> files = {bridged.graph};
    for (const ClusterModule& each : bridged.modules) {
      files.push_back(each.function + each.compiled.module.Serialize());
    }
    return files;
  };
  const std::vector<std::string> alone = outputs(1);
  ASSERT_EQ(alone.size(), 1 + kClusters);
  for (const int threads : {0, 2, 5}) EXPECT_TRUE(outputs(threads) == alone) << threads;
}

}  // namespace
}  // namespace trestle::testing

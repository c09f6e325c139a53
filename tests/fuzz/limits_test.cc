// Small graphs that ask for absurd amounts of work. Each goes through every entry, which must
// answer; CTest's time limit catches one that does not.
#include "trestle/base/limits.h"

#include <gtest/gtest.h>

#include <string>

#include "fuzz/targets.h"
#include "trestle/attributes.h"
#include "trestle/base/status.h"
#include "trestle/graph/io.h"

namespace trestle::fuzz {
namespace {

NamedValue Floats(std::string_view key = "T") { return {key, AttrValue::Type(DType::kF32)}; }

Port Call(Graph& graph, std::string_view function, Port x) {
  return {graph.AddNode("y", "PartitionedCall", {x},
                        {{"Tin", AttrValue::Types({DType::kF32})},
                         {"Tout", AttrValue::Types({DType::kF32})},
                         {"f", AttrValue::Function(function)}})};
}

// y = f0(x), where each function calls the next `calls` times in a row. The last negates its
// argument, or else calls the first.
Graph Calls(int depth, int calls, bool recursive = false) {
  Graph graph;
  for (int level = 0; level < depth; ++level) {
    Function& function = graph.AddFunction(Format("f{}", level));
    Port x = function.AddArgument("x", DType::kF32);
    for (int call = 0; call < calls; ++call) {
      x = level + 1 < depth || recursive
              ? Call(function.body, Format("f{}", (level + 1) % depth), x)
              : Port{function.body.AddNode("neg", "Neg", {x}, {Floats()})};
    }
    function.AddResult("result", x, DType::kF32);
  }
  Call(graph, "f0",
       {graph.AddNode("x", "Placeholder", {},
                      {Floats("dtype"), {"shape", AttrValue::OfShape(Dims{2})}})});
  return graph;
}

// Marked for the TPU and not, through everything; returns how `y` compiles.
absl::Status Everywhere(Graph graph) {
  Interface interface{.fetches = {"y"}};
  if (graph.Find("x") != kNoNode) interface.feeds = {{"x"}};
  const absl::Status status = Compile(graph, interface).status();
  EXPECT_TRUE(Readers(OrThrow(WriteGraph(graph))));
  graph.AddNode(
      "metadata", "TPUReplicateMetadata", {},
      {{"num_replicas", AttrValue::Int(1)}, {"allow_soft_placement", AttrValue::Bool(true)}});
  for (const NodeId node : graph.nodes()) {
    if (graph[node].name() != "x") graph.SetAttr(node, kTpuReplicateAttr, AttrValue::String("c"));
  }
  EXPECT_TRUE(Readers(OrThrow(WriteGraph(graph))));
  return status;
}

TEST(Limits, Recursion) {
  EXPECT_FALSE(Everywhere(Calls(1, 1, true)).ok());
  EXPECT_FALSE(Everywhere(Calls(3, 2, true)).ok());
}

TEST(Limits, Nesting) {
  EXPECT_EQ(Everywhere(Calls(kMaxNesting - 2, 1)), absl::OkStatus());
  EXPECT_TRUE(absl::IsResourceExhausted(Everywhere(Calls(5'000, 1))));
}

TEST(Limits, CallsThatDoubleSixtyTimes) {
  const absl::Status status = Everywhere(Calls(60, 2));
  EXPECT_TRUE(status.ok() || absl::IsResourceExhausted(status)) << status;
}

Graph ConstantUsedBy(std::string_view dims, std::string_view use) {
  return OrThrow(ReadGraphText(Format(R"(
    node {{ name: "c" op: "Const" attr {{ key: "dtype" value {{ type: DT_INT32 }} }}
           attr {{ key: "value" value {{ tensor {{ dtype: DT_INT32 tensor_shape {{ {} }} int_val: [1, 2] }} }} }} }}
    node {{ name: "y" {} attr {{ key: "T" value {{ type: DT_INT32 }} }} }})",
                                      dims, use)));
}

TEST(Limits, AConstantThatClaimsTwoToTheSixtyElements) {
  for (const auto* use : {"op: 'Neg' input: 'c'", "op: 'Reshape' input: ['c', 'c']"}) {
    EXPECT_FALSE(Everywhere(ConstantUsedBy("dim { size: 1152921504606846976 }", use)).ok());
  }
}

TEST(Limits, Rank) {
  std::string dims = "dim { size: 2 }";
  for (int axis = 0; axis < kMaxRank; ++axis) dims += " dim { size: 1 }";
  EXPECT_TRUE(absl::IsResourceExhausted(Everywhere(ConstantUsedBy(dims, "op: 'Neg' input: 'c'"))));
}

TEST(Limits, AttributesInsideAttributes) {
  std::string opening;
  std::string closing;
  for (int level = 0; level < 10'000; ++level) {
    opening += "attr { key: 'f' value { func { ";
    closing += "} } } ";
  }
  EXPECT_FALSE(Readers(Format("node {{ name: 'y' op: 'NoOp' {}{} }}", opening, closing)));
}

}  // namespace
}  // namespace trestle::fuzz

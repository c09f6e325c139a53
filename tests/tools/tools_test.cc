#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "trestle/attributes.h"
#include "trestle/base/status.h"
#include "trestle/check.h"
#include "trestle/draw.h"
#include "trestle/interface.h"

namespace trestle {
namespace {

using Names = std::vector<std::string>;

#define EXPECT_HAS(text, part) EXPECT_NE(std::string(text).find(part), std::string::npos) << (text)

NamedValue Floats(std::string_view key = "T") { return {key, AttrValue::Type(DType::kF32)}; }

Port Source(Graph& graph, std::string_view name, std::string_view op, const Dims& dims) {
  return {graph.AddNode(name, op, {}, {Floats("dtype"), {"shape", AttrValue::OfShape(dims)}})};
}

// y = x * scale + old; and `count`, which y waits for, adds x to `total`.
Model Affine() {
  Model model;
  Graph& graph = model.graph;
  const Port x = Source(graph, "x", "Placeholder", {kUnknown});
  Source(graph, "unused", "Placeholder", {3});
  Source(graph, "spare", "VarHandleOp", {});
  const Port scale{graph.AddNode("read", "ReadVariableOp",
                                 {Source(graph, "scale", "VarHandleOp", {})}, {Floats("dtype")})};
  const Port product{graph.AddNode("product", "Mul", {x, scale}, {Floats()})};
  const NodeId y =
      graph.AddNode("y", "AddV2", {product, Source(graph, "old", "VariableV2", {})}, {Floats()});
  graph.AddControlEdge(
      graph.AddNode("count", "AssignAddVariableOp",
                    {Source(graph, "total", "VarHandleOp", {}), scale}, {Floats("dtype")}),
      y);
  model.signatures["serving_default"] = {
      .inputs = {{"input", "x:0", Dims{kUnknown}}, {"z", "unused:0"}},
      .outputs = {{"output", "y:0"}}};
  return model;
}

TEST(Select, ASignatureAndABatchSizeAreEnough) {
  const Model model = Affine();
  const NamedInterface names = OrThrow(Select(model, {.batch_size = 4}));
  EXPECT_EQ(Manifest(OrThrow(Compile(model.graph, names.interface)), names), R"({
  "parameters": [
    {"name": "input", "node": "x", "kind": "tensor", "type": "float32", "shape": [4]},
    {"name": "z", "node": "unused", "kind": "tensor", "type": "float32", "shape": [3]},
    {"name": "scale", "node": "scale", "kind": "variable", "type": "float32", "shape": []},
    {"name": "old", "node": "old", "kind": "variable", "type": "float32", "shape": []},
    {"name": "total", "node": "total", "kind": "variable", "type": "float32", "shape": []}
  ],
  "results": [
    {"name": "output", "node": "y", "kind": "tensor", "type": "float32", "shape": [4]},
    {"name": "total", "node": "total", "kind": "variable", "type": "float32", "shape": []}
  ],
  "unchecked": []
}
)");
}

TEST(Select, TakesOnlyWhatTheFetchesNeed) {
  const Model model = Affine();
  const NamedInterface part = OrThrow(Select(model, {.given = {.fetches = {"product"}}}));
  EXPECT_EQ(part.feeds, Names{"x"});
  EXPECT_EQ(part.variables, Names{"scale"});
  const NamedInterface cut = OrThrow(Select(model, {.given = {.feeds = {{"product", Dims{2}}}}}));
  EXPECT_EQ(cut.feeds, Names{"product"});
}

TEST(Select, ARetvalStandsForWhatItReturns) {
  Model model = Affine();
  model.graph.AddNode("result", "_Retval", {model.graph.FindTensor("product")},
                      {Floats(), {"index", AttrValue::Int(0)}});
  const NamedInterface names = OrThrow(Select(model, {.given = {.fetches = {"result"}}}));
  EXPECT_EQ(names.fetches, Names{"result"});
  EXPECT_EQ(names.interface.fetches, Names{"product"});
}

TEST(Select, ListsEveryWrongName) {
  const Model model = Affine();
  const absl::Status status =
      Select(model, {.given = {.feeds = {{"inptu"}}, .fetches = {"prodcut"}}}).status();
  EXPECT_HAS(status.message(), "did you mean product");
  EXPECT_HAS(status.message(), "the signature has input, z");
  EXPECT_HAS(Select(model, {.signature = "serve"}).status().message(), "serving_default");
}

TEST(Check, ListsEveryObstacleByCause) {
  Model model;
  Graph& graph = model.graph;
  const Port x = Source(graph, "x", "Placeholder", {4});
  const Port sizes{graph.AddNode("sizes", "Cast", {x},
                                 {Floats("SrcT"), {"DstT", AttrValue::Type(DType::kI32)}})};
  graph.AddNode("shaped", "Reshape", {x, sizes}, {Floats()});
  graph.AddNode("second \"one\"", "Mystery", {x});
  graph.AddNode("first", "Enigma", {x});

  const CheckReport report = Check(model, {.fetch_unused = true});
  Names nodes;
  for (const CheckReport::Obstacle& obstacle : report.obstacles) {
    nodes.push_back(obstacle.node);
    EXPECT_NE(obstacle.remedy, "");
  }
  EXPECT_EQ(nodes, (Names{"first", "second \"one\"", "shaped"}));
  EXPECT_HAS(ToString(report), "Ops without a lowering (2):");
  EXPECT_HAS(ToString(report), "sizes (Cast)");
  EXPECT_HAS(ToJson(report), R"("node": "second \"one\"", "op": "Mystery")");
  EXPECT_TRUE(Check(model, {.given = {.fetches = {"sizes"}}}).compiles());
}

TEST(Check, GoesOnPastAFeedWithoutSizes) {
  Model model;
  model.graph.AddNode("y", "Mystery", {Source(model.graph, "x", "Placeholder", {kUnknown})});
  EXPECT_EQ(Check(model, {.fetch_unused = true}).obstacles.size(), 2);
}

TEST(Check, AWriteThroughAReferenceIsNotDropped) {
  Model model = Affine();
  Graph& graph = model.graph;
  const NodeId assign = graph.AddNode(
      "assign", "Assign", {graph.FindTensor("old"), graph.FindTensor("read")}, {Floats()});
  graph.AddControlEdge(assign, graph.Find("y"));
  EXPECT_EQ(Check(model, {.batch_size = 1}).obstacles.at(0).node, "assign");
}

TEST(Check, FollowsAnUnknownSizeToItsCause) {
  Model model;
  Graph& graph = model.graph;
  const Port found{
      graph.AddNode("found", "Unique", {Source(graph, "x", "Placeholder", {4})}, {Floats()})};
  const Port negated{graph.AddNode("negated", "Neg", {found}, {Floats()})};
  graph.AddNode("y", "MatrixDiag", {negated}, {Floats()});
  const Names chain = Check(model, {.fetch_unused = true}).obstacles.at(0).notes;
  ASSERT_EQ(chain.size(), 2);
  EXPECT_HAS(chain[1], "found (Unique), whose size");
}

size_t CountShapes(const std::string& dot) {
  size_t count = 0;
  for (size_t at = 0; (at = dot.find(" [label=", at + 1)) != std::string::npos;) ++count;
  return count;
}

TEST(Draw, ShowsBoxesAndTransfers) {
  Graph graph = Affine().graph;
  for (const char* name : {"product", "y"}) {
    graph.SetAttr(graph.Find(name), kTpuReplicateAttr, AttrValue::String("step"));
  }
  graph.SetAttr(graph.Find("y"), kOutsideCompilationAttr, AttrValue::String("0"));
  const std::string dot = OrThrow(Draw(graph));
  EXPECT_EQ(CountShapes(dot), graph.num_nodes());
  EXPECT_HAS(dot, "label=\"cluster step\"");
  EXPECT_HAS(dot, "label=\"host group 0\"");
  EXPECT_NE(dot.find("transfer"), std::string::npos);
  EXPECT_EQ(dot.find("transfer"), dot.rfind("transfer"));
}

TEST(Draw, OpensACrowdedScopeByWords) {
  Graph graph;
  for (int i = 0; i < 300; ++i) graph.AddNode(Format("net/conv{}_{}_bn/op", i % 3, i), "NoOp", {});
  EXPECT_HAS(OrThrow(Draw(graph)), "net/conv2*\\n100 nodes");
}

TEST(Draw, FoldsByScopeThenByStemThenByOp) {
  Graph scopes;
  Graph flat;
  for (int i = 0; i < 3000; ++i) {
    scopes.AddNode(Format("model/block_{}/step_{}", i % 10, i), "NoOp", {});
    flat.AddNode(Format("{}n", i), "NoOp", {});
  }
  EXPECT_HAS(OrThrow(Draw(scopes, {.max_shapes = 12})), "model/block_7\\n300 nodes");
  EXPECT_EQ(CountShapes(OrThrow(Draw(scopes, {.max_shapes = 12}))), 10);
  EXPECT_HAS(OrThrow(Draw(scopes, {.max_shapes = 5})), "model\\n3000 nodes");
  EXPECT_EQ(CountShapes(OrThrow(Draw(flat))), 1);
}

}  // namespace
}  // namespace trestle

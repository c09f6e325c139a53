#include "trestle/shapes.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "analysis/functionalize.h"
#include "analysis/lowerer.h"
#include "analysis/sketch.h"
#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"

namespace trestle::testing {
namespace {

using enum DType;

class Analysis : public ::testing::Test {
 public:
  std::string ShapeOf(Port port) const { return ToString(ShapeAnalysis(graph, ops)[port].shape); }
  std::string Complaint() const {
    return std::string(Guarded([&] { const ShapeAnalysis analysis(graph, ops); }).message());
  }
  std::string Refusal() {
    return std::string(Guarded([&] { Functionalize(graph); }).message());
  }
  static Port Doubled(Sketch& sketch, Port x) {
    return sketch.ListOp("ConcatV2", {x, x, sketch.Int(0)}, 1);
  }
  Port If(Port condition, Port x, const Function& then, const Function& otherwise) {
    return s.Node("", "If", {condition, x},
                  {{"Tcond", s.TypeOf(condition)},
                   {"Tin", s.TypesOf({x})},
                   {"Tout", s.TypesOf({x})},
                   {"then_branch", AttrValue::Function(then.name)},
                   {"else_branch", AttrValue::Function(otherwise.name)}});
  }
  int Count(std::string_view op) const {
    int count = 0;
    for (const NodeId node : graph.nodes()) count += graph[node].op() == op ? 1 : 0;
    return count;
  }

  Graph graph;
  Sketch s{graph};
  OpRegistry ops;
};

TEST_F(Analysis, FollowsPartlyKnownShapeVectors) {
  const Port sizes = s.Op("Shape", {s.Feed("x", Dims{kUnknown, 5, 3})});
  const Port reversed = s.Op("ReverseV2", {sizes, s.Vector({0})});
  EXPECT_EQ(ShapeOf(s.Op("Reshape", {s.Feed("y", {}), reversed})), "[3,5,?]");
}

TEST_F(Analysis, DoesNotTrustADefaultValue) {
  const Port sizes =
      s.Node("sizes", "PlaceholderWithDefault", {s.Vector({2, 3})},
             {{"dtype", AttrValue::Type(kI32)}, {"shape", AttrValue::OfShape(Dims{2})}});
  EXPECT_EQ(ShapeOf(s.Op("Reshape", {s.Feed("x", {}), sizes})), "[?,?]");
}

TEST_F(Analysis, AScalarPlaceholderOfNoVersionTakesAnyFeed) {
  const Port x = s.Feed("x", Dims{});
  const Port y = s.Op("Neg", {x});
  EXPECT_EQ(ShapeOf(y), "[]");
  EXPECT_EQ(ToString(ShapeAnalysis(graph, ops, {{.port = x, .fact = Shape(Dims{3})}})[y].shape),
            "[3]");
}

TEST_F(Analysis, StockTensorFlowSeesFewerLoopVariablesPassThrough) {
  Function& loop = graph.AddFunction("body");
  Sketch body(loop.body);
  std::vector<Port> in;
  for (const char* name : {"a", "b", "c", "d", "e"}) in.push_back(loop.AddArgument(name, kF32));
  Port far = in[0];
  for (int i = 0; i < 1000; ++i) far = body.Op("Identity", {far});
  const Port cycle = body.Op("Identity", {in[4]});
  loop.body.SetInput(cycle.node, 0, cycle);
  for (const Port result :
       {far, body.Op("Snapshot", {in[1]}), far, body.Op("Neg", {in[3]}), cycle}) {
    loop.AddResult("out", result, kF32);
  }
  EXPECT_EQ((Lowerer{.ops = &ops, .stock = false}.PassedThrough(loop)),
            (std::vector{true, true, false, false, false}));
  EXPECT_EQ((Lowerer{.ops = &ops, .stock = true}.PassedThrough(loop)),
            (std::vector{true, false, false, false, false}));
}

TEST_F(Analysis, AGivenTensorHidesTheValueOfItsNode) {
  const Port sizes = s.Vector({2, 3});
  const Port y = s.Op("Reshape", {s.Feed("x", {}), sizes});
  const Tensor fed = Tensor::OfInts(kI32, {2}, {1, 6});
  EXPECT_EQ(ToString(ShapeAnalysis(graph, ops, {{.port = sizes}})[y].shape), "[?,?]");
  EXPECT_EQ(ToString(ShapeAnalysis(graph, ops, {{.port = sizes, .value = &fed}})[y].shape),
            "[1,6]");
}

TEST_F(Analysis, ListsEveryContradictionWithBothShapes) {
  const Port x = s.Feed("x", Dims{2, 3});
  s.Op("AddV2", {x, s.Feed("y", Dims{4, 3})}, "first");
  s.Op("Mul", {x, s.Feed("z", Dims{5})}, "second");
  for (const char* part : {"first", "[2,3]", "[4,3]", "second", "[5]"}) {
    EXPECT_NE(Complaint().find(part), std::string::npos) << part;
  }
}

TEST_F(Analysis, ConstantsPassIntoAndOutOfCalls) {
  const Function& twice =
      Define(graph, "twice", kI32, [](Sketch& body, Port x) { return body.Op("AddV2", {x, x}); });
  const Port x = s.Feed("x", Dims{kUnknown, 4});
  const Port y = s.Feed("y", {});
  const Port call = s.Call(twice, {s.Op("Shape", {x})});
  const Port first = s.Op("Reshape", {y, call});
  const Port second = s.Op("Reshape", {y, s.Call(twice, {s.Vector({1, 3})})});
  EXPECT_EQ(ShapeOf(first), "[?,8]");
  EXPECT_EQ(ShapeOf(second), "[2,6]");
  EXPECT_EQ(ToString(ShapeAnalysis(graph, ops).Inside(call.node, twice)[twice.result(0)].shape),
            "[2]");
}

TEST_F(Analysis, JoinsBranchesAndOverlooksOneThatCannotRun) {
  const Function& same = Define(graph, "same", kF32, [](Sketch&, Port x) { return x; });
  const Function& longer = Define(graph, "longer", kF32, Doubled);
  const Function& broken = Define(graph, "broken", kF32, [](Sketch& body, Port x) {
    return body.Op("Reshape", {x, body.Vector({7})});
  });
  const Port x = s.Feed("x", Dims{2, 3});
  const Port condition = s.Feed("c", Shape::Scalar(), kBool);
  EXPECT_EQ(ShapeOf(If(condition, x, same, longer)), "[?,3]");
  If(condition, x, same, broken);
  EXPECT_EQ(Complaint(), "");
  s.Call(broken, {x});
  EXPECT_NE(Complaint().find("broken"), std::string::npos);
}

TEST_F(Analysis, EndsOnRecursionAndOnCallsThatDouble) {
  Function& endless = graph.AddFunction("endless");
  const Port argument = endless.AddArgument("x", kF32);
  const NodeId result = endless.AddResult("y", argument, kF32);
  Sketch body(endless.body);
  endless.body.SetInput(result, 0, body.Call(endless, {Doubled(body, argument)}));
  const Port x = s.Feed("x", Dims{2});
  EXPECT_EQ(ShapeOf(s.Call(endless, {x})), "[...]");

  const Function* level = &Define(graph, "level", kF32, [](Sketch&, Port in) { return in; });
  for (int i = 0; i < 100; ++i) {
    level = &Define(graph, "level", kF32, [&](Sketch& outer, Port in) {
      return outer.Call(*level, {outer.Call(*level, {in})});
    });
  }
  EXPECT_EQ(ShapeOf(s.Call(*level, {x})), "[2]");
}

TEST_F(Analysis, LoopsReachTheSameFixedPointInBothForms) {
  const Port go = s.Feed("go", Shape::Scalar(), kBool);
  const Port x = s.Feed("x", Dims{2, 3});
  const Port steady = V1Loop(graph, "a", x, go, [&](Port v) { return s.Op("Neg", {v}); });
  const Port growing = V1Loop(graph, "b", steady, go, [&](Port v) { return Doubled(s, v); });
  EXPECT_EQ(ShapeOf(steady) + ShapeOf(growing), "[2,3][?,3]");
  Functionalize(graph);
  EXPECT_EQ(Verify(graph), absl::OkStatus());
  EXPECT_EQ(Count("StatelessWhile"), 2);
  EXPECT_FALSE(HasV1ControlFlow(graph));
  EXPECT_EQ(ShapeOf(steady) + ShapeOf(growing), "[2,3][?,3]");
}

TEST_F(Analysis, AListMayHoldItemsOfSeveralShapes) {
  const AttrValue type = AttrValue::Type(kF32);
  const Port empty = s.Node("", "EmptyTensorList", {s.Int(-1), s.Int(-1)},
                            {{"element_dtype", type}, {"shape_type", AttrValue::Type(kI32)}});
  const auto push = [&](Port list, const Shape& item) {
    return s.Node("", "TensorListPushBack", {list, s.Feed("", item)}, {{"element_dtype", type}});
  };
  const Port one = push(empty, Dims{2, 3});
  const Port two = push(one, Dims{4, 3});
  const ShapeAnalysis analysis(graph, ops);
  EXPECT_EQ(ToString(analysis[one].held.at(0).shape), "[2,3]");
  EXPECT_EQ(ToString(analysis[two].held.at(0).shape), "[?,3]");
}

TEST_F(Analysis, OnlyMarkedConditionalsAreConverted) {
  const Port predicate = s.Feed("p", Shape::Scalar(), kBool);
  const Port x = s.Feed("x", Dims{2});
  const auto conditional = [&] {
    const Port fork = s.Op("Switch", {x, predicate});
    return s.ListOp("Merge", {s.Op("Neg", {fork}), {fork.node, 1}});
  };
  const Port marked = conditional();
  for (const NodeId node : graph.nodes()) graph.SetAttr(node, "_mark", AttrValue::String("a"));
  conditional();
  Functionalize(graph, "_mark");
  EXPECT_EQ(Verify(graph), absl::OkStatus());
  EXPECT_FALSE(HasV1ControlFlow(graph, "_mark"));
  EXPECT_EQ(Count("Merge"), 1);
  const Node& converted = graph[graph.input(marked.node, 0).node];
  EXPECT_EQ(converted.op(), "StatelessIf");
  EXPECT_EQ(converted.attr("_mark").string(), "a");
}

TEST_F(Analysis, AMergeThatIsARaceIsRefused) {
  const Port x = s.Feed("x", Dims{2});
  s.ListOp("Merge", {s.Op("Switch", {x, s.Feed("p", Shape::Scalar(), kBool)}), x});
  EXPECT_NE(Refusal().find("not the two branches"), std::string::npos);
}

TEST_F(Analysis, AnExitOutsideAnyLoopIsRefused) {
  s.Op("Exit", {s.Feed("x", Dims{2})});
  EXPECT_NE(Refusal().find("not in any loop"), std::string::npos);
}

}  // namespace
}  // namespace trestle::testing

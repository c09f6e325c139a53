#include "trestle/compile.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "analysis/sketch.h"
#include "trestle/base/status.h"
#include "trestle/graph/io.h"

namespace trestle {
namespace {

using testing::Define;
using testing::Sketch;

// Each obstacle as "cause node".
std::vector<std::string> Obstacles(const absl::Status& status) {
  std::vector<std::string> found;
  for (const Diagnostic& each : DiagnosticsOf(status)) {
    found.push_back(Format("{} {}", each.cause, each.node));
  }
  return found;
}

class Compiling : public ::testing::Test {
 protected:
  absl::StatusOr<Compiled> Fetch(Port result, const CompileOptions& options = {}) {
    interface.fetches = {graph.TensorName(result)};
    return Compile(graph, interface, options);
  }
  Port Variable(std::string_view name) {
    return sketch.Node(name, "VarHandleOp", {},
                       {{"dtype", AttrValue::Type(DType::kF32)},
                        {"shape", AttrValue::OfShape(Dims{2})},
                        {"shared_name", AttrValue::String(name)}});
  }
  static Port Assign(Sketch& where, Port handle, Port value) {
    return where.Node("assign", "AssignVariableOp", {handle, value},
                      {{"dtype", where.TypeOf(value)}});
  }

  Graph graph;
  Sketch sketch{graph};
  Port x = sketch.Feed("x", Dims{2});
  Interface interface{.feeds = {{"x"}}};
};

TEST_F(Compiling, ListsEveryObstacleThatTheFetchDependsOn) {
  sketch.Op("MatrixSquareRoot", {x}, "unused");
  const Function& inner = Define(graph, "inner", DType::kF32, [](Sketch& body, Port argument) {
    return body.Op("MatrixSquareRoot", {argument}, "second");
  });
  const Port called = sketch.Call(inner, {sketch.Op("MatrixSquareRoot", {x}, "first")});
  const Port mismatch = sketch.Op("AddV2", {x, sketch.Constant(Tensor(DType::kF32, {3}))}, "add");
  const absl::Status status = Fetch(sketch.Op("Mul", {called, mismatch})).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kUnimplemented);
  EXPECT_EQ(Obstacles(status),
            (std::vector<std::string>{"no-kernel first", "no-kernel second", "invalid add"}));
}

TEST_F(Compiling, ShowsWhyAnOperandIsNotConstant) {
  const Port sizes = sketch.Op("Abs", {sketch.Feed("n", Dims{2}, DType::kI32)}, "sizes");
  interface.feeds.push_back({"n"});
  const auto found = DiagnosticsOf(Fetch(sketch.Op("Reshape", {x, sizes})).status());
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].cause, Cause::kNotConstant);
  EXPECT_EQ(found[0].notes,
            (std::vector<std::string>{
                "it depends on sizes (Abs)",
                "it depends on n (Placeholder), whose value is known only at run time"}));
}

TEST_F(Compiling, NeverLosesAWriteToAVariable) {
  const Port write = Assign(sketch, Variable("v"), x);
  const std::vector<std::string> refused = {"invalid assign"};
  EXPECT_EQ(Obstacles(Fetch(write).status()), refused);
  interface.variables = {{.node = "v", .read_only = true}};
  EXPECT_EQ(Obstacles(Fetch(write).status()), refused);
  interface.variables[0].read_only = false;
  EXPECT_EQ(ToString(OrThrow(Fetch(write)).module.result()), "(f32[2])");
}

TEST_F(Compiling, DoesNotGuessWhetherAnUnlistedVariableIsSet) {
  const Port is_set = sketch.Node("is_set", "VarIsInitializedOp", {Variable("v")});
  EXPECT_EQ(Obstacles(Fetch(is_set).status()), std::vector<std::string>{"invalid is_set"});
}

TEST_F(Compiling, DecidesTheChecksThatItCan) {
  const auto check = [&](std::string_view name, Port condition) {
    const Port text = sketch.Op("AsString", {x});
    return sketch.Node(name, "Assert", {condition, text}, {{"T", sketch.TypesOf({text})}});
  };
  const auto flag = [&](int value) {
    return sketch.Constant(Tensor::OfInts(DType::kBool, {}, {value}));
  };
  EXPECT_TRUE(OrThrow(Fetch(check("holds", flag(1)))).unchecked.empty());
  EXPECT_EQ(Obstacles(Fetch(check("fails", flag(0))).status()),
            std::vector<std::string>{"invalid fails"});
  interface.feeds.push_back({"p"});
  EXPECT_EQ(
      OrThrow(Fetch(check("open", sketch.Feed("p", Shape::Scalar(), DType::kBool)))).unchecked,
      std::vector<std::string>{"open"});
}

TEST_F(Compiling, DispatchesByTargetTierAndAllowlist) {
  const Port y = sketch.Op("Sin", {x}, "sin");
  const std::vector<std::string> refused = {"no-kernel sin"};
  CompileOptions by_tier;
  by_tier.ops.RestrictToTiers({Tier::kBase});
  EXPECT_EQ(Obstacles(Fetch(y, by_tier).status()), refused);
  CompileOptions by_name;
  by_name.ops.RestrictToOps({"Cos"});
  EXPECT_EQ(Obstacles(Fetch(y, by_name).status()), refused);
  EXPECT_TRUE(Fetch(sketch.Op("Cos", {x}), by_name).ok());

  const Port wide = sketch.Node(
      "wide", "Cast", {x}, {{"SrcT", sketch.TypeOf(x)}, {"DstT", AttrValue::Type(DType::kC128)}});
  EXPECT_TRUE(Fetch(wide, {.target = Target::kGpu}).ok());
  EXPECT_EQ(Obstacles(Fetch(wide, {.target = Target::kTpu}).status()),
            std::vector<std::string>{"type wide"});
}

TEST_F(Compiling, FollowsTheRuntimesConventionForAFunction) {
  Function& function = graph.AddFunction("step");
  Sketch body(function.body);
  const Port sizes = function.AddArgument("sizes", DType::kI32);
  const Port value = function.AddArgument("value", DType::kF32);
  const Port handle = function.AddArgument("handle", DType::kResource);
  function.AddControlResult(Assign(body, handle, body.Op("Reshape", {value, sizes})).node);
  const std::vector<Argument> arguments = {{.constant = Tensor::OfInts(DType::kI32, {1}, {2})},
                                           {.shape = Dims{1, 2}},
                                           {.shape = Dims{2}, .held_type = DType::kF32}};

  const hlo::Module on_cpu = OrThrow(CompileFunction(graph, "step", arguments)).module;
  EXPECT_EQ(on_cpu.parameters().size(), 2U);
  EXPECT_EQ(ToString(on_cpu.result()), "f32[2]");
  EXPECT_NE(on_cpu.ToText().find("{}: (1, {}, may-alias)"), std::string::npos) << on_cpu.ToText();

  const hlo::Module on_tpu =
      OrThrow(CompileFunction(graph, "step", arguments, {{Target::kTpu}})).module;
  ASSERT_EQ(on_tpu.parameters().size(), 1U);
  EXPECT_EQ(ToString(*on_tpu.parameters()[0]), "(f32[1,2], f32[2])");
  EXPECT_NE(on_tpu.ToText().find("{0}: (0, {1}, may-alias)"), std::string::npos) << on_tpu.ToText();
}

TEST(Compile, BindsTheAttributesOfAFunction) {
  const Compiled compiled = OrThrow(Compile(OrThrow(ReadGraphText(R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT64 } } }
    node { name: "y" op: "Total" input: ["x", "x", "x"] attr { key: "T" value { type: DT_INT64 } }
           attr { key: "N" value { i: 3 } } }
    library { function {
      signature { name: "Total" input_arg { name: "a" type_attr: "T" number_attr: "N" }
                  output_arg { name: "b" type_attr: "T" }
                  attr { name: "T" type: "type" } attr { name: "N" type: "int" } }
      node_def { name: "sum" op: "AddV2" input: ["a:0", "a:2"]
                 attr { key: "T" value { placeholder: "T" } } }
      ret { key: "b" value: "sum:z:0" } } })")),
                                            {.feeds = {{"x", Dims{4}}}, .fetches = {"y"}}));
  // The graph is gone by now.
  EXPECT_NE(compiled.module.ToText().find("s64[4] add("), std::string::npos)
      << compiled.module.ToText();
}

}  // namespace
}  // namespace trestle

// Calls, branches and loops.
#include "ops/control/call.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/attribute_names.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

FunctionName Callee(Op& op) {
  if (op.form().is_call) return {op.op_name(), op.form().attrs};
  // The legalizer builds that derivative before it starts.
  return op.attr(op.op_name() == "SymbolicGradient" ? kGradientAttr : "f").function();
}

Shapes CalleeShapes(Op& op) { return op.CallShapes({Callee(op)}, 0); }

Shapes GradientShapes(Op& op) {
  Require(op.num_outputs() <= op.num_inputs(), "it has more outputs than inputs");
  Shapes shapes;
  for (int i = 0; i < op.num_outputs(); ++i) {
    shapes.push_back(op.type(i) == kResource ? op.held_shape(i) : op.shape(i));
  }
  return shapes;
}

constexpr OpSpec CallRow(std::string_view name, Tier tier, ShapeRule shape = CalleeShapes) {
  return {.name = name,
          .tier = tier,
          .traits = kControlFlow | kDynamicSizes,
          .shape = shape,
          .lower = [](Lowering& op) {
            std::vector<Operand> arguments;
            arguments.reserve(op.num_inputs());
            for (int i = 0; i < op.num_inputs(); ++i) arguments.push_back(op.operand(i));
            return op.Call(Callee(op), arguments);
          }};
}

std::array<FunctionName, 2> ThenAndElse(Op& op) {
  return {op.attr("then_branch").function(), op.attr("else_branch").function()};
}

constexpr OpSpec IfRow(std::string_view name, Tier tier = kBase) {
  return {.name = name,
          .tier = tier,
          .traits = kControlFlow | kDynamicSizes,
          .shape = [](Op& op) { return op.CallShapes(ThenAndElse(op), 1); },
          .lower = [](Lowering& op) { return op.Branch(Truth(op.input(0)), ThenAndElse(op), 1); }};
}

constexpr OpSpec CaseRow(std::string_view name) {
  return {
      .name = name,
      .traits = kControlFlow | kDynamicSizes,
      .shape =
          [](Op& op) {
            op.RequireScalar(0);
            return op.CallShapes(op.attr("branches").functions(), 1);
          },
      .lower =
          [](Lowering& op) { return op.Branch(op.input(0), op.attr("branches").functions(), 1); }};
}

constexpr OpSpec WhileRow(std::string_view name, Tier tier = kBase) {
  return {.name = name,
          .tier = tier,
          .traits = kControlFlow | kDynamicSizes,
          .shape =
              [](Op& op) {
                return op.LoopShapes(op.attr("cond").function(), op.attr("body").function());
              },
          .lower =
              [](Lowering& op) {
                return op.Loop(op.attr("cond").function(), op.attr("body").function());
              }};
}

Results LowerDeviceIndex(Lowering& op) {
  constexpr std::array<std::string_view, 3> kDeviceTypes = {"CPU", "GPU", "TPU"};
  const auto names = op.attr("device_names").strings();
  const std::string_view own = kDeviceTypes[static_cast<int>(op.target())];
  return op.builder().Scalar(kI32, std::ranges::find(names, own) - names.begin());
}

constexpr OpSpec kOps[] = {
    CallRow("PartitionedCall", kPreferred),
    CallRow("StatefulPartitionedCall", kPreferred),
    CallRow("LegacyCall", kPreferred),
    CallRow("SymbolicGradient", kFallback, GradientShapes),
    IfRow("If"),
    IfRow("StatelessIf"),
    IfRow("XlaIf", kFallback),
    CaseRow("Case"),
    CaseRow("StatelessCase"),
    WhileRow("While"),
    WhileRow("StatelessWhile"),
    WhileRow("XlaWhile", kFallback),
    {.name = "ToBool",
     .tier = kFallback,
     .traits = kDynamicSizes,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results { return Truth(op.input(0)); }},
    {.name = "DeviceIndex", .tier = kFallback, .shape = ScalarOutputs, .lower = LowerDeviceIndex},
};

}  // namespace

Value Truth(Value condition) {
  if (condition.rank() == 0) return Convert(condition, kBool);
  Value filled = condition.builder().Scalar(kBool, condition.size() > 0);
  for (int axis = 0; axis < condition.rank(); ++axis) {
    if (condition.is_dynamic(axis)) filled = filled & Gt(DimensionSize(condition, axis), 0);
  }
  return filled;
}

OpFamily CallOps() { return kOps; }

}  // namespace trestle::ops

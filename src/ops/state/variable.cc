#include "ops/state/variable.h"

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// The shared_name that asks for a new variable each time the node runs.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

Results LowerHandle(Lowering& op) {
  if (op.attr("shared_name").string() == kAnonymous) return op.NewResource({});
  const std::string name = SharedVariableName(op.form());
  return op.NewResource({}, {}, name.empty() ? "without a shared_name" : name);
}

void CheckHeldType(Op& op) {
  const ShapeFact handle = op.fact(0);
  const DType stated = op.attr("dtype").type();
  Require(handle.held.empty() || handle.held[0].type == kInvalid ||
              StorageType(handle.held[0].type) == StorageType(stated),
          "the variable holds {}, but dtype is {}",
          handle.held.empty() ? kInvalid : handle.held[0].type, stated);
}

Shapes UpdateShape(Op& op) {
  CheckHeldType(op);
  Merge(op.held_shape(0), op.shape(1));
  return {};
}

template <Combiner kCombiner>
Results LowerUpdate(Lowering& op) {
  op.Write(0, Combine(kCombiner, op.Read(0), op.input(1)));
  return {};
}

constexpr OpSpec kOps[] = {
    {.name = "VarHandleOp",
     .shape = [](Op& op) -> Shapes {
       return ShapeFact::Handle({{op.attr("dtype").type(), op.attr("shape").shape()}});
     },
     .lower = LowerHandle},
    {.name = "ReadVariableOp",
     .traits = kReadsResource,
     .shape = [](Op& op) -> Shapes {
       CheckHeldType(op);
       return op.held_shape(0);
     },
     .lower = [](Lowering& op) -> Results { return op.Read(0); }},
    {.name = "AssignVariableOp",
     .traits = kWritesResource,
     .shape = [](Op& op) -> Shapes {
       CheckHeldType(op);
       return op.attr("validate_shape").boolean() ? UpdateShape(op) : Shapes();
     },
     .lower = [](Lowering& op) -> Results {
       op.Write(0, op.input(1));
       return {};
     }},
    {.name = "AssignAddVariableOp",
     .traits = kReadsResource | kWritesResource,
     .shape = UpdateShape,
     .lower = LowerUpdate<Combiner::kAdd>},
    {.name = "AssignSubVariableOp",
     .traits = kReadsResource | kWritesResource,
     .shape = UpdateShape,
     .lower = LowerUpdate<Combiner::kSubtract>},
    {.name = "VariableShape",
     .traits = kReadsResource,
     .shape = [](Op& op) -> Shapes { return Dims{op.held_shape(0).rank()}; },
     .lower = [](Lowering& op) -> Results {
       const Shape held = op.held_shape(0);
       return op.builder().Vector(op.output_type(),
                                  held.is_static() ? held.dims() : op.Read(0).dims());
     }},
    {.name = "VarIsInitializedOp",
     .tier = kFallback,
     .traits = kReadsResource,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results {
       return op.builder().Scalar(kBool, op.IsSet(op.operand(0)));
     }},
    {.name = "DisableCopyOnRead",
     .tier = kFallback,
     .shape = ScalarOutputs,
     .lower = [](Lowering& /*op*/) -> Results { return {}; }},
};

}  // namespace

std::string SharedVariableName(const Form& handle) {
  const std::string_view name = handle.attr("shared_name").string();
  const std::string_view container = handle.attr("container").string();
  if (name.empty() || name == kAnonymous) return "";
  return container.empty() ? std::string(name) : Format("{} in {}", name, container);
}

OpFamily VariableOps() { return kOps; }

}  // namespace trestle::ops

// Ops that compute nothing: constants, placeholders, identities and checks.
#include "ops/prelude.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

Shapes StatedShape(Op& op) { return op.attr("shape").shape(); }

Shapes ConstShape(Op& op) {
  const Attr& value = op.attr("value");
  Require(value.tensor_type() == op.output_type(), "its value is {}, but dtype is {}",
          value.tensor_type(), op.output_type());
  return value.tensor_shape();
}

Results LowerConst(Lowering& op) { return op.builder().Constant(op.attr("value").tensor()); }

Results RefusePlaceholder(Lowering& /*op*/) {
  throw Error(Diagnostic{.message = "it is needed, but is not fed",
                         .remedy = "list it among the feeds, with its shape"});
}

Results Forward(Lowering& op) {
  Results results;
  for (int i = 0; i < op.num_outputs(); ++i) results.push_back(op.operand(i));
  return results;
}

constexpr OpSpec Forwarding(std::string_view name, Tier tier) {
  return {.name = name,
          .tier = tier,
          .traits = kForwards | kDynamicSizes,
          .shape = ForwardedInputs,
          .lower = Forward};
}

Results Nothing(Lowering& /*op*/) { return {}; }

Results LowerAssert(Lowering& op) {
  const Tensor* holds = op.known(0);
  if (holds == nullptr) {
    op.LeaveUnchecked();
  } else if (holds->Int() == 0) {
    op.FailsIfRun("the assertion is false");
  }
  return {};
}

Results LowerCheckNumerics(Lowering& op) {
  const Tensor* finite =
      Evaluate(Reduce(IsFinite(op.input(0)), Combiner::kAnd, Sequence(0, op.input(0).rank())));
  if (finite == nullptr) {
    op.LeaveUnchecked();
  } else if (finite->Int() == 0) {
    op.FailsIfRun(Format("{}: the tensor has NaN or infinite values", op.attr("message").string()));
  }
  return op.input(0);
}

Shapes EnsuredShape(Op& op) {
  ShapeFact fact = op.fact(0);
  const Shape wanted = op.attr("shape").shape();
  Require(Compatible(fact.shape, wanted), "the tensor has the shape {}, but must have {}",
          fact.shape, wanted);
  fact.shape = Merge(fact.shape, wanted);
  return fact;
}

// Its value is never used. Without a static shape it takes that of the other branch's result.
Results LowerFakeParam(Lowering& op) {
  const Shape shape = op.attr("shape").shape();
  if (!shape.is_static() || kHandles.contains(op.output_type())) return Operand();
  return op.builder().Scalar(op.output_type(), 0, shape.dims());
}

constexpr OpSpec kOps[] = {
    {.name = "Const", .types = kArrayTypes, .shape = ConstShape, .lower = LowerConst},
    {.name = "HostConst",
     .tier = kFallback,
     .types = kArrayTypes,
     .shape = ConstShape,
     .lower = LowerConst},
    {.name = "Placeholder", .shape = StatedShape, .lower = RefusePlaceholder},
    {.name = "PlaceholderV2", .tier = kFallback, .shape = StatedShape, .lower = RefusePlaceholder},
    // It may be fed, so neither the default's value nor its shape is certain until lowering.
    {.name = "PlaceholderWithDefault", .tier = kFallback, .shape = StatedShape, .lower = Forward},
    {.name = "FakeParam", .tier = kFallback, .shape = StatedShape, .lower = LowerFakeParam},

    Forwarding("Identity", kPreferred),
    Forwarding("IdentityN", kPreferred),
    Forwarding("StopGradient", kPreferred),
    Forwarding("_EagerConst", kPreferred),
    Forwarding("PreventGradient", kBase),
    Forwarding("Snapshot", kBase),
    Forwarding("GuaranteeConst", kFallback),
    Forwarding("DebugGradientIdentity", kFallback),
    Forwarding("_ArrayToList", kFallback),
    Forwarding("_ListToArray", kFallback),

    {.name = "NoOp", .shape = ScalarOutputs, .lower = Nothing},
    {.name = "ControlTrigger", .tier = kFallback, .shape = ScalarOutputs, .lower = Nothing},
    {.name = "Assert",
     .ignored_inputs = InputSet::From(1),
     .traits = kCheck | kDynamicSizes,
     .shape = [](Op& op) -> Shapes {
       Require(Compatible(op.shape(0).size(), 1), "the condition has the shape {}", op.shape(0));
       return {};
     },
     .lower = LowerAssert},
    {.name = "CheckNumerics",
     .traits = kCheck | kDynamicSizes,
     .shape = SameAsInput<0>,
     .lower = LowerCheckNumerics},
    {.name = "CheckNumericsV2",
     .tier = kFallback,
     .traits = kCheck | kDynamicSizes,
     .shape = SameAsInput<0>,
     .lower = LowerCheckNumerics},
    {.name = "EnsureShape", .tier = kFallback, .shape = EnsuredShape, .lower = Forward},
};

}  // namespace

OpFamily PlainOps() { return kOps; }

}  // namespace trestle::ops

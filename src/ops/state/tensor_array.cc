// The TensorArrays and stacks of V1 graphs: resources that hold a list. The `flow` values only
// order the nodes, and carry nothing.
#include <utility>

#include "ops/array/indexing.h"
#include "ops/prelude.h"
#include "ops/state/lists.h"

namespace trestle::ops {
namespace {

constexpr uint16_t kUpdates = kReadsResource | kWritesResource;

List Contents(Lowering& op) { return op.ListOf(op.Load(op.operand(0))); }
void Replace(Lowering& op, const List& list) { op.Store(op.operand(0), op.MakeList(list)); }
Value Flow(Lowering& op) { return op.builder().Scalar(kF32, 0); }

Shapes HandleAndFlow(std::vector<Held> held) {
  ShapeFact handle(Dims{2});
  handle.held = std::move(held);
  return {handle, Shape::OfRank(0)};
}

Results LowerArray(Lowering& op) {
  List list = NewList(op.builder(), op.attr("dtype").type(), op.attr("element_shape").shape(),
                      op.integer(0));
  list.fixed = !op.attr("dynamic_size").boolean();
  return {op.NewResource(op.MakeList(list)), Flow(op)};
}

Results LowerGradient(Lowering& op) {
  const List forward = Contents(op);
  List gradient = NewList(op.builder(), forward.type, forward.element, forward.capacity);
  gradient.fixed = true;
  gradient.accumulates = true;
  const std::string name = Format("gradient of {}", op.attr("source").string());
  return {op.NewResource(op.MakeList(gradient), op.operand(0), name), Flow(op)};
}

Results Scatter(Lowering& op, Value indices, Value rows) {
  const List list = Contents(op);
  Replace(op, WithRows(list, indices, rows, /*grow=*/!list.fixed));
  return Flow(op);
}

Shape GatheredElement(Op& op) { return Merge(op.held_shape(0), op.attr("element_shape").shape()); }

Results LowerStack(Lowering& op) {
  List list = NewList(op.builder(), op.attr("elem_type").type(), {}, 0);
  if (const int64_t most = op.known_int(0).value_or(kUnknown); most >= 0) {
    list.capacity = most;
    list.fixed = true;
  }
  return op.NewResource(op.MakeList(list));
}

Results LowerPop(Lowering& op) {
  List list = Contents(op);
  list.length = Max(list.length - 1, 0);
  Replace(op, list);
  return ItemAt(op, list, list.length, {});
}

Results Nothing(Lowering& /*op*/) { return {}; }

constexpr OpSpec kOps[] = {
    {.name = "TensorArrayV3",
     .tier = kFallback,
     .constant_inputs = {0},
     .shape =
         [](Op& op) {
           op.RequireScalar(0);
           return HandleAndFlow({{op.attr("dtype").type(), op.attr("element_shape").shape()}});
         },
     .lower = LowerArray},
    {.name = "TensorArrayGradV3",
     .tier = kFallback,
     .traits = kUpdates,
     .shape = [](Op& op) { return HandleAndFlow(op.fact(0).held); },
     .lower = LowerGradient},
    {.name = "TensorArrayWriteV3",
     .tier = kFallback,
     .traits = kUpdates,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results {
       const List list = Contents(op);
       Replace(op, WithItem(list, op.input(1), ListOfOne(op, op.operand(2), op.type(2)),
                            /*grow=*/!list.fixed));
       return Flow(op);
     }},
    {.name = "TensorArrayReadV3",
     .tier = kFallback,
     .traits = kReadsResource,
     .shape = [](Op& op) -> Shapes { return op.held_shape(0); },
     .lower = [](Lowering& op) -> Results { return ItemAt(op, Contents(op), op.input(1), {}); }},
    {.name = "TensorArrayScatterV3",
     .tier = kFallback,
     .traits = kUpdates,
     .shape =
         [](Op& op) {
           Merge(op.shape(1, 1).dim(0), op.shape_at_least(2, 1).dim(0));
           return ScalarOutputs(op);
         },
     .lower = [](Lowering& op) { return Scatter(op, op.input(1), op.input(2)); }},
    {.name = "TensorArraySplitV3",
     .tier = kFallback,
     .constant_inputs = {2},
     .traits = kUpdates,
     .shape =
         [](Op& op) {
           op.shape_at_least(1, 1);
           return ScalarOutputs(op);
         },
     .lower =
         [](Lowering& op) {
           const Value rows = SplitRows(op.input(1), op.ints(2));
           return Scatter(op, op.builder().Iota(kI32, {rows.dim(0)}, 0), rows);
         }},
    {.name = "TensorArrayGatherV3",
     .tier = kFallback,
     .traits = kReadsResource,
     .shape = [](Op& op) -> Shapes {
       return StackedShape(op.shape(1, 1).dim(0), GatheredElement(op));
     },
     .lower = [](Lowering& op) -> Results {
       return Take(BufferOf(Contents(op), GatheredElement(op)), op.input(1));
     }},
    {.name = "TensorArrayConcatV3",
     .tier = kFallback,
     .traits = kReadsResource,
     .shape = [](Op& op) { return ConcatenatedShapes(op.held_shape(0)); },
     .lower = [](Lowering& op) { return ConcatenatedItems(Contents(op), {}); }},
    {.name = "TensorArraySizeV3",
     .tier = kFallback,
     .traits = kReadsResource,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results { return Contents(op).length; }},
    {.name = "TensorArrayCloseV3", .tier = kFallback, .shape = ScalarOutputs, .lower = Nothing},

    {.name = "StackV2",
     .tier = kFallback,
     .shape = [](Op& /*op*/) -> Shapes { return Dims{2}; },
     .lower = LowerStack},
    {.name = "StackPushV2",
     .tier = kFallback,
     .traits = kUpdates,
     .shape = SameAsInput<1>,
     .lower = [](Lowering& op) -> Results {
       Replace(op, Pushed(Contents(op), ListOfOne(op, op.operand(1), op.type(1))));
       return op.operand(1);
     }},
    {.name = "StackPopV2",
     .tier = kFallback,
     .traits = kUpdates,
     .shape = UnknownOutputs,
     .lower = LowerPop},
    {.name = "StackCloseV2", .tier = kFallback, .shape = ScalarOutputs, .lower = Nothing},
};

}  // namespace

OpFamily TensorArrayOps() { return kOps; }

}  // namespace trestle::ops

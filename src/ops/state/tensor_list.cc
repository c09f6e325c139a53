// TensorLists, and optionals, which are lists of at most one item.
#include <algorithm>

#include "ops/array/indexing.h"
#include "ops/prelude.h"
#include "ops/state/lists.h"

namespace trestle::ops {
namespace {

DType ElementType(Op& op) { return op.attr("element_dtype").type(); }

// The scalar -1 stands for an unknown rank, and -1 in a vector for an unknown size.
Shape StatedElement(Op& op, int input) {
  if (op.shape(input).rank() != 1) return {};
  const std::optional<Op::Elements> sizes = op.known_elements(input);
  if (!sizes) return {};
  Dims dims = Shape::OfRank(std::ssize(*sizes)).dims();
  std::ranges::transform(*sizes, dims.begin(), [](std::optional<int64_t> size) {
    return std::max(size.value_or(kUnknown), kUnknown);
  });
  return dims;
}

// What the list at input 0 and the `element_shape` at `input` say together.
Shape Element(Op& op, int input) { return Merge(op.held_shape(0), StatedElement(op, input)); }

ShapeFact Holding(Op& op, Shape element) {
  return ShapeFact::Handle({{ElementType(op), std::move(element)}});
}

Shapes NewListShape(Op& op) { return Holding(op, StatedElement(op, 0)); }
Shapes SameList(Op& op) { return op.fact(0); }
template <int kItem>
Shapes ListWithItem(Op& op) {
  Merge(op.held_shape(0), op.shape(kItem));
  return op.fact(0);
}

List InputList(Lowering& op) {
  List list = op.ListOf(op.operand(0));
  if (const Attr* stated = op.find_attr("element_dtype")) {
    if (list.type == kInvalid) list.type = stated->type();
    Require(list.type == stated->type(), "the list holds {}, but element_dtype is {}", list.type,
            stated->type());
  }
  return list;
}

List Item(Lowering& op, int input) { return ListOfOne(op, op.operand(input), op.type(input)); }

Results LowerEmpty(Lowering& op) {
  List list = NewList(op.builder(), ElementType(op), StatedElement(op, 0), 0);
  // A bound that is not known at compile time is as good as none.
  if (const int64_t most = op.known_int(1).value_or(kUnknown); most >= 0) {
    list.capacity = most;
    list.fixed = true;
  }
  return op.MakeList(list);
}

Results LowerStack(Lowering& op) {
  List list = InputList(op);
  if (const int64_t count = op.attr("num_elements").integer(); count >= 0) {
    Require(KnownInt(list.length).value_or(count) == count && count <= list.capacity,
            "the list does not have the {} items that num_elements says", count);
    list.length = op.builder().Scalar(kI32, count);
  }
  return RowsOf(list, StatedElement(op, 1));
}

Results LowerElementShape(Lowering& op) {
  const Shape element = InputList(op).element;
  return element.has_rank() ? op.builder().Vector(op.output_type(), element.dims())
                            : op.builder().Scalar(op.output_type(), -1);
}

Results LowerPopBack(Lowering& op) {
  List list = InputList(op);
  list.length = Max(list.length - 1, 0);
  return {op.MakeList(list), ItemAt(op, list, list.length, StatedElement(op, 1))};
}

Results LowerResize(Lowering& op) { return op.MakeList(WithLength(InputList(op), op.integer(1))); }

Results LowerScatter(Lowering& op) {
  const int64_t count = op.num_inputs() > 3 ? op.integer(3) : kUnknown;
  const List list =
      NewList(op.builder(), ElementType(op), StatedElement(op, 2), std::max<int64_t>(count, 0));
  return op.MakeList(WithRows(list, op.input(1), op.input(0), /*grow=*/count < 0));
}

Results LowerScatterInto(Lowering& op) {
  // Indices that are known only at run time have to be inside the list.
  return op.MakeList(
      WithRows(InputList(op), op.input(2), op.input(1), /*grow=*/op.known(2) != nullptr));
}

Shapes ScatterShape(Op& op) {
  op.shape(1, 1);
  Merge(RowShape(op, 0), StatedElement(op, 2));
  return Holding(op, StatedElement(op, 2));
}

void RequireOneComponent(int count) {
  Require(count == 1, Cause::kUnsupported, "only optionals of one tensor can be lowered");
}

constexpr OpSpec kOps[] = {
    {.name = "EmptyTensorList", .shape = NewListShape, .lower = LowerEmpty},
    {.name = "TensorListReserve",
     .constant_inputs = {1},
     .shape = NewListShape,
     .lower = [](Lowering& op) -> Results {
       return op.MakeList(
           NewList(op.builder(), ElementType(op), StatedElement(op, 0), op.integer(1)));
     }},
    {.name = "TensorListFromTensor",
     .shape = [](Op& op) -> Shapes {
       Merge(RowShape(op, 0), StatedElement(op, 1));
       return Holding(op, StatedElement(op, 1));
     },
     .lower = [](Lowering& op) -> Results {
       return op.MakeList(ListOfRows(op.input(0), op.type(0)));
     }},
    {.name = "TensorListSplit",
     .constant_inputs = {2},
     .shape = [](Op& op) -> Shapes {
       op.shape_at_least(0, 1);
       op.shape(2, 1);
       return Holding(op, StatedElement(op, 1));
     },
     .lower = [](Lowering& op) -> Results {
       return op.MakeList(ListOfRows(SplitRows(op.input(0), op.ints(2)), op.type(0)));
     }},
    {.name = "TensorListScatter",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = ScatterShape,
     .lower = LowerScatter},
    {.name = "TensorListScatterV2",
     .tier = kFallback,
     .constant_inputs = {3},
     .shape = ScatterShape,
     .lower = LowerScatter},
    {.name = "TensorListScatterIntoExistingList",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes {
       op.shape(2, 1);
       Merge(op.held_shape(0), RowShape(op, 1));
       return op.fact(0);
     },
     .lower = LowerScatterInto},
    {.name = "TensorListResize",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = SameList,
     .lower = LowerResize},
    {.name = "TensorListSetItem",
     .shape = ListWithItem<2>,
     .lower = [](Lowering& op) -> Results {
       return op.MakeList(WithItem(InputList(op), op.input(1), Item(op, 2),
                                   op.attr("resize_if_index_out_of_bounds").boolean()));
     }},
    {.name = "TensorListPushBack",
     .shape = ListWithItem<1>,
     .lower = [](Lowering& op) -> Results {
       return op.MakeList(Pushed(InputList(op), Item(op, 1)));
     }},
    {.name = "TensorListPopBack",
     .shape = [](Op& op) -> Shapes { return {op.fact(0), Element(op, 1)}; },
     .lower = LowerPopBack},
    {.name = "TensorListGetItem",
     .shape = [](Op& op) -> Shapes { return Element(op, 2); },
     .lower = [](Lowering& op) -> Results {
       return ItemAt(op, InputList(op), op.input(1), StatedElement(op, 2));
     }},
    {.name = "TensorListGather",
     .shape = [](Op& op) -> Shapes { return StackedShape(op.shape(1, 1).dim(0), Element(op, 2)); },
     .lower = [](Lowering& op) -> Results {
       return Take(BufferOf(InputList(op), StatedElement(op, 2)), op.input(1));
     }},
    {.name = "TensorListStack",
     .shape = [](Op& op) -> Shapes {
       return StackedShape(std::max(op.attr("num_elements").integer(), kUnknown), Element(op, 1));
     },
     .lower = LowerStack},
    {.name = "TensorListConcat",
     .tier = kFallback,
     .shape = [](Op& op) { return ConcatenatedShapes(op.held_shape(0)); },
     .lower = [](Lowering& op) { return ConcatenatedItems(InputList(op), {}); }},
    {.name = "TensorListConcatV2",
     .shape = [](Op& op) { return ConcatenatedShapes(Element(op, 1)); },
     .lower = [](Lowering& op) { return ConcatenatedItems(InputList(op), StatedElement(op, 1)); }},
    {.name = "TensorListLength",
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results { return InputList(op).length; }},
    {.name = "TensorListElementShape",
     .shape = [](Op& op) -> Shapes {
       const Shape element = op.held_shape(0);
       return element.has_rank() ? Shape(Dims{element.rank()}) : Shape();
     },
     .lower = LowerElementShape},

    {.name = "OptionalFromValue",
     .tier = kFallback,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results {
       RequireOneComponent(op.num_inputs());
       // Pushing keeps a constant known, for the gradient of a conditional.
       return op.MakeList(Pushed(NewList(op.builder(), op.type(0), {}, 0), Item(op, 0)));
     }},
    {.name = "OptionalNone",
     .tier = kFallback,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results {
       return op.MakeList(NewList(op.builder(), kInvalid, {}, 0));
     }},
    {.name = "OptionalHasValue",
     .tier = kFallback,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results { return Gt(InputList(op).length, 0); }},
    {.name = "OptionalGetValue",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes { return op.attr("output_shapes").shapes(); },
     .lower = [](Lowering& op) -> Results {
       const std::vector<Shape> shapes = op.attr("output_shapes").shapes();
       RequireOneComponent(op.num_outputs());
       List list = InputList(op);
       if (list.type == kInvalid) list.type = op.output_type();
       return ItemAt(op, list, op.builder().Scalar(kI32, 0), shapes.at(0));
     }},
};

}  // namespace

OpFamily TensorListOps() { return kOps; }

}  // namespace trestle::ops

// What TensorLists, TensorArrays, stacks and the control flow that carries them have in common.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trestle/ops/op.h"

namespace trestle::ops {

// `length` items that are all unset.
List NewList(hlo::Builder& builder, DType type, Shape element, int64_t length);
// The rows of an array.
List ListOfRows(hlo::Value rows, DType type);
// A list of one item, which is an array or a list.
List ListOfOne(Lowering& op, const Operand& item, DType type);

// The arrays that hold the items. Each has the capacity as its first size.
std::vector<hlo::Value*> StorageOf(List& list);
// The same layout, with zeros for the length and the storage. It depends on no block.
List Blank(List list);
// `list` with at least the capacity of `other`, and with storage wherever `other` has some.
List Accommodate(List list, const List& other);
// With room for exactly `capacity` items.
List Resized(List list, int64_t capacity);
// Cut, or extended with unset items.
List WithLength(List list, int64_t length);
// Whether either could stand in for the other as the state of a loop.
bool SameLayout(const List& a, const List& b);

// The buffer, which is zeros if the list has none yet. `element` adds to what is known of the
// items.
hlo::Value BufferOf(const List& list, const Shape& element);
// The first `length` rows of that buffer.
hlo::Value RowsOf(const List& list, const Shape& element);
Operand ItemAt(Lowering& op, const List& list, hlo::Value index, const Shape& element);
// `one` comes from ListOfOne. With `grow`, an index past the end makes the list longer.
List WithItem(List list, hlo::Value index, List one, bool grow = false);
List WithRows(List list, hlo::Value indices, hlo::Value rows, bool grow = false);
List Pushed(List list, const List& one);
// Cuts `rows` into items with these lengths, which must all be equal.
hlo::Value SplitRows(hlo::Value rows, Ints lengths);
// The items joined along their first axis, and the length of each along it.
Results ConcatenatedItems(const List& list, const Shape& element);

// The sum of two lists, and a list of zeros as long as this one, for gradients.
List SumOfLists(List a, List b);
List ZerosLike(const List& list);

// For shape rules: of `count` items stacked, of one row of an input, and of ConcatenatedItems.
Shape StackedShape(int64_t count, const Shape& element);
Shape RowShape(Op& op, int input);
Shapes ConcatenatedShapes(const Shape& element);

std::optional<int64_t> KnownInt(hlo::Value scalar);

}  // namespace trestle::ops

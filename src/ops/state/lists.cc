#include "ops/state/lists.h"

#include <algorithm>
#include <utility>

#include "ops/array/indexing.h"
#include "ops/prelude.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

Value Length(Builder& builder, int64_t length) {
  Require(length >= 0 && length <= INT32_MAX, "a list cannot have {} items", length);
  return builder.Scalar(kI32, length);
}

Value Zeros(Value like) { return like.builder().Scalar(like.type(), 0, like.dims()); }

// `x` padded with zeros to be at least as large as `like`; all zeros if it is null.
Value Grown(Value x, Value like) {
  if (!like) return x;
  if (!x) return Zeros(like);
  Require(x.rank() == like.rank(), "lists of depths that differ are joined");
  Dims extra;
  for (int axis = 0; axis < x.rank(); ++axis) {
    extra.push_back(std::max<int64_t>(like.dim(axis) - x.dim(axis), 0));
  }
  return Pad(x, 0, Dims(x.rank(), 0), extra);
}

Shape CommonElement(const Shape& a, const Shape& b) {
  Require(Compatible(a, b), Cause::kDynamicShape,
          "the items of a list must all have one shape, but here are {} and {}", a, b);
  return Merge(a, b);
}

List WithBuffer(List list) {
  if (list.repeated) list.buffer = BufferOf(list, {});
  list.repeated = {};
  list.vacant = false;
  return list;
}

// The item of a list of one, if it is a constant that could be a size or a shape.
Value ConstantItem(const List& one) {
  if (!one.buffer || !IsInteger(one.type) || one.buffer.size() > 16) return {};
  const Tensor* known = Evaluate(one.buffer);
  if (known == nullptr) return {};
  return one.buffer.builder().Constant(
      Tensor::OfInts(one.type, one.element.dims(), known->ToInts()));
}

List GrownToHold(List list, int64_t index) {
  if (KnownInt(list.length).value_or(INT64_MAX) <= index)
    return WithLength(std::move(list), AddSizes(index, 1));
  list.length = Max(list.length, Length(list.length.builder(), AddSizes(index, 1)));
  return index < list.capacity ? list : Resized(std::move(list), index + 1);
}

// A list may grow only to a length that is known at compile time.
List GrownToHold(List list, Value indices) {
  const Tensor* known = Evaluate(indices);
  Require(known != nullptr, Cause::kNotConstant,
          "the index of a write to a list that may grow must be known at compile time");
  const Dims all = known->ToInts();
  return all.empty() ? list : GrownToHold(std::move(list), std::ranges::max(all));
}

}  // namespace

std::optional<int64_t> KnownInt(Value scalar) {
  const Tensor* known = Evaluate(scalar);
  return known == nullptr ? std::nullopt : std::optional(known->Int());
}

Shape StackedShape(int64_t count, const Shape& element) {
  return element.has_rank() ? Shape(Joined({count}, element.dims())) : Shape();
}

Shape RowShape(Op& op, int input) {
  const Shape& rows = op.shape_at_least(input, 1);
  return rows.has_rank() ? Shape(Ints(rows.dims()).subspan(1)) : Shape();
}

Shapes ConcatenatedShapes(const Shape& element) {
  if (element.rank() < 1) return {Shape(), Shape::OfRank(1)};
  return {StackedShape(kUnknown, Ints(element.dims()).subspan(1)), Shape::OfRank(1)};
}

List NewList(Builder& builder, DType type, Shape element, int64_t length) {
  return {.type = type,
          .element = std::move(element),
          .capacity = length,
          .length = Length(builder, length),
          .vacant = length == 0};
}

List ListOfRows(Value rows, DType type) {
  List list = NewList(rows.builder(), type, Ints(rows.dims()).subspan(1), rows.dim(0));
  list.buffer = rows;
  list.vacant = false;
  return list;
}

List ListOfOne(Lowering& op, const Operand& item, DType type) {
  if (item.kind() == Operand::Kind::kArray) return ListOfRows(InsertAxis(item.value(), 0), type);
  List list = NewList(op.builder(), kVariant, Shape::Scalar(), 1);
  list.nested = {WithBuffer(op.ListOf(item))};
  for (Value* part : StorageOf(list)) *part = InsertAxis(*part, 0);
  return list;
}

std::vector<Value*> StorageOf(List& list) {
  std::vector<Value*> parts;
  for (List* level = &list;; level = level->nested.data()) {
    if (level != &list) parts.push_back(&level->length);
    if (level->buffer) parts.push_back(&level->buffer);
    if (level->nested.empty()) return parts;
  }
}

List Blank(List list) {
  list.length = Zeros(list.length);
  for (Value* part : StorageOf(list)) *part = Zeros(*part);
  return list;
}

List WithLength(List list, int64_t length) {
  const std::optional<int64_t> old = KnownInt(list.length);
  if (!old) Fail(Cause::kDynamicShape, "the length of the list must be known at compile time");
  list.length = Length(list.length.builder(), length);
  list.fixed = false;  // The room that it had for pushes is cut off.
  // Cutting first leaves zeros in place of items that were popped.
  return Resized(Resized(WithBuffer(std::move(list)), std::min(*old, length)), length);
}

List Resized(List list, int64_t capacity) {
  for (Value* part : StorageOf(list)) *part = PadAxis(*part, 0, 0, 0, capacity - part->dim(0));
  list.capacity = capacity;
  return list;
}

List Accommodate(List list, const List& other) {
  if (list.vacant) list.repeated = other.repeated;
  list.vacant = list.vacant && other.vacant;
  if (!other.vacant && list.repeated != other.repeated) {
    return Accommodate(WithBuffer(std::move(list)), WithBuffer(other));
  }
  List* level = &list;
  for (const List* like = &other;; like = like->nested.data(), level = level->nested.data()) {
    if (level->type == kInvalid) level->type = like->type;
    Require(like->type == kInvalid || level->type == like->type,
            "a list of {} is joined with one of {}", level->type, like->type);
    level->element = CommonElement(level->element, like->element);
    level->capacity = std::max(level->capacity, like->capacity);
    level->fixed = level->fixed && like->fixed;
    level->buffer = Grown(level->buffer, like->buffer);
    if (like->nested.empty()) break;
    if (level->nested.empty()) level->nested = {Blank(like->nested.front())};
  }
  // Each part has one leading axis for every level above it.
  Dims leading;
  for (level = &list;; level = level->nested.data()) {
    const auto fit = [&](Value& part) {
      if (!part) return;
      Dims dims = part.dims();
      std::ranges::copy(leading, dims.begin());
      if (dims != part.dims()) part = Grown(part, part.builder().Scalar(part.type(), 0, dims));
    };
    fit(level->length);
    leading.push_back(level->capacity);
    fit(level->buffer);
    if (level->nested.empty()) return list;
  }
}

bool SameLayout(const List& a, const List& b) {
  return a.type == b.type && a.capacity == b.capacity && a.element == b.element &&
         a.fixed == b.fixed && a.repeated == b.repeated && a.vacant == b.vacant &&
         static_cast<bool>(a.buffer) == static_cast<bool>(b.buffer) &&
         a.nested.size() == b.nested.size() &&
         (a.nested.empty() || SameLayout(a.nested.front(), b.nested.front()));
}

Value BufferOf(const List& list, const Shape& element) {
  const Shape merged = CommonElement(list.element, element);
  if (list.buffer) return list.buffer;
  if (list.repeated) return BroadcastTo(list.repeated, Joined({list.capacity}, merged.dims()));
  Require(merged.is_static(), Cause::kDynamicShape,
          "the list's items have the shape {}, and none has been set that would tell the rest",
          merged);
  return list.length.builder().Scalar(list.type, 0, Joined({list.capacity}, merged.dims()));
}

Value RowsOf(const List& list, const Shape& element) {
  const Value buffer = BufferOf(list, element);
  const std::optional<int64_t> length = KnownInt(list.length);
  return length ? SliceAxis(buffer, 0, 0, *length) : SetDimensionSize(buffer, list.length, 0);
}

Operand ItemAt(Lowering& op, const List& list, Value index, const Shape& element) {
  if (list.repeated) return list.repeated;
  // A read from an empty list can only be in code that never runs, so any value will do.
  List source = Resized(list, std::max<int64_t>(list.capacity, 1));
  const auto row = [&](Value rows) {
    return RemoveAxis(DynamicSliceAxis(rows, 0, Reshape(index, {}), 1), 0);
  };
  if (list.type != kVariant) return row(BufferOf(source, element));
  if (list.nested.empty()) return op.MakeList(NewList(op.builder(), kInvalid, {}, 0));
  for (Value* part : StorageOf(source)) *part = row(*part);
  return op.MakeList(source.nested.front());
}

List WithItem(List list, Value index, List one, bool grow) {
  list = WithBuffer(std::move(list));
  if (grow) list = GrownToHold(std::move(list), index);
  one.fixed = list.fixed;
  list = Accommodate(list, Resized(Blank(one), list.capacity));
  if (list.capacity == 0) return list;
  one = Accommodate(one, Resized(Blank(list), 1));
  index = Reshape(index, {});
  const std::vector<Value*> rows = StorageOf(one);
  const std::vector<Value*> parts = StorageOf(list);
  for (size_t i = 0; i < parts.size(); ++i) {
    Value row = *rows[i];
    if (list.accumulates) row = row + DynamicSliceAxis(*parts[i], 0, index, 1);
    *parts[i] = DynamicUpdateAxis(*parts[i], row, 0, index);
  }
  return list;
}

List WithRows(List list, Value indices, Value rows, bool grow) {
  if (grow) list = GrownToHold(std::move(list), indices);
  list = WithBuffer(std::move(list));
  list.element = CommonElement(list.element, Ints(rows.dims()).subspan(1));
  list.buffer = Put(BufferOf(list, {}), indices, rows,
                    list.accumulates ? Combiner::kAdd : Combiner::kReplace);
  return list;
}

List Pushed(List list, const List& one) {
  const Value end = list.length;
  if (!list.fixed) {
    const int64_t needed = KnownInt(end).value_or(list.capacity) + 1;
    if (needed > list.capacity) list = Resized(std::move(list), needed);
  }
  const Value constant = ConstantItem(one);
  if (constant && (list.vacant || list.repeated == constant)) {
    list.element = CommonElement(list.element, one.element);
    list.repeated = constant;
    list.vacant = false;
  } else {
    list = WithItem(std::move(list), end, one);
  }
  list.length = end + 1;
  return list;
}

Value SplitRows(Value rows, Ints lengths) {
  const int64_t each = lengths.empty() ? 0 : lengths.front();
  Require(std::ranges::count(lengths, each) == std::ssize(lengths), Cause::kDynamicShape,
          "the items of a list must all have one shape, but the lengths are {}", lengths);
  Require(each >= 0 && MultiplySizes(each, std::ssize(lengths)) == rows.dim(0),
          "the lengths {} do not add up to the {} rows", lengths, rows.dim(0));
  return Reshape(rows, Joined({std::ssize(lengths), each}, Ints(rows.dims()).subspan(1)));
}

Results ConcatenatedItems(const List& list, const Shape& element) {
  const Value rows = RowsOf(list, element);
  Require(rows.rank() >= 2, "scalar items cannot be concatenated");
  Require(!rows.is_dynamic(), Cause::kDynamicShape,
          "the length of the list must be known at compile time");
  return {Reshape(rows, Joined({rows.dim(0) * rows.dim(1)}, Ints(rows.dims()).subspan(2))),
          rows.builder().Scalar(kI64, rows.dim(1), {rows.dim(0)})};
}

List SumOfLists(List a, List b) {
  b = WithBuffer(std::move(b));
  a = Accommodate(WithBuffer(std::move(a)), Blank(b));
  b = Accommodate(b, Blank(a));
  for (List *x = &a, *y = &b;; x = x->nested.data(), y = y->nested.data()) {
    if (x->length != y->length) x->length = Max(x->length, y->length);
    if (x->buffer) x->buffer = x->buffer + y->buffer;
    if (x->nested.empty()) return a;
  }
}

List ZerosLike(const List& list) {
  List zeros = WithBuffer(list);
  List* innermost = &zeros;
  while (!innermost->nested.empty()) innermost = innermost->nested.data();
  if (innermost->buffer) innermost->buffer = Zeros(innermost->buffer);
  return zeros;
}

}  // namespace trestle::ops

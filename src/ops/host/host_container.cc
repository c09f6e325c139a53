// State that lives on the host: queues, lookup tables, iterators and reference variables.
#include <algorithm>
#include <utility>
#include <vector>

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Shape Batched(int64_t count, const Shape& item) {
  return item.has_rank() ? Shape(Joined({count}, item.dims())) : item;
}

Shapes QueueShape(Op& op) {
  const absl::Span<const DType> types = op.attr("component_types").types();
  const std::vector<Shape> shapes = op.attr("shapes").shapes();
  if (shapes.size() != types.size()) return Shape::Scalar();
  std::vector<Held> components;
  if (op.op_name() == "PriorityQueueV2") components.push_back({kI64, Shape::Scalar()});
  for (size_t i = 0; i < types.size(); ++i) components.push_back({types[i], shapes[i]});
  return ShapeFact::Handle(std::move(components));
}

Shapes DequeueShape(Op& op) {
  Shapes shapes;
  for (const Held& component : op.fact(0).held) shapes.push_back(component.shape);
  return std::cmp_equal(shapes.size(), op.num_outputs()) ? shapes : Shapes();
}

template <bool kExactly>
Shapes DequeueManyShape(Op& op) {
  const int64_t count =
      kExactly ? std::max(op.known_int(1).value_or(kUnknown), kUnknown) : kUnknown;
  Shapes shapes = DequeueShape(op);
  for (ShapeFact& fact : shapes) fact.shape = Batched(count, fact.shape);
  return shapes;
}

// The handle holds one key and one value. A third, empty entry marks a dense table.
Shapes TableShape(Op& op) {
  const Attr* value = op.find_attr("value_shape");
  const bool dense = op.num_inputs() > 0;
  std::vector<Held> entry = {
      {op.attr("key_dtype").type(), dense ? op.shape(0) : Shape::Scalar()},
      {op.attr("value_dtype").type(), value != nullptr ? value->shape() : Shape::Scalar()}};
  if (dense) entry.emplace_back();
  return ShapeFact::Handle(std::move(entry));
}

Shapes FindShape(Op& op) {
  const std::vector<Held> entry = op.fact(0).held;
  const Shape& keys = op.shape(1);
  if (entry.size() < 2 || !keys.has_rank() || !entry[0].shape.has_rank() ||
      !entry[1].shape.has_rank() || keys.rank() < entry[0].shape.rank()) {
    return {};
  }
  return Joined(Ints(keys.dims()).first(keys.rank() - entry[0].shape.rank()),
                entry[1].shape.dims());
}

Shapes ExportShape(Op& op) {
  const std::vector<Held> entry = op.fact(0).held;
  if (entry.size() < 2) return {};
  // A dense table exports its buckets, one row for each.
  if (entry.size() > 2) return Shapes(2, Shape::OfRank(2));
  return {Batched(kUnknown, entry[0].shape), Batched(kUnknown, entry[1].shape)};
}

// The oldest handles are two strings: a container, and a name.
Shapes NamePairShape(Op& /*op*/) { return Dims{2}; }

Shapes ListedShapes(Op& op) { return op.attr("output_shapes").shapes(); }

Shapes VariableShape(Op& op) { return op.attr("shape").shape(); }

// The oldest form cannot tell a scalar from an unknown shape.
Shapes OldVariableShape(Op& op) {
  const Shape shape = op.attr("shape").shape();
  return shape.rank() > 0 ? shape : Shape();
}

Shapes AssignShape(Op& op) {
  return op.attr("validate_shape").boolean() ? Merge(op.shape(0), op.shape(1)) : op.shape(1);
}

Shapes UpdateShape(Op& op) { return Merge(op.shape(0), op.shape(1)); }

constexpr OpSpec InPlace(std::string_view name) { return {.name = name, .shape = SameAsInput<0>}; }

constexpr OpSpec kOps[] = {
    {.name = "FIFOQueueV2", .shape = QueueShape},
    {.name = "PaddingFIFOQueueV2", .shape = QueueShape},
    {.name = "PriorityQueueV2", .shape = QueueShape},
    {.name = "RandomShuffleQueueV2", .shape = QueueShape},
    {.name = "QueueDequeueV2", .shape = DequeueShape},
    {.name = "QueueDequeueManyV2", .shape = DequeueManyShape<true>},
    {.name = "QueueDequeueUpToV2", .shape = DequeueManyShape<false>},
    {.name = "QueueIsClosedV2", .shape = ScalarOutputs},
    {.name = "QueueSizeV2", .shape = ScalarOutputs},

    {.name = "AnonymousHashTable", .shape = TableShape},
    {.name = "AnonymousMutableDenseHashTable", .shape = TableShape},
    {.name = "AnonymousMutableHashTable", .shape = TableShape},
    {.name = "AnonymousMutableHashTableOfTensors", .shape = TableShape},
    {.name = "HashTableV2", .shape = TableShape},
    {.name = "MutableDenseHashTableV2", .shape = TableShape},
    {.name = "MutableHashTableOfTensorsV2", .shape = TableShape},
    {.name = "MutableHashTableV2", .shape = TableShape},
    {.name = "LookupTableExportV2", .shape = ExportShape},
    {.name = "LookupTableFindV2", .shape = FindShape},
    {.name = "LookupTableSizeV2", .shape = ScalarOutputs},

    {.name = "FIFOQueue", .shape = NamePairShape},
    {.name = "HashTable", .shape = NamePairShape},
    {.name = "MutableHashTable", .shape = NamePairShape},
    {.name = "MutableHashTableOfTensors", .shape = NamePairShape},
    {.name = "PaddingFIFOQueue", .shape = NamePairShape},
    {.name = "PriorityQueue", .shape = NamePairShape},
    {.name = "RandomShuffleQueue", .shape = NamePairShape},
    {.name = "LookupTableSize", .shape = ScalarOutputs},
    {.name = "QueueIsClosed", .shape = ScalarOutputs},
    {.name = "QueueSize", .shape = ScalarOutputs},

    {.name = "AnonymousIteratorV3", .shape = ScalarOutputs},
    {.name = "IteratorFromStringHandleV2", .shape = ScalarOutputs},
    {.name = "IteratorToStringHandle", .shape = ScalarOutputs},
    {.name = "IteratorV2", .shape = ScalarOutputs},
    {.name = "OneShotIterator", .shape = ScalarOutputs},
    {.name = "DatasetToSingleElement", .shape = ListedShapes},
    {.name = "IteratorGetNext", .shape = ListedShapes},
    {.name = "IteratorGetNextSync", .shape = ListedShapes},

    {.name = "TemporaryVariable", .shape = VariableShape},
    {.name = "Variable", .shape = OldVariableShape},
    {.name = "VariableV2", .shape = VariableShape},
    {.name = "IsVariableInitialized", .shape = ScalarOutputs},
    {.name = "CountUpTo", .shape = ScalarOutputs},
    {.name = "Assign", .shape = AssignShape},
    {.name = "AssignAdd", .shape = UpdateShape},
    {.name = "AssignSub", .shape = UpdateShape},
    InPlace("ApplyAdadelta"),
    InPlace("ApplyAdagrad"),
    InPlace("ApplyAdam"),
    InPlace("ApplyFtrl"),
    InPlace("ApplyGradientDescent"),
    InPlace("ApplyMomentum"),
    InPlace("ApplyRMSProp"),
    InPlace("DestroyTemporaryVariable"),
    InPlace("ScatterAdd"),
    InPlace("ScatterNdAdd"),
    InPlace("ScatterNdSub"),
    InPlace("ScatterNdUpdate"),
    InPlace("ScatterSub"),
    InPlace("ScatterUpdate"),
    InPlace("SparseApplyAdagrad"),
    InPlace("SparseApplyMomentum"),
    InPlace("StridedSliceAssign"),
};

}  // namespace

OpFamily HostContainerOps() { return kOps; }

}  // namespace trestle::ops

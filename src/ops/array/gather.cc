// Ops that gather from tensors and variables, and that scatter into them.
#include <optional>
#include <string_view>

#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

using enum Combiner;

// Most ops here come in two forms: input 0 is an array, or a variable that holds one.
bool OnVariable(Op& op) { return op.op_name().starts_with("Resource"); }
Shape SubjectShape(Op& op) { return OnVariable(op) ? op.held_shape(0) : op.shape(0); }
Value Subject(Lowering& op) { return OnVariable(op) ? op.Read(0) : op.input(0); }

Shapes UpdatedShape(Op& op) { return OnVariable(op) ? Shapes() : Shapes(op.shape(0)); }
Results Updated(Lowering& op, Value value) {
  if (!OnVariable(op)) return value;
  op.Write(0, value);
  return {};
}

struct GatherAxes {
  int axis = 0;
  int batch_rank = 0;
};

// Both ranks must be known. GatherV2 takes the axis as an input; the others gather along the one
// after the batch.
std::optional<GatherAxes> KnownGatherAxes(Op& op, const Shape& x) {
  const Shape& indices = op.shape(1);
  const Attr* attr = op.find_attr("batch_dims");
  int64_t batch_rank = attr != nullptr ? attr->integer() : 0;
  Require(batch_rank >= -indices.rank() && batch_rank <= indices.rank(),
          "batch_dims is {}, but the indices have shape {}", batch_rank, indices);
  if (batch_rank < 0) batch_rank += indices.rank();
  const std::optional<int64_t> given = op.num_inputs() > 2 ? op.known_int(2) : batch_rank;
  if (!given) return std::nullopt;
  const int axis = NormalizeAxis(*given, x.rank());
  Require(batch_rank <= axis, "axis {} is one of the {} batch axes", axis, batch_rank);
  return GatherAxes{axis, static_cast<int>(batch_rank)};
}

Shapes GatherShape(Op& op) {
  const Shape x = SubjectShape(op);
  const Shape& indices = op.shape(1);
  Require(x.rank() != 0, "a scalar cannot be indexed");
  if (!x.has_rank() || !indices.has_rank()) return Shape();
  const std::optional<GatherAxes> axes = KnownGatherAxes(op, x);
  if (!axes) {
    const int64_t batch_rank = op.attr("batch_dims").integer();
    return Shape::OfRank(x.rank() - 1 +
                         (batch_rank < 0 ? -batch_rank : indices.rank() - batch_rank));
  }
  const Ints dims = x.dims();
  const Ints picks = indices.dims();
  const Shape batch = Merge(dims.first(axes->batch_rank), picks.first(axes->batch_rank));
  return Joined(Joined(batch.dims(), dims.first(axes->axis).subspan(axes->batch_rank)),
                picks.subspan(axes->batch_rank), dims.subspan(axes->axis + 1));
}

Results LowerGather(Lowering& op) {
  const Value x = Subject(op);
  const GatherAxes axes = KnownGatherAxes(op, x.shape()).value_or(GatherAxes());
  return Take(x, op.input(1), axes.axis, axes.batch_rank);
}

Shapes GatherNdShape(Op& op) { return TakenNdShape(SubjectShape(op), op.shape(1)); }

Results LowerGatherNd(Lowering& op) {
  const Value x = Subject(op);
  const Value coordinates = WidenIndices(op.input(1));
  const Value taken = TakeNd(x, coordinates);
  const Attr* policy = op.find_attr("bad_indices_policy");
  if (policy == nullptr || policy->string() != "IGNORE") return taken;
  const int outer = coordinates.rank() - 1;
  const Value limits =
      op.builder().Vector(coordinates.type(), Ints(x.dims()).first(coordinates.dim(-1)));
  const Value inside = Reduce(Ge(coordinates, 0) & Lt(coordinates, limits), kAnd, {outer});
  return Select(BroadcastInDim(inside, taken.dims(), Sequence(0, outer)), taken, 0);
}

void RequireUpdates(const Shape& updates, const Shape& wanted) {
  Require(Compatible(updates, wanted) || (updates.size() == 0 && wanted.size() == 0),
          "the updates have shape {}, but the indices pick out shape {}", updates, wanted);
}

void RequireNdUpdates(const Shape& x, const Shape& coordinates, const Shape& updates) {
  if (coordinates.size() == 0 && updates.size() == 0) return;
  RequireUpdates(updates, TakenNdShape(x, coordinates));
}

Shapes UpdateNdShape(Op& op) {
  RequireNdUpdates(SubjectShape(op), op.shape(1), op.shape(2));
  return UpdatedShape(op);
}

template <Combiner kCombiner>
Results LowerUpdateNd(Lowering& op) {
  return Updated(op, PutNd(Subject(op), op.input(1), op.input(2), kCombiner));
}

Shapes UpdateRowsShape(Op& op) {
  const Shape wanted = TakenShape(SubjectShape(op), op.shape(1));
  if (op.shape(2).rank() != 0) RequireUpdates(op.shape(2), wanted);
  return UpdatedShape(op);
}

template <Combiner kCombiner>
Results LowerUpdateRows(Lowering& op) {
  return Updated(op, Put(Subject(op), op.input(1), op.input(2), kCombiner));
}

Results LowerDivideRows(Lowering& op) {
  const Value x = op.Read(0);
  const ComputationId divide = op.builder().ScalarFunction(
      {x.type(), x.type()}, [](ValueSpan pair) { return Values{pair[0] / pair[1]}; });
  return Updated(op, PutNd(x, InsertAxis(op.input(1), -1), op.input(2), divide));
}

Shapes InplaceShape(Op& op) {
  RequireUpdates(op.shape(2), TakenShape(op.shape(0), op.shape(1, 1)));
  return op.shape(0);
}

// The row numbers wrap around.
template <Combiner kCombiner>
Results LowerInplace(Lowering& op) {
  const Value x = op.input(0);
  if (x.size() == 0) return x;
  const Value row = op.input(1) % x.dim(0);
  return Put(x, Select(Lt(row, 0), row + x.dim(0), row), op.input(2), kCombiner);
}

Shapes ScatterNdShape(Op& op) {
  Shape shape = op.known_shape(2);
  RequireNdUpdates(shape, op.shape(0), op.shape(1));
  return shape;
}

Results LowerScatterNd(Lowering& op) {
  const Value zeros = op.builder().Scalar(op.type(1), 0, op.output_dims());
  return PutNd(zeros, op.input(0), op.input(1), kAdd);
}

// The indices as a matrix: a scalar or a vector indexes a vector.
Dims SparseIndexDims(const Shape& indices) {
  Require(indices.rank() <= 2, "the indices have shape {}, but may have two axes at most", indices);
  return {indices.rank() == 0 ? 1 : indices.dim(0),
          indices.rank() == 0 || indices.rank() == 1 ? 1 : indices.dim(1)};
}

Shapes SparseToDenseShape(Op& op) {
  const Dims indices = SparseIndexDims(op.shape(0));
  Shape dense = op.known_shape(1);
  Require(Compatible(indices[1], dense.rank()), "indices of shape {} do not fit shape {}",
          op.shape(0), dense);
  if (op.shape(2).rank() != 0) RequireUpdates(op.shape(2), Dims{indices[0]});
  op.RequireScalar(3);
  return dense;
}

Results LowerSparseToDense(Lowering& op) {
  return PutNd(BroadcastTo(op.input(3), op.output_dims()),
               Reshape(op.input(0), SparseIndexDims(op.shape(0))), op.input(2));
}

constexpr uint16_t kModifies = kReadsResource | kWritesResource | kDynamicSizes;

template <Combiner kCombiner>
constexpr OpSpec UpdateNd(std::string_view name, TypeSet types, Tier tier = kFallback) {
  return {.name = name,
          .tier = tier,
          .types = types,
          .traits = name.starts_with("Resource") ? kModifies : uint16_t{kDynamicSizes},
          .shape = UpdateNdShape,
          .lower = LowerUpdateNd<kCombiner>};
}

constexpr OpSpec UpdateRows(std::string_view name, TypeSet types, LowerRule lower) {
  return {.name = name,
          .tier = kFallback,
          .types = types,
          .traits = kModifies,
          .shape = UpdateRowsShape,
          .lower = lower};
}

constexpr TypeSet kAddable = kNumbers | TypeSet{kBool};
constexpr TypeSet kOrdered = kReals | TypeSet{kBool};

constexpr OpSpec kOps[] = {
    {.name = "Gather",
     .tier = kFallback,
     .traits = kDynamicSizes,
     .shape = GatherShape,
     .lower = LowerGather},
    {.name = "GatherV2",
     .tier = kPreferred,
     .constant_inputs = {2},
     .traits = kDynamicSizes,
     .shape = GatherShape,
     .lower = LowerGather},
    {.name = "ResourceGather",
     .traits = kDynamicSizes | kReadsResource,
     .shape = GatherShape,
     .lower = LowerGather},
    {.name = "GatherNd",
     .tier = kPreferred,
     .traits = kDynamicSizes,
     .shape = GatherNdShape,
     .lower = LowerGatherNd},
    {.name = "ResourceGatherNd",
     .tier = kFallback,
     .traits = kDynamicSizes | kReadsResource,
     .shape = GatherNdShape,
     .lower = LowerGatherNd},

    UpdateNd<kReplace>("TensorScatterUpdate", kAnyType, kPreferred),
    UpdateNd<kAdd>("TensorScatterAdd", kAddable),
    UpdateNd<kSubtract>("TensorScatterSub", kNumbers),
    UpdateNd<kMin>("TensorScatterMin", kOrdered, kBase),
    UpdateNd<kMax>("TensorScatterMax", kOrdered, kBase),
    UpdateNd<kAdd>("ScatterNdNonAliasingAdd", kAddable),
    UpdateNd<kReplace>("ResourceScatterNdUpdate", kAnyType),
    UpdateNd<kAdd>("ResourceScatterNdAdd", kAddable),
    UpdateNd<kSubtract>("ResourceScatterNdSub", kNumbers),
    UpdateNd<kMin>("ResourceScatterNdMin", kOrdered),
    UpdateNd<kMax>("ResourceScatterNdMax", kOrdered),

    UpdateRows("ResourceScatterUpdate", kAnyType, LowerUpdateRows<kReplace>),
    UpdateRows("ResourceScatterAdd", kNumbers, LowerUpdateRows<kAdd>),
    UpdateRows("ResourceScatterSub", kNumbers, LowerUpdateRows<kSubtract>),
    UpdateRows("ResourceScatterMul", kNumbers, LowerUpdateRows<kMultiply>),
    UpdateRows("ResourceScatterDiv", kNumbers, LowerDivideRows),
    UpdateRows("ResourceScatterMin", kReals, LowerUpdateRows<kMin>),
    UpdateRows("ResourceScatterMax", kReals, LowerUpdateRows<kMax>),

    {.name = "InplaceUpdate",
     .tier = kPreferred,
     .shape = InplaceShape,
     .lower = LowerInplace<kReplace>},
    {.name = "InplaceAdd",
     .tier = kFallback,
     .types = kNumbers,
     .shape = InplaceShape,
     .lower = LowerInplace<kAdd>},
    {.name = "InplaceSub",
     .tier = kFallback,
     .types = kNumbers,
     .shape = InplaceShape,
     .lower = LowerInplace<kSubtract>},
    {.name = "ScatterNd",
     .tier = kPreferred,
     .types = kAddable,
     .constant_inputs = {2},
     .traits = kDynamicSizes,
     .shape = ScatterNdShape,
     .lower = LowerScatterNd},
    {.name = "SparseToDense",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kDynamicSizes,
     .shape = SparseToDenseShape,
     .lower = LowerSparseToDense},
};

}  // namespace

OpFamily GatherOps() { return kOps; }

}  // namespace trestle::ops

// Products of matrices, and of batches of them.

#include <cstdint>
#include <string_view>

#include "ops/linalg/matrix.h"
#include "ops/nn/fused.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// Which of the two factors are transposed.
struct Flips {
  bool a;
  bool b;
};

Flips Transposes(const Op& op) {
  return {op.attr("transpose_a").boolean(), op.attr("transpose_b").boolean()};
}
Flips Adjoints(const Op& op) { return {op.attr("adj_x").boolean(), op.attr("adj_y").boolean()}; }

// The rows and columns of the product.
Dims ProductDims(const Shape& a, const Shape& b, Flips flips) {
  const int64_t columns = a.dim(flips.a ? -2 : -1);
  const int64_t rows = b.dim(flips.b ? -1 : -2);
  Require(Compatible(columns, rows),
          "cannot multiply {}{} by {}{}: the first has {} columns, and the second {} rows", a,
          flips.a ? " transposed" : "", b, flips.b ? " transposed" : "", columns, rows);
  return {a.dim(flips.a ? -1 : -2), b.dim(flips.b ? -2 : -1)};
}

Shapes MatMulShape(Op& op) { return ProductDims(op.shape(0, 2), op.shape(1, 2), Transposes(op)); }

Value MatMul(const Lowering& op) {
  const Flips flips = Transposes(op);
  return Dot(Convert(op.input(0), op.output_type()), Convert(op.input(1), op.output_type()),
             {.lhs_contracting = {flips.a ? 0 : 1}, .rhs_contracting = {flips.b ? 1 : 0}});
}

template <bool kBroadcasts>
Shapes BatchMatMulShape(Op& op) {
  const Shape& a = op.shape_at_least(0, 2);
  const Shape& b = op.shape_at_least(1, 2);
  const Shape batch =
      kBroadcasts ? BroadcastShapes(BatchOf(a), BatchOf(b)) : Merge(BatchOf(a), BatchOf(b));
  return Batched(batch, ProductDims(a, b, Adjoints(op)));
}

Results BatchMatMul(Lowering& op) {
  const Flips flips = Adjoints(op);
  Value a = Convert(flips.a ? Conj(op.input(0)) : op.input(0), op.output_type());
  Value b = Convert(flips.b ? Conj(op.input(1)) : op.input(1), op.output_type());
  const Ints dims = op.output_dims();
  const Ints batch = dims.first(dims.size() - 2);
  DotDims axes;
  // One matrix on the right serves the whole batch as it is, in a single larger product.
  if (b.rank() > 2) {
    a = BroadcastBatch(a, batch);
    b = BroadcastBatch(b, batch);
    axes.lhs_batch = axes.rhs_batch = Sequence(0, std::ssize(batch));
  }
  axes.lhs_contracting = {a.rank() - (flips.a ? 2 : 1)};
  axes.rhs_contracting = {b.rank() - (flips.b ? 1 : 2)};
  return Dot(a, b, axes);
}

constexpr LowerRule kMatMul = [](Lowering& op) -> Results { return MatMul(op); };

constexpr OpSpec Row(std::string_view name, Tier tier, ShapeRule shape, LowerRule lower) {
  return {.name = name, .tier = tier, .traits = kDynamicSizes, .shape = shape, .lower = lower};
}

constexpr OpSpec kOps[] = {
    Row("MatMul", kFallback, MatMulShape, kMatMul),
    Row("SparseMatMul", kPreferred, MatMulShape, kMatMul),
    Row("_FusedMatMul", kFallback, MatMulShape,
        [](Lowering& op) -> Results { return ApplyFusedOps(op, MatMul(op), 1); }),
    Row("BatchMatMul", kBase, BatchMatMulShape<false>, BatchMatMul),
    Row("BatchMatMulV2", kFallback, BatchMatMulShape<true>, BatchMatMul),
    Row("BatchMatMulV3", kFallback, BatchMatMulShape<true>, BatchMatMul),
};

}  // namespace

OpFamily MatMulOps() { return kOps; }

}  // namespace trestle::ops

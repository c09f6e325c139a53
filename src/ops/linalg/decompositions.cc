#include "ops/linalg/decompositions.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>

#include "ops/linalg/matrix.h"
#include "ops/math/widen.h"

namespace trestle::ops {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The place of the first largest entry along `axis`, which keeps a size of one.
Value FirstLargest(Value x, int axis) {
  const Value largest = InsertAxis(Reduce(x, Combiner::kMax, {axis}), axis);
  const Value places =
      Select(Eq(x, largest) | IsNan(x), x.builder().Iota(kI32, x.dims(), axis), x.dim(axis));
  return InsertAxis(Reduce(places, Combiner::kMin, {axis}), axis);
}

// Exchanges row i of each matrix with that matrix's row `other`.
Value SwapRows(Value x, Value i, Value other) {
  const int axis = x.rank() - 2;
  const Value at_other = Eq(RowIndex(x), other);
  const Value other_row = InsertAxis(Reduce(Select(at_other, x, 0), Combiner::kAdd, {axis}), axis);
  return DynamicUpdateAxis(Select(at_other, DynamicSliceAxis(x, axis, i, 1), x), other_row, axis,
                           i);
}

}  // namespace

Value CholeskyFactor(Value a) {
  const Value l = Cholesky(IsComplex(a.type()) ? Hermitian(a, true) : a, true);
  const Value row = RowIndex(a);
  const Value column = ColumnIndex(a);
  const Value definite = AllInMatrix(Ne(row, column) | Gt(Real(l), 0));
  return Select(Ge(row, column), Select(definite, l, kNan), 0);
}

// Every XLA backend expands these two calls into blocked Householder reflections.
QrFactors FactorQr(Value a, bool full) {
  Builder& builder = a.builder();
  const int axis = a.rank() - 2;
  const int64_t m = a.dim(-2);
  const int64_t k = std::min(m, a.dim(-1));
  const int64_t inner = full ? m : k;
  const Value scale = ScaleOf(a, {axis});
  const Type& taus = builder.ArrayType(a.type(), Batched(BatchOf(a.shape()), {k}).dims());
  const Value factored =
      CustomCall("Qr", {OverReal(a, scale)}, builder.TupleType({&a.full_type(), &taus}));
  const Value packed = GetTupleElement(factored, 0);
  const Value reflectors = PadAxis(packed, 0, axis + 1, 0, inner - a.dim(-1));
  const Value top = SliceAxis(packed, axis, 0, inner);
  return {CustomCall("ProductOfElementaryHouseholderReflectors",
                     {reflectors, GetTupleElement(factored, 1)}, reflectors.full_type()),
          Select(Le(RowIndex(top), ColumnIndex(top)), TimesReal(top, scale), 0)};
}

LuFactors FactorLu(Value a) {
  Builder& builder = a.builder();
  const int axis = a.rank() - 2;
  const int64_t n = a.dim(-1);
  const Dims batch = BatchOf(a.shape()).dims();
  const Values done = For(
      n,
      {a, builder.Iota(kI32, Joined(batch, {n, 1}), axis),
       builder.Scalar(kBool, 0, Joined(batch, {1, 1}))},
      [&](Value k, ValueSpan state) -> Values {
        const Value candidates = Abs(DynamicSliceAxis(state[0], axis + 1, k, 1));
        const Value chosen =
            FirstLargest(Select(Ge(RowIndex(candidates), k), candidates, -1), axis);
        const Value lu = SwapRows(state[0], k, chosen);
        const Value row = DynamicSliceAxis(lu, axis, k, 1);
        const Value pivot = DynamicSliceAxis(row, axis + 1, k, 1);
        // Under a zero pivot there are only zeros.
        const Value factors = DynamicSliceAxis(lu, axis + 1, k, 1) / Select(Eq(pivot, 0), 1, pivot);
        const Value column = ColumnIndex(lu);
        const Value reduced = Select(Eq(column, k), factors, lu - (factors * row));
        return {Select(Gt(RowIndex(lu), k) & Ge(column, k), reduced, lu),
                SwapRows(state[1], k, chosen), Ne(state[2], Ne(chosen, k))};
      });
  return {done[0], RemoveAxis(done[1], axis + 1), Reshape(done[2], batch)};
}

namespace {

// ---- The ops.

Shapes CholeskyShape(Op& op) { return SquareShape(op, 0); }

Results CholeskyOp(Lowering& op) {
  if (op.input(0).size() == 0) return ZeroOutputs(op);
  return AsOutputs(op, {CholeskyFactor(Widen(op.input(0)))});
}

// The sizes of a batch of m by n matrices, and the lesser of the two.
struct Oblong {
  explicit Oblong(const Op& op)
      : batch(BatchOf(op.shape_at_least(0, 2))),
        m(op.shape(0).dim(-2)),
        n(op.shape(0).dim(-1)),
        k(m == 0 || n == 0 ? 0 : std::min(m, n)) {}

  Shape batch;
  int64_t m;
  int64_t n;
  int64_t k;
};

// Any basis suits an empty matrix.
Results FactorsOfNothing(const Lowering& op) {
  Results results = ZeroOutputs(op);
  for (Operand& result : results) {
    const Value zeros = result.value();
    if (zeros.size() > 0) result = IdentityMatrices(op.builder(), zeros.type(), zeros.dims());
  }
  return results;
}

Shapes QrShape(Op& op) {
  const Oblong a(op);
  const int64_t inner = op.attr("full_matrices").boolean() ? a.m : a.k;
  return {Batched(a.batch, {a.m, inner}), Batched(a.batch, {inner, a.n})};
}

Results Qr(Lowering& op) {
  if (op.input(0).size() == 0) return FactorsOfNothing(op);
  const QrFactors qr = FactorQr(Widen(op.input(0)), op.attr("full_matrices").boolean());
  return AsOutputs(op, {qr.q, qr.r});
}

Shapes LuShape(Op& op) {
  const Shape shape = SquareShape(op, 0);
  return {shape, Batched(BatchOf(shape), {shape.dim(-1)})};
}

Results Lu(Lowering& op) {
  if (op.input(0).size() == 0) return ZeroOutputs(op);
  const LuFactors factors = FactorLu(Widen(op.input(0)));
  return AsOutputs(op, {factors.lu, factors.rows});
}

// XlaSvd and XlaSelfAdjointEig have none of these attributes.
bool FlagOrTrue(const Op& op, std::string_view key) {
  const Attr* flag = op.find_attr(key);
  return flag == nullptr || flag->boolean();
}

Shapes SvdShape(Op& op) {
  const Oblong a(op);
  const Shape s = Batched(a.batch, {a.k});
  if (!FlagOrTrue(op, "compute_uv")) return {s, Dims{0}, Dims{0}};
  const bool full = FlagOrTrue(op, "full_matrices");
  return {s, Batched(a.batch, {a.m, full ? a.m : a.k}), Batched(a.batch, {a.n, full ? a.n : a.k})};
}

// The attributes by which the Xla ops bound their iterations.
Convergence ConvergenceOf(const Op& op) {
  if (op.find_attr("max_iter") == nullptr) return {};
  const Convergence until = {op.attr("max_iter").integer(), op.attr("epsilon").real()};
  Require(until.max_sweeps >= 0 && until.max_sweeps <= INT32_MAX && until.tolerance >= 0,
          "max_iter is {} and epsilon is {}, but neither may be negative", until.max_sweeps,
          until.tolerance);
  return until;
}

Results Svd(Lowering& op) {
  if (op.input(0).size() == 0) return FactorsOfNothing(op);
  SvdFactors svd =
      FactorSvd(Widen(op.input(0)), FlagOrTrue(op, "full_matrices"), ConvergenceOf(op));
  if (!FlagOrTrue(op, "compute_uv")) svd.u = svd.v = op.builder().Scalar(op.type(0), 0, {0});
  return AsOutputs(op, {svd.s, svd.u, svd.v});
}

Shapes EigShape(Op& op) {
  const Shape shape = SquareShape(op, 0);
  return {Batched(BatchOf(shape), {shape.dim(-1)}),
          FlagOrTrue(op, "compute_v") ? shape : Shape(Dims{0})};
}

Results SelfAdjointEig(Lowering& op) {
  if (op.input(0).size() == 0) return ZeroOutputs(op);
  EigenFactors eigen =
      FactorHermitian(Hermitian(Widen(op.input(0)), FlagOrTrue(op, "lower")), ConvergenceOf(op));
  if (!FlagOrTrue(op, "compute_v")) eigen.vectors = op.builder().Scalar(op.type(0), 0, {0});
  return AsOutputs(op, {eigen.values, eigen.vectors});
}

constexpr TypeSet kFields = kFloats | kComplexes;

constexpr OpSpec kOps[] = {
    {.name = "Cholesky", .tier = kFallback, .shape = CholeskyShape, .lower = CholeskyOp},
    {.name = "Lu", .tier = kFallback, .shape = LuShape, .lower = Lu},
    {.name = "Qr", .tier = kPreferred, .shape = QrShape, .lower = Qr},
    {.name = "Svd", .tier = kFallback, .shape = SvdShape, .lower = Svd},
    {.name = "XlaSvd", .tier = kFallback, .types = kFields, .shape = SvdShape, .lower = Svd},
    {.name = "SelfAdjointEigV2", .tier = kFallback, .shape = EigShape, .lower = SelfAdjointEig},
    {.name = "XlaSelfAdjointEig",
     .tier = kFallback,
     .types = kFields,
     .shape = EigShape,
     .lower = SelfAdjointEig},
};

}  // namespace

OpFamily DecompositionOps() { return kOps; }

}  // namespace trestle::ops

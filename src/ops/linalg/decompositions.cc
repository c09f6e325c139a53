#include "ops/linalg/decompositions.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "ops/linalg/matrix.h"
#include "ops/math/widen.h"

namespace trestle::ops {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// One flag for each matrix, with two last axes of size one.
Value AllInMatrix(Value flags) {
  const Value all = Reduce(flags, Combiner::kAnd, {flags.rank() - 2, flags.rank() - 1});
  return Reshape(all, Joined(all.dims(), {1, 1}));
}

// Iterations would skip over a NaN, and return a result that looks right.
Value NanUnlessFinite(Value scaled_input, Value result) {
  Value finite = AllInMatrix(IsFinite(Abs(scaled_input)));
  if (result.rank() < finite.rank()) finite = RemoveAxis(finite, result.rank());
  return Select(finite, result, kNan);
}

// The inner products of the vectors along the last axis, which keeps a size of one.
Value Inner(Value a, Value b) {
  const int last = a.rank() - 1;
  return InsertAxis(Reduce(Conj(a) * b, Combiner::kAdd, {last}), last);
}

// Hestenes' method rotates pairs of columns until all are orthogonal. Here each column is a row of
// `first` or `second`, and is paired with the same row of the other. Its leading `length` entries
// belong to the matrix; the rest record the rotations.
struct Pairs {
  // Returns whether any pair was out by more than the tolerance.
  Value Rotate(int64_t length, double tolerance) {
    const int last = first.rank() - 1;
    const Value x = SliceAxis(first, last, 0, length);
    const Value y = SliceAxis(second, last, 0, length);
    const Value xx = Real(Inner(x, x));
    const Value yy = Real(Inner(y, y));
    const Value xy = Inner(x, y);
    const Value overlap = Abs(xy);
    const Value askew = Gt(overlap, Sqrt(xx) * Sqrt(yy) * tolerance) & Gt(Min(xx, yy), 0);

    // The tangent is the smaller root of t^2 + 2 * zeta * t = 1.
    const Value zeta = (yy - xx) / (overlap * 2);
    const Value root = Select(Gt(Abs(zeta), 1e15), Abs(zeta), Sqrt((zeta * zeta) + 1));
    const Value magnitude = 1 / (Abs(zeta) + root);
    const Value tangent = Select(askew, Select(Lt(zeta, 0), -magnitude, magnitude), 0);
    const Value cosine = 1 / Sqrt((tangent * tangent) + 1);
    const Value sine = TimesReal(Phase(xy), tangent * cosine);
    const Value rotated = TimesReal(first, cosine) - (Conj(sine) * second);
    second = TimesReal(second, cosine) + (sine * first);
    first = rotated;
    return Reduce(askew, Combiner::kOr, Sequence(0, askew.rank()));
  }

  // A round-robin tournament: one column stays, and the others move round one place.
  void NextRound() {
    const int axis = first.rank() - 2;
    const int64_t count = first.dim(axis);
    if (count == 1) return;
    const Value moved = Concat({SliceAxis(first, axis, 0, 1), SliceAxis(second, axis, 0, 1),
                                SliceAxis(first, axis, 1, count - 1)},
                               axis);
    second =
        Concat({SliceAxis(second, axis, 1, count), SliceAxis(first, axis, count - 1, count)}, axis);
    first = moved;
  }

  Value first;
  Value second;
};

// Returns the transpose of a * v, with that of v to its right, for a unitary v that makes the
// columns of a * v orthogonal.
Value Orthogonalize(Value a, int64_t max_sweeps, double tolerance) {
  Builder& builder = a.builder();
  const int axis = a.rank() - 2;
  const int64_t length = a.dim(-2);
  const int64_t n = a.dim(-1);
  const int64_t half = CeilDiv(n, 2);
  const Value v = IdentityMatrices(builder, a.type(), Batched(BatchOf(a.shape()), {n, n}).dims());
  const Value columns = PadAxis(Concat({SwapLastTwoAxes(a), v}, axis + 1), 0, axis, 0, n % 2);

  const Values swept = While(
      {SliceAxis(columns, axis, 0, half), SliceAxis(columns, axis, half, 2 * half),
       builder.Scalar(kBool, 1), builder.Scalar(kI32, 0)},
      [&](ValueSpan state) {
        return state[2] & Lt(state[3], std::min<int64_t>(max_sweeps, INT32_MAX));
      },
      [&](ValueSpan state) {
        Values next = For((2 * half) - 1, {state[0], state[1], builder.Scalar(kBool, 0)},
                          [&](Value /*round*/, ValueSpan round) -> Values {
                            Pairs pairs{round[0], round[1]};
                            const Value askew = pairs.Rotate(length, tolerance);
                            pairs.NextRound();
                            return {pairs.first, pairs.second, round[2] | askew};
                          });
        next.push_back(state[3] + 1);
        return next;
      });
  return SliceAxis(Concat({swept[0], swept[1]}, axis), axis, 0, n);
}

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

SvdFactors FactorSvd(Value a, bool full, int64_t max_sweeps, double tolerance) {
  const bool wide = a.dim(-2) < a.dim(-1);
  if (wide) a = Adjoint(a);
  const int axis = a.rank() - 2;
  const int64_t m = a.dim(-2);
  const int64_t n = a.dim(-1);
  const Value scale = ScaleOf(a, {axis, axis + 1});
  a = OverReal(a, scale);
  Value rows = Orthogonalize(a, max_sweeps, std::max(tolerance, Epsilon(a.type()) * std::sqrt(m)));

  const Value images = SliceAxis(rows, axis + 1, 0, m);
  const Value image_scale = ScaleOf(images, {axis + 1});
  const Value unit = OverReal(images, image_scale);
  const Value norms = Sqrt(Real(Inner(unit, unit))) * image_scale;
  const DType real = norms.type();
  const ComputationId descending = a.builder().ScalarFunction(
      {real, real, a.type(), a.type()},
      [](ValueSpan x) -> Values { return {Gt(x[0], x[1], Order::kTotal)}; });
  const Values sorted = Sort({BroadcastTo(norms, rows.dims()), rows}, axis, descending);
  rows = SwapLastTwoAxes(sorted[1]);

  // Unlike dividing by the norms, this gives an orthonormal u whatever the rank.
  const QrFactors qr = FactorQr(SliceAxis(rows, axis, 0, m), full);
  const Value v = SliceAxis(rows, axis, m, m + n);
  const Value phases = PadAxis(Phase(MainDiagonal(qr.r)), 1, axis, 0, qr.q.dim(-1) - n);
  const Value s = RemoveAxis(SliceAxis(sorted[0], axis + 1, 0, 1) * scale, axis + 1);
  SvdFactors svd = {NanUnlessFinite(a, s), NanUnlessFinite(a, qr.q * InsertAxis(phases, axis)),
                    NanUnlessFinite(a, v)};
  if (wide) std::swap(svd.u, svd.v);
  return svd;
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
std::pair<int64_t, double> SweepsAndTolerance(const Op& op) {
  if (op.find_attr("max_iter") == nullptr) return {kMaxSweeps, 0};
  const int64_t sweeps = op.attr("max_iter").integer();
  const double tolerance = op.attr("epsilon").real();
  Require(sweeps >= 0 && sweeps <= INT32_MAX && tolerance >= 0 && std::isfinite(tolerance),
          "max_iter is {} and epsilon is {}, but both must be finite and not negative", sweeps,
          tolerance);
  return {sweeps, tolerance};
}

Results Svd(Lowering& op) {
  if (op.input(0).size() == 0) return FactorsOfNothing(op);
  const auto [sweeps, tolerance] = SweepsAndTolerance(op);
  SvdFactors svd =
      FactorSvd(Widen(op.input(0)), FlagOrTrue(op, "full_matrices"), sweeps, tolerance);
  if (!FlagOrTrue(op, "compute_uv")) svd.u = svd.v = op.builder().Scalar(op.type(0), 0, {0});
  return AsOutputs(op, {svd.s, svd.u, svd.v});
}

Shapes EigShape(Op& op) {
  const Shape shape = SquareShape(op, 0);
  return {Batched(BatchOf(shape), {shape.dim(-1)}),
          FlagOrTrue(op, "compute_v") ? shape : Shape(Dims{0})};
}

// Every XLA backend expands this call into Jacobi sweeps.
Results SelfAdjointEig(Lowering& op) {
  if (op.input(0).size() == 0) return ZeroOutputs(op);
  Builder& builder = op.builder();
  Value a = Hermitian(Widen(op.input(0)), FlagOrTrue(op, "lower"));
  const int axis = a.rank() - 2;
  const Value scale = ScaleOf(a, {axis, axis + 1});
  a = OverReal(a, scale);
  const auto [sweeps, tolerance] = SweepsAndTolerance(op);
  // The flags say to read the lower triangle, and to sort the eigenvalues.
  const std::string config = Format("1,1,{},{:e}", sweeps, std::max(tolerance, Epsilon(a.type())));
  const Type& values = builder.ArrayType(scale.type(), op.output_dims(0));
  const Value eigen = CustomCall("Eigh", {a}, builder.TupleType({&a.full_type(), &values}),
                                 {.config = builder.Keep(config)});
  return AsOutputs(op, {NanUnlessFinite(a, GetTupleElement(eigen, 1) * RemoveAxis(scale, axis)),
                        FlagOrTrue(op, "compute_v") ? NanUnlessFinite(a, GetTupleElement(eigen, 0))
                                                    : builder.Scalar(a.type(), 0, {0})});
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

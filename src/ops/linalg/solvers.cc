// Linear systems, inverses and determinants. Where TensorFlow's kernels raise an error for a
// singular matrix, compiled code cannot, and the result holds infinities or NaNs.

#include <cstdint>
#include <limits>
#include <utility>

#include "ops/array/indexing.h"
#include "ops/linalg/decompositions.h"
#include "ops/linalg/matrix.h"
#include "ops/math/widen.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

using Flip = TriangularOptions::Transpose;

// The batch of solutions has as many rows as the matrices have columns.
Shapes SolutionShape(const Op& op, const Shape& matrix, bool broadcasts) {
  const Shape& rhs = op.shape_at_least(1, 2);
  Require(Compatible(matrix.dim(-2), rhs.dim(-2)),
          "the matrix {} and the right-hand side {} must have equally many rows", matrix, rhs);
  const Shape batch = broadcasts ? BroadcastShapes(BatchOf(matrix), BatchOf(rhs))
                                 : Merge(BatchOf(matrix), BatchOf(rhs));
  return Batched(batch, {matrix.dim(-1), rhs.dim(-1)});
}

template <bool kBroadcasts>
Shapes SquareSystemShape(Op& op) {
  Shape matrix = SquareShape(op, 0);
  if (matrix.dim(-1) == kUnknown) {
    const int64_t n = op.shape_at_least(1, 2).dim(-2);
    matrix = Batched(BatchOf(matrix.has_rank() || kBroadcasts ? matrix : op.shape(1)), {n, n});
  }
  return SolutionShape(op, matrix, kBroadcasts);
}

bool HasNoSolutions(const Lowering& op) { return Product(op.output_dims()) == 0; }

Results MatrixTriangularSolve(Lowering& op) {
  if (HasNoSolutions(op)) return ZeroOutputs(op);
  const Dims batch = BatchOf(op.output_dims()).dims();
  const TriangularOptions options = {
      .lower = op.attr("lower").boolean(),
      .transpose = op.attr("adjoint").boolean() ? Flip::kAdjoint : Flip::kNo};
  return AsOutputs(op, {TriangularSolve(BroadcastBatch(Widen(op.input(0)), batch),
                                        BroadcastBatch(Widen(op.input(1)), batch), options)});
}

// Input 0 as the attribute `adjoint` says.
LuFactors FactorInput(const Lowering& op) {
  const Value a = Widen(op.input(0));
  return FactorLu(op.attr("adjoint").boolean() ? Adjoint(a) : a);
}

Value SolvePermuted(Value lu, Value b) {
  return TriangularSolve(lu, TriangularSolve(lu, b, {.unit_diagonal = true}), {.lower = false});
}

Results MatrixSolve(Lowering& op) {
  if (HasNoSolutions(op)) return ZeroOutputs(op);
  const LuFactors factors = FactorInput(op);
  const Value b = Widen(op.input(1));
  const int axis = b.rank() - 2;
  return AsOutputs(op, {SolvePermuted(factors.lu, Take(b, factors.rows, axis, axis))});
}

Results MatrixInverse(Lowering& op) {
  if (HasNoSolutions(op)) return ZeroOutputs(op);
  const LuFactors factors = FactorInput(op);
  const Value rows = InsertAxis(factors.rows, factors.rows.rank());
  const Value permutation = Select(Eq(rows, ColumnIndex(factors.lu)), ScalarLike(factors.lu, 1), 0);
  return AsOutputs(op, {SolvePermuted(factors.lu, permutation)});
}

// The normal equations, in whichever of their two forms is smaller.
Value SolveRegularized(Value a, Value b, Value regularizer) {
  const bool tall = a.dim(-2) >= a.dim(-1);
  const Value adjoint = Adjoint(a);
  const Value gram = tall ? MatrixProduct(adjoint, a) : MatrixProduct(a, adjoint);
  const Value l = CholeskyFactor(
      Select(Eq(RowIndex(gram), ColumnIndex(gram)), gram + Convert(regularizer, a.type()), gram));
  const Value halfway = TriangularSolve(l, tall ? MatrixProduct(adjoint, b) : b, {});
  const Value x = TriangularSolve(l, halfway, {.transpose = Flip::kAdjoint});
  return tall ? x : MatrixProduct(adjoint, x);
}

// The solution of least norm. Singular values at the level of rounding count as zero.
Value SolveAnyRank(Value a, Value b) {
  const SvdFactors svd = FactorSvd(a, false);
  const int axis = a.rank() - 2;
  const Value s = InsertAxis(svd.s, axis + 1);
  const double noise = Epsilon(a.type()) * static_cast<double>(s.dim(axis));
  const Value negligible = Le(s, SliceAxis(s, axis, 0, 1) * noise);
  return MatrixProduct(svd.v, Select(negligible, 0, OverReal(MatrixProduct(Adjoint(svd.u), b), s)));
}

Shapes LeastSquaresShape(Op& op) {
  op.RequireScalar(2);
  return SolutionShape(op, op.shape_at_least(0, 2), false);
}

Results LeastSquares(Lowering& op) {
  if (op.input(0).size() == 0 || HasNoSolutions(op)) return ZeroOutputs(op);
  const Value a = Widen(op.input(0));
  const Value b = Widen(op.input(1));
  return AsOutputs(
      op, {op.attr("fast").boolean() ? SolveRegularized(a, b, op.input(2)) : SolveAnyRank(a, b)});
}

// ---- Determinants.

Shapes DeterminantShape(Op& op) { return Shapes(op.num_outputs(), BatchOf(SquareShape(op, 0))); }

// The determinant's phase, and the logarithm of its magnitude, which cannot overflow on the way.
std::pair<Value, Value> PhaseAndLog(const Lowering& op) {
  const Value a = Widen(op.input(0));
  if (a.size() == 0) {
    return {op.builder().Scalar(a.type(), 1, op.output_dims()),
            op.builder().Scalar(RealType(a.type()), 0, op.output_dims())};
  }
  const LuFactors factors = FactorLu(a);
  const Value pivots = MainDiagonal(factors.lu);
  const int last = pivots.rank() - 1;
  const Value phase = Reduce(Phase(pivots), Combiner::kMultiply, {last});
  const Value log = Reduce(Log(Abs(pivots)), Combiner::kAdd, {last});
  const Value singular = Eq(log, -std::numeric_limits<double>::infinity());
  return {Select(singular, 0, Select(factors.odd, -phase, phase)), log};
}

constexpr OpSpec kOps[] = {
    {.name = "MatrixInverse",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes { return SquareShape(op, 0); },
     .lower = MatrixInverse},
    {.name = "MatrixSolve",
     .tier = kFallback,
     .shape = SquareSystemShape<false>,
     .lower = MatrixSolve},
    {.name = "MatrixTriangularSolve",
     .tier = kFallback,
     .shape = SquareSystemShape<true>,
     .lower = MatrixTriangularSolve},
    {.name = "MatrixSolveLs", .tier = kFallback, .shape = LeastSquaresShape, .lower = LeastSquares},
    {.name = "MatrixDeterminant",
     .tier = kFallback,
     .shape = DeterminantShape,
     .lower = [](Lowering& op) -> Results {
       const auto [phase, log] = PhaseAndLog(op);
       return AsOutputs(op, {TimesReal(phase, Exp(log))});
     }},
    {.name = "LogMatrixDeterminant",
     .tier = kFallback,
     .shape = DeterminantShape,
     .lower = [](Lowering& op) -> Results {
       const auto [phase, log] = PhaseAndLog(op);
       return AsOutputs(op, {phase, log});
     }},
};

}  // namespace

OpFamily SolverOps() { return kOps; }

}  // namespace trestle::ops

// Singular values and eigenvalues, by Jacobi's rotations of many pairs of columns at once.
//
// The columns are kept as rows, padded with zeros to an even number. Row i of the first half is
// paired with row i of the second. XLA's own Eigh call is not used: it stops at the square root
// of the working precision.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "ops/linalg/decompositions.h"
#include "ops/linalg/matrix.h"

namespace trestle::ops {
namespace {

int RowAxis(Value x) { return x.rank() - 2; }
Value Rows(Value x, int64_t start, int64_t limit) { return SliceAxis(x, RowAxis(x), start, limit); }
Value Columns(Value x, int64_t start, int64_t limit) {
  return SliceAxis(x, x.rank() - 1, start, limit);
}
std::pair<Value, Value> Halves(Value x) {
  const int64_t half = x.dim(-2) / 2;
  return {Rows(x, 0, half), Rows(x, half, 2 * half)};
}

// The inner products of the rows, as a column.
Value Inner(Value a, Value b) {
  const int last = a.rank() - 1;
  return InsertAxis(Reduce(Conj(a) * b, Combiner::kAdd, {last}), last);
}

Value DiagonalAsColumn(Value x) { return InsertAxis(MainDiagonal(x), x.rank() - 1); }

// For each pair, the rotation that makes the Hermitian matrix [[xx, xy], [conj(xy), yy]] diagonal.
struct Rotation {
  Rotation(Value xx, Value yy, Value xy, double tolerance) {
    const Value overlap = Abs(xy);
    const Value askew = Gt(overlap, Sqrt(Abs(xx)) * Sqrt(Abs(yy)) * tolerance);
    // The tangent is the smaller root of t^2 + 2 * zeta * t = 1.
    const Value zeta = (yy - xx) / (overlap * 2);
    const Value root = Select(Gt(Abs(zeta), 1e15), Abs(zeta), Sqrt((zeta * zeta) + 1));
    const Value magnitude = 1 / (Abs(zeta) + root);
    const Value tangent = Select(askew, Select(Lt(zeta, 0), -magnitude, magnitude), 0);
    const Value secant = Sqrt((tangent * tangent) + 1);
    sine = TimesReal(Phase(xy), tangent / secant);
    versine = (tangent / secant) * tangent / (secant + 1);
    needed = Reduce(Ne(tangent, 0), Combiner::kOr, Sequence(0, tangent.rank()));
  }

  // Then pairs the rows anew, as in a round-robin tournament: one stays, and the others move round.
  Value Apply(Value rows) const {
    const auto [x, y] = Halves(rows);
    const Value first = x - (TimesReal(x, versine) + (Conj(sine) * y));
    const Value second = y - (TimesReal(y, versine) - (sine * x));
    const int64_t half = first.dim(-2);
    if (half == 1) return Concat({first, second}, RowAxis(rows));
    return Concat({Rows(first, 0, 1), Rows(second, 0, 1), Rows(first, 1, half - 1),
                   Rows(second, 1, half), Rows(first, half - 1, half)},
                  RowAxis(rows));
  }

  Value sine;
  Value versine;  // 1 - cosine. The cosine itself would round to 1, and let the rows grow.
  Value needed;   // Whether any pair of any matrix turns.
};

// Runs `round`, which returns the new rows and Rotation::needed, until all pairs have met without
// a turn. The rows, with an identity matrix to their right, come back in their first order.
Value Sweep(Value rows, int64_t max_sweeps, absl::FunctionRef<Values(Value)> round) {
  Builder& builder = rows.builder();
  const int64_t n = rows.dim(-2);
  const Value identity =
      IdentityMatrices(builder, rows.type(), Batched(BatchOf(rows.shape()), {n, n}).dims());
  rows = PadAxis(Concat({rows, identity}, rows.rank() - 1), 0, RowAxis(rows), 0, n % 2);
  const Values swept = While(
      {rows, builder.Scalar(kBool, 1), builder.Scalar(kI32, 0)},
      [&](ValueSpan state) { return state[1] & Lt(state[2], max_sweeps); },
      [&](ValueSpan state) {
        Values next = For(rows.dim(-2) - 1, {state[0], builder.Scalar(kBool, 0)},
                          [&](Value /*index*/, ValueSpan before) -> Values {
                            const Values after = round(before[0]);
                            return {after[0], before[1] | after[1]};
                          });
        next.push_back(state[2] + 1);
        return next;
      });
  return Rows(swept[0], 0, n);
}

// Orders the rows by a column of keys. Returns the keys as a vector, and the rows as columns.
std::pair<Value, Value> SortedColumns(Value keys, Value rows) {
  const ComputationId less = rows.builder().ScalarFunction(
      {keys.type(), keys.type(), rows.type(), rows.type()},
      [](ValueSpan x) -> Values { return {Lt(x[0], x[1], Order::kTotal)}; });
  const Values sorted = Sort({BroadcastTo(keys, rows.dims()), rows}, RowAxis(rows), less);
  return {RemoveAxis(Columns(sorted[0], 0, 1), rows.rank() - 1), SwapLastTwoAxes(sorted[1])};
}

// A batch of matrices, scaled so that their entries can be squared.
struct Scaled {
  explicit Scaled(Value a)
      : scale(ScaleOf(a, {RowAxis(a), RowAxis(a) + 1})),
        matrices(OverReal(a, scale)),
        finite(AllInMatrix(IsFinite(Abs(matrices)))) {}

  // The sweeps pass over a NaN, and would return a result that looks right.
  Value Vectors(Value vectors) const { return Select(finite, vectors, kNan); }
  Value Spectrum(Value values) const {
    const int axis = RowAxis(scale);
    return values * RemoveAxis(Select(finite, scale, kNan), axis);
  }

  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  Value scale;
  Value matrices;
  Value finite;
};

}  // namespace

// Hestenes' method: rotate the columns until they are orthogonal. Their lengths are then s.
SvdFactors FactorSvd(Value a, bool full, const Convergence& until) {
  const bool wide = a.dim(-2) < a.dim(-1);
  const Scaled scaled(wide ? Adjoint(a) : a);
  const int axis = RowAxis(a);
  const int64_t m = scaled.matrices.dim(-2);
  const int64_t n = scaled.matrices.dim(-1);
  const double tolerance = std::max(until.tolerance, Epsilon(a.type()) * std::sqrt(m));
  const Value rows =
      Sweep(SwapLastTwoAxes(scaled.matrices), until.max_sweeps, [&](Value now) -> Values {
        const auto [x, y] = Halves(Columns(now, 0, m));
        const Value xx = Real(Inner(x, x));
        const Value yy = Real(Inner(y, y));
        // A column whose square underflows is as good as zero.
        const Rotation rotation(xx, yy, Select(Gt(Min(xx, yy), 0), Inner(x, y), 0), tolerance);
        return {rotation.Apply(now), rotation.needed};
      });

  const Value row_scale = ScaleOf(Columns(rows, 0, m), {axis + 1});
  const Value unit = OverReal(Columns(rows, 0, m), row_scale);
  const auto [negated, columns] = SortedColumns(-Sqrt(Real(Inner(unit, unit))) * row_scale, rows);
  // Unlike dividing by the lengths, this gives an orthonormal u whatever the rank.
  const QrFactors qr = FactorQr(Rows(columns, 0, m), full);
  const Value phases = PadAxis(Phase(MainDiagonal(qr.r)), 1, axis, 0, qr.q.dim(-1) - n);
  const Value u = scaled.Vectors(qr.q * InsertAxis(phases, axis));
  const Value v = scaled.Vectors(Rows(columns, m, m + n));
  return {scaled.Spectrum(-negated), wide ? v : u, wide ? u : v};
}

// Rotate the columns and the rows alike, until the matrix is diagonal.
EigenFactors FactorHermitian(Value a, const Convergence& until) {
  const Scaled scaled(a);
  const int axis = RowAxis(a);
  const int64_t n = a.dim(-1);
  const int64_t even = n + (n % 2);
  const double tolerance = std::max(until.tolerance, Epsilon(a.type()));
  const Value square = PadAxis(Conj(scaled.matrices), 0, axis + 1, 0, even - n);
  const Value rows = Sweep(square, until.max_sweeps, [&](Value now) -> Values {
    const auto [xx, yy] = Halves(Real(DiagonalAsColumn(Columns(now, 0, even))));
    const Value xy = DiagonalAsColumn(Columns(Halves(now).second, 0, even / 2));
    const Rotation rotation(xx, yy, xy, tolerance);
    const Value once = rotation.Apply(now);
    // Rounding must not break the symmetry, since no rotation could restore it.
    const Value twice = Hermitian(rotation.Apply(Adjoint(Columns(once, 0, even))), true);
    return {Concat({twice, Columns(once, even, even + n)}, axis + 1), rotation.needed};
  });
  const auto [values, vectors] =
      SortedColumns(Real(DiagonalAsColumn(Columns(rows, 0, n))), Columns(rows, even, even + n));
  return {scaled.Spectrum(values), scaled.Vectors(vectors)};
}

}  // namespace trestle::ops

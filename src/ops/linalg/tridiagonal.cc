// Tridiagonal matrices, given as their three diagonals. Each is as long as the main one: the upper
// one's last entry and the lower one's first are ignored.

#include <cstdint>

#include "ops/linalg/matrix.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// The last input's shape, given that input `diagonals` has `count` diagonals for it.
Shape WithDiagonals(const Op& op, const Shape& rhs, int diagonals, int64_t count) {
  const Shape& shape = op.shape_at_least(diagonals, 2);
  Require(Compatible(shape.dim(-2), count) &&
              Compatible(shape, Batched(BatchOf(rhs), {count, rhs.dim(-2)})),
          "{} has shape {}, but must hold {} diagonals for the right-hand side {}",
          op.InputName(diagonals), shape, count, rhs);
  return Merge(rhs, Batched(BatchOf(shape), {shape.dim(-1), kUnknown}));
}

Shapes MatMulShape(Op& op) {
  Shape shape = op.shape_at_least(3, 2);
  for (int input = 0; input < 3; ++input) shape = WithDiagonals(op, shape, input, 1);
  return shape;
}

Results MatMul(Lowering& op) {
  const Value x = op.input(3);
  if (x.size() == 0) return x;
  const int axis = x.rank() - 2;
  const int64_t n = x.dim(axis);
  const auto column = [&](int input) { return SwapLastTwoAxes(op.input(input)); };
  const Value above = SliceAxis(column(0), axis, 0, n - 1) * SliceAxis(x, axis, 1, n);
  const Value below = SliceAxis(column(2), axis, 1, n) * SliceAxis(x, axis, 0, n - 1);
  return (column(1) * x) + PadAxis(above, 0, axis, 0, 1) + PadAxis(below, 0, axis, 1, 0);
}

// Gaussian elimination. An equation is a row of three coefficients, then its right-hand sides.
Results Solve(Lowering& op) {
  const Value rhs = op.input(1);
  if (rhs.size() == 0) return rhs;
  Require(!op.attr("perturb_singular").boolean(), Cause::kUnsupported,
          "perturb_singular cannot be lowered");
  const bool pivoting = op.attr("partial_pivoting").boolean();
  const int axis = rhs.rank() - 2;
  const int64_t n = rhs.dim(axis);
  const int64_t width = 3 + rhs.dim(-1);
  const auto entries = [&](Value rows, int64_t start, int64_t limit) {
    return SliceAxis(rows, axis + 1, start, limit);
  };
  // Drops an equation's leading coefficient, which is zero.
  const auto shifted = [&](Value row) {
    return Concat({PadAxis(entries(row, 1, 3), 0, axis + 1, 0, 1), entries(row, 3, width)},
                  axis + 1);
  };

  const Value bands = Reverse(SwapLastTwoAxes(op.input(0)), {axis + 1});
  const Value outside = Eq(RowIndex(bands) + ColumnIndex(bands), n + 1);
  const Value system = Concat({Select(outside, 0, bands), rhs}, axis + 1);

  // Each step has two equations that start at unknown i, keeps one, and reduces the other.
  const Values reduced =
      For(n - 1, {system, shifted(SliceAxis(system, axis, 0, 1))},
          [&](Value i, ValueSpan state) -> Values {
            Value kept = state[1];
            Value other = DynamicSliceAxis(system, axis, i + 1, 1);
            if (pivoting) {
              const Value swap = Lt(Abs(entries(kept, 0, 1)), Abs(entries(other, 0, 1)));
              kept = Select(swap, other, state[1]);
              other = Select(swap, state[1], other);
            }
            const Value factor = entries(other, 0, 1) / entries(kept, 0, 1);
            return {DynamicUpdateAxis(state[0], kept, axis, i), shifted(other - (factor * kept))};
          });
  const Value upper = Concat({SliceAxis(reduced[0], axis, 0, n - 1), reduced[1]}, axis);

  // Back substitution, which carries the two unknowns that it found last.
  const Value none = FullLike(SliceAxis(rhs, axis, 0, 1), 0);
  return For(n, {rhs, none, none}, [&](Value step, ValueSpan state) -> Values {
    const Value i = (n - 1) - step;
    const Value row = DynamicSliceAxis(upper, axis, i, 1);
    const Value known = (entries(row, 1, 2) * state[1]) + (entries(row, 2, 3) * state[2]);
    const Value x = (entries(row, 3, width) - known) / entries(row, 0, 1);
    return {DynamicUpdateAxis(state[0], x, axis, i), x, state[1]};
  })[0];
}

constexpr OpSpec kOps[] = {
    {.name = "TridiagonalMatMul", .tier = kFallback, .shape = MatMulShape, .lower = MatMul},
    {.name = "TridiagonalSolve",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes { return WithDiagonals(op, op.shape_at_least(1, 2), 0, 3); },
     .lower = Solve},
};

}  // namespace

OpFamily TridiagonalOps() { return kOps; }

}  // namespace trestle::ops

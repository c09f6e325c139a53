// Factorizations of batches of matrices, which are not empty and are at least float32.
#pragma once

#include <cstdint>

#include "ops/prelude.h"

namespace trestle::ops {

// The lower triangular l with l * adjoint(l) = a, from a's lower triangle. NaN in that triangle
// if a is not positive definite.
Value CholeskyFactor(Value a);

struct QrFactors {
  Value q;
  Value r;
};
// With `full`, q is square; otherwise r is no taller than it is wide.
QrFactors FactorQr(Value a, bool full);

// Row i of l * u is row `rows[i]` of a.
struct LuFactors {
  Value lu;    // u, and below it l without its diagonal of ones.
  Value rows;  // int32.
  Value odd;   // Whether that permutation is odd.
};
LuFactors FactorLu(Value a);

// a = u * diagonal(s) * adjoint(v), with s real and descending.
struct SvdFactors {
  Value s;
  Value u;
  Value v;
};
// Sweeps stop once all columns are orthogonal to within `tolerance`, or to working precision.
inline constexpr int64_t kMaxSweeps = 100;
SvdFactors FactorSvd(Value a, bool full, int64_t max_sweeps = kMaxSweeps, double tolerance = 0);

}  // namespace trestle::ops

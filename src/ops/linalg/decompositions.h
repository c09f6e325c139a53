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

// Iterations stop at this relative tolerance, or at the working precision if that is coarser.
struct Convergence {
  int64_t max_sweeps = 100;  // About ten are needed.
  double tolerance = 0;
};

// a = u * diagonal(s) * adjoint(v), with s real and descending.
struct SvdFactors {
  Value s;
  Value u;
  Value v;
};
SvdFactors FactorSvd(Value a, bool full, const Convergence& until = {});

// a = vectors * diagonal(values) * adjoint(vectors), with the values real and ascending.
struct EigenFactors {
  Value values;
  Value vectors;
};
EigenFactors FactorHermitian(Value a, const Convergence& until = {});

}  // namespace trestle::ops

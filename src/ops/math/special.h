// Special functions, element by element. Operands are float32 or float64: Widen narrower ones.
// Outside its domain, each gives what TensorFlow's CPU kernel gives.
#pragma once

#include "trestle/hlo/value.h"

namespace trestle::ops {

hlo::Value Erfc(hlo::Value x);
hlo::Value ErfInv(hlo::Value x);
// The quantile function of the standard normal distribution.
hlo::Value Ndtri(hlo::Value p);
// log |Gamma(x)|, and its derivative.
hlo::Value Lgamma(hlo::Value x);
hlo::Value Digamma(hlo::Value x);

}  // namespace trestle::ops

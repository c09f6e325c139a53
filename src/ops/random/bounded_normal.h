#pragma once

#include "ops/random/source.h"

namespace trestle::ops {

// A normal distribution that is cut to [low, high]. Each member is a float array.
struct BoundedNormal {
  hlo::Value mean;
  hlo::Value deviation;
  hlo::Value low;
  hlo::Value high;
};

// Draws of shape `dims`, to which the parameters broadcast. From a Philox stream they are those
// that TensorFlow's CPU kernel makes on one thread.
hlo::Value DrawBounded(const Source& source, const BoundedNormal& normal, Ints dims);

}  // namespace trestle::ops

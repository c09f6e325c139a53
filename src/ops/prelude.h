// What every file of op rows uses.
#pragma once

#include "trestle/base/error.h"         // IWYU pragma: export
#include "trestle/hlo/instructions.h"   // IWYU pragma: export
#include "trestle/ops/common_shapes.h"  // IWYU pragma: export
#include "trestle/ops/spec.h"           // IWYU pragma: export

namespace trestle::ops {

// Lowerings are formulas over HLO, so its vocabulary is in scope throughout this room.
using namespace hlo;  // NOLINT(google-build-using-namespace)
using enum DType;
using enum Tier;

}  // namespace trestle::ops

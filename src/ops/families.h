#pragma once

#include "trestle/ops/spec.h"

namespace trestle::ops {

// Every built-in family of rows.
absl::Span<OpFamily (*const)()> Families();

}  // namespace trestle::ops

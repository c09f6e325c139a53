#pragma once

#include "base/arena.h"
#include "trestle/graph/signature.h"

namespace trestle {

// Checks the attributes against the signature, and fills in either the types or the problem.
void ResolveTypes(Form& form, Arena& arena);

}  // namespace trestle

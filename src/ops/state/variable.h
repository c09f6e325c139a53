#pragma once

#include <string>

#include "trestle/graph/signature.h"

namespace trestle::ops {

// What identifies the variable of a VarHandleOp among all nodes. Empty if no other can name it.
std::string SharedVariableName(const Form& handle);

}  // namespace trestle::ops

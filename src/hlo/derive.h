#pragma once

#include "hlo/ir.h"

namespace trestle::hlo {

// Checks an instruction against its operands, and gives its type, made in `types`. Where the
// operands leave the type open, as for a reshape, `instruction.type` declares it.
const Type& DeriveType(const Instruction& instruction, const ModuleData& module, TypeTable& types);

}  // namespace trestle::hlo

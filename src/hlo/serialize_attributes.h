#pragma once

#include "base/wire_builder.h"
#include "hlo/ir.h"

namespace trestle::hlo {

using Message = protozero::pbf_writer;
using wire::AddBytes;
using wire::AddInts;

// The fields of an HloInstructionProto that are particular to the opcode, apart from a literal.
void AddAttributes(Message& out, const Instruction& it);

}  // namespace trestle::hlo

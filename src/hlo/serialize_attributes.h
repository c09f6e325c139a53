#pragma once

#include <protozero/pbf_writer.hpp>
#include <string_view>

#include "hlo/ir.h"

namespace trestle::hlo {

using Message = protozero::pbf_writer;

inline void AddInts(Message& message, int field, Ints values) {
  message.add_packed_int64(field, values.begin(), values.end());
}
inline void AddBytes(Message& message, int field, std::string_view bytes) {
  message.add_bytes(field, bytes.empty() ? "" : bytes.data(), bytes.size());
}

// The fields of an HloInstructionProto that are particular to the opcode, apart from a literal.
void AddAttributes(Message& out, const Instruction& it);

}  // namespace trestle::hlo

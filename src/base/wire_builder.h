// Writing small protocol buffers into a string, with protozero.
#pragma once

#include <protozero/pbf_writer.hpp>
#include <string_view>

#include "trestle/base/shape.h"

namespace trestle::wire {

inline void AddInts(protozero::pbf_writer& message, int field, Ints values) {
  message.add_packed_int64(field, values.begin(), values.end());
}

inline void AddBytes(protozero::pbf_writer& message, int field, std::string_view bytes) {
  message.add_bytes(field, bytes.empty() ? "" : bytes.data(), bytes.size());
}

}  // namespace trestle::wire

// Reading protocol buffers in place, with protozero.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "trestle/base/error.h"

namespace trestle::wire {

// Field keys, for `switch (reader.key())`. A field of the wrong wire type matches none, and so
// counts as unknown, as it does in protobuf's own parser.
constexpr uint32_t Varint(int field) { return (field << 3) | 0; }
constexpr uint32_t Bytes(int field) { return (field << 3) | 2; }
constexpr uint32_t Fixed32(int field) { return (field << 3) | 5; }

class Reader : public protozero::pbf_reader {
 public:
  explicit Reader(std::string_view message) : pbf_reader(message.data(), message.size()) {}

  bool Next() {
    field_start_ = position();
    return next();
  }
  uint32_t key() const { return tag_and_type(); }
  const char* position() const { return data().data(); }
  std::string_view Bytes() {
    const protozero::data_view view = get_view();
    return {view.data(), view.size()};
  }
  bool Bool() { return get_uint64() != 0; }
  // All of the field whose value was just read or skipped, with its key.
  std::string_view LastField() const { return {field_start_, position()}; }
  std::string_view SkipField() {
    skip();
    return LastField();
  }

 private:
  const char* field_start_ = nullptr;
};

// The last value of a string or message field; empty if there is none.
inline std::string_view FindBytes(std::string_view message, int field) {
  std::string_view found;
  for (Reader reader(message); reader.Next();) {
    if (reader.key() == Bytes(field)) {
      found = reader.Bytes();
    } else {
      reader.skip();
    }
  }
  return found;
}

// The last value of an integer field; zero if there is none.
inline int64_t FindInteger(std::string_view message, int field) {
  int64_t found = 0;
  for (Reader reader(message); reader.Next();) {
    if (reader.key() == Varint(field)) {
      found = reader.get_int64();
    } else {
      reader.skip();
    }
  }
  return found;
}

// Runs `read`, and reports broken bytes as an Error about `what`, such as "a GraphDef".
template <typename Read>
auto Parsing(std::string_view what, const Read& read) {
  try {
    return read();
  } catch (const protozero::exception&) {
    Fail("the bytes are not {}: they are cut short, damaged or of another format", what);
  }
}

}  // namespace trestle::wire

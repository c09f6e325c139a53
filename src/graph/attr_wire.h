// Attributes, from their serialized form. attr_wire.cc also encodes AttrValue.
#pragma once

#include <string>
#include <string_view>

#include "base/arena.h"
#include "trestle/graph/attr.h"

namespace trestle {

// Everything made here lives in the arena and points into the bytes that it was given.
class AttrDecoder {
 public:
  explicit AttrDecoder(Arena& arena) : arena_(arena) {}

  // `entry` is one entry of a map from names to AttrValues.
  const Attr& Entry(std::string_view entry);
  const Attr& Decode(std::string_view key, std::string_view value);

 private:
  template <typename T>
  void SetItems(Attr& attr, Attr::Kind kind, absl::Span<const T> items);
  void ReadList(Attr& attr, std::string_view list);
  FunctionName ReadFunction(std::string_view bytes);

  Arena& arena_;
  int depth_ = 0;
};

// An entry of a map from names to AttrValues.
std::string EncodeAttrEntry(std::string_view key, std::string_view value);

}  // namespace trestle

#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "trestle/hlo/value.h"

namespace trestle::hlo {

using TypeSpan = absl::Span<const Type* const>;

// Makes each distinct type once. Ids count from zero.
class TypeTable {
 public:
  explicit TypeTable(Builder* builder) : builder_(builder) {}

  const Type& Array(DType element, Ints dims, uint64_t dynamic_axes = 0);
  const Type& Tuple(TypeSpan parts);
  const Type& Token();
  const Type& WithElement(const Type& array, DType element) {
    return array.element == element ? array : Array(element, array.shape.dims());
  }
  size_t size() const { return types_.size(); }

 private:
  Type& Add(Type::Kind kind);
  const Type& Intern(DType element, Ints dims, uint64_t dynamic_axes);

  Builder* builder_;
  std::deque<Type> types_;
  // The keys view the types' own storage.
  absl::flat_hash_map<std::tuple<DType, uint64_t, Ints>, const Type*> arrays_;
  absl::flat_hash_map<TypeSpan, const Type*> tuples_;
  // The last type found under each value of a hash that is quicker than the map's.
  std::array<const Type*, 256> recent_{};
  const Type* token_ = nullptr;
};

inline bool IsArray(const Type& type) { return type.kind == Type::Kind::kArray; }
inline bool IsScalar(const Type& type, DType element) {
  return type.element == element && type.shape.rank() == 0;
}
constexpr bool HasAxis(uint64_t axes, int64_t axis) {
  return axis < 64 && ((axes >> axis) & 1) != 0;
}
// The bit for a dynamic axis. Fails if there is none.
uint64_t AxisBit(int64_t axis);
// The number of arrays and tokens in a type.
int64_t LeafCount(const Type& type);

}  // namespace trestle::hlo

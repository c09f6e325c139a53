#include "hlo/types.h"

#include <algorithm>
#include <string>

#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle::hlo {
namespace {

std::string_view XlaName(DType type) {
  static constexpr std::string_view kNames[kDTypeCount] = {
      "",           "f32", "f64", "s32",    "u8",       "s16",        "s8",
      "",           "c64", "s64", "pred",   "s8",       "u8",         "s32",
      "bf16",       "s16", "u16", "u16",    "c128",     "f16",        "",
      "",           "u32", "u64", "f8e5m2", "f8e4m3fn", "f8e4m3fnuz", "f8e4m3b11fnuz",
      "f8e5m2fnuz", "s4",  "u4"};
  return kNames[static_cast<size_t>(type)];
}

}  // namespace

Type& TypeTable::Add(Type::Kind kind) {
  const auto id = static_cast<uint32_t>(types_.size());
  return types_.emplace_back(Type{.builder = builder_, .id = id, .kind = kind});
}

const Type& TypeTable::Array(DType element, Ints dims, uint64_t dynamic_axes) {
  constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;
  uint64_t hash = static_cast<uint64_t>(element) * kMixer;
  for (const int64_t size : dims) hash = (hash + size) * kMixer;
  const Type*& recent = recent_[hash >> 56];
  if (recent == nullptr || recent->element != element || recent->dynamic_axes != dynamic_axes ||
      !std::ranges::equal(recent->shape.dims(), dims)) {
    recent = &Intern(element, dims, dynamic_axes);
  }
  return *recent;
}

const Type& TypeTable::Intern(DType element, Ints dims, uint64_t dynamic_axes) {
  if (const auto found = arrays_.find(std::tuple(element, dynamic_axes, dims));
      found != arrays_.end()) {
    return *found->second;
  }
  if (kQuantized.contains(element)) return Intern(StorageType(element), dims, dynamic_axes);

  Require(kArrayTypes.contains(element), Cause::kType, "an XLA array cannot hold {}", element);
  Require(dims.size() <= kMaxRank, Cause::kLimit, "an array has {} axes; the limit is {}",
          dims.size(), kMaxRank);
  // Strides and byte counts must not overflow either, even where a zero makes the array empty.
  int64_t extent = ByteWidth(element);
  for (const int64_t size : dims) {
    Require(size >= 0, "an array cannot have the sizes {}", dims);
    extent = MultiplySizes(extent, std::max<int64_t>(size, 1));
  }
  Type& type = Add(Type::Kind::kArray);
  type.element = element;
  type.shape = dims;
  type.size = Product(dims);
  type.dynamic_axes = dynamic_axes;
  arrays_.emplace(std::tuple(element, dynamic_axes, Ints(type.shape.dims())), &type);
  return type;
}

const Type& TypeTable::Tuple(TypeSpan parts) {
  if (const auto found = tuples_.find(parts); found != tuples_.end()) return *found->second;
  Type& type = Add(Type::Kind::kTuple);
  type.parts.assign(parts.begin(), parts.end());
  tuples_.emplace(type.parts, &type);
  return type;
}

const Type& TypeTable::Token() {
  if (token_ == nullptr) token_ = &Add(Type::Kind::kToken);
  return *token_;
}

uint64_t AxisBit(int64_t axis) {
  Require(axis < 64, Cause::kLimit, "only the first 64 axes may have dynamic sizes");
  return uint64_t{1} << axis;
}

int64_t LeafCount(const Type& type) {
  if (type.kind != Type::Kind::kTuple) return 1;
  int64_t count = 0;
  for (const Type* part : type.parts) count += LeafCount(*part);
  return count;
}

std::string ToString(const Type& type) {
  if (type.kind == Type::Kind::kToken) return "token[]";
  std::string text;
  if (type.kind == Type::Kind::kTuple) {
    for (const Type* part : type.parts) text += (text.empty() ? "" : ", ") + ToString(*part);
    return Format("({})", text);
  }
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    text += Format("{}{}{}", axis == 0 ? "" : ",", HasAxis(type.dynamic_axes, axis) ? "<=" : "",
                   type.shape.dim(axis));
  }
  return Format("{}[{}]", XlaName(type.element), text);
}

}  // namespace trestle::hlo

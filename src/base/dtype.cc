#include "trestle/base/dtype.h"

#include <array>
#include <limits>

#include "trestle/base/error.h"

namespace trestle {
namespace {

struct TypeInfo {
  std::string_view name;
  int bits;
};

// In the order of DType.
constexpr std::array<TypeInfo, kDTypeCount> kTypes = {{
    {"invalid", 0},
    {"float32", 32},
    {"float64", 64},
    {"int32", 32},
    {"uint8", 8},
    {"int16", 16},
    {"int8", 8},
    {"string", 0},
    {"complex64", 64},
    {"int64", 64},
    {"bool", 8},
    {"qint8", 8},
    {"quint8", 8},
    {"qint32", 32},
    {"bfloat16", 16},
    {"qint16", 16},
    {"quint16", 16},
    {"uint16", 16},
    {"complex128", 128},
    {"float16", 16},
    {"resource", 0},
    {"variant", 0},
    {"uint32", 32},
    {"uint64", 64},
    {"float8_e5m2", 8},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e4m3b11fnuz", 8},
    {"float8_e5m2fnuz", 8},
    {"int4", 4},
    {"uint4", 4},
}};

DType WithWidth(TypeSet candidates, int bits) {
  for (int number = 0; number < kDTypeCount; ++number) {
    const auto type = static_cast<DType>(number);
    if (candidates.contains(type) && BitWidth(type) == bits) return type;
  }
  Fail(Cause::kType, "no integer type has {} bits", bits);
}

}  // namespace

const FloatFormat& FormatOf(DType float_type) {
  static constexpr std::pair<DType, FloatFormat> kFormats[] = {
      {DType::kF32, {8, 23, 127, true, std::numeric_limits<float>::max()}},
      {DType::kF64, {11, 52, 1023, true, std::numeric_limits<double>::max()}},
      {DType::kF16, {5, 10, 15, true, 65504}},
      {DType::kBF16, {8, 7, 127, true, 0x1.fep127}},
      {DType::kF8E5M2, {5, 2, 15, true, 57344}},
      {DType::kF8E4M3FN, {4, 3, 7, false, 448}},
      {DType::kF8E4M3FNUZ, {4, 3, 8, false, 240}},
      {DType::kF8E4M3B11FNUZ, {4, 3, 11, false, 30}},
      {DType::kF8E5M2FNUZ, {5, 2, 16, false, 57344}},
  };
  for (const auto& [type, format] : kFormats) {
    if (type == float_type) return format;
  }
  Fail(Cause::kType, "{} is not a float type", float_type);
}

int BitWidth(DType type) { return kTypes[static_cast<int>(type)].bits; }
int ByteWidth(DType type) { return (BitWidth(type) + 7) / 8; }

DType StorageType(DType type) {
  if (!kQuantized.contains(type)) return type;
  const bool is_unsigned = type == DType::kQU8 || type == DType::kQU16;
  return WithWidth(is_unsigned ? kUnsigneds : kSigneds, BitWidth(type));
}

DType RealType(DType type) {
  if (!IsComplex(type)) return type;
  return type == DType::kC64 ? DType::kF32 : DType::kF64;
}

DType ComplexType(DType real_type) {
  return RealType(real_type) == DType::kF64 ? DType::kC128 : DType::kC64;
}

DType SignedType(int bits) { return WithWidth(kSigneds, bits); }
DType UnsignedType(int bits) { return WithWidth(kUnsigneds, bits); }

DType DTypeFromNumber(int64_t number) {
  constexpr int64_t kReferenceOffset = 100;
  if (number > kReferenceOffset) number -= kReferenceOffset;
  return number > 0 && number < kDTypeCount ? static_cast<DType>(number) : DType::kInvalid;
}

std::string_view ToString(DType type) { return kTypes[static_cast<int>(type)].name; }

std::string ToString(TypeSet types) {
  std::string text;
  for (int number = 1; number < kDTypeCount; ++number) {
    if (!types.contains(static_cast<DType>(number))) continue;
    if (!text.empty()) text += ", ";
    text += kTypes[number].name;
  }
  return text;
}

}  // namespace trestle

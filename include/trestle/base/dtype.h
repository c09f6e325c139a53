#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace trestle {

// An element type, numbered as in a GraphDef.
enum class DType : uint8_t {
  kInvalid = 0,
  kF32 = 1,
  kF64 = 2,
  kI32 = 3,
  kU8 = 4,
  kI16 = 5,
  kI8 = 6,
  kString = 7,
  kC64 = 8,
  kI64 = 9,
  kBool = 10,
  kQI8 = 11,
  kQU8 = 12,
  kQI32 = 13,
  kBF16 = 14,
  kQI16 = 15,
  kQU16 = 16,
  kU16 = 17,
  kC128 = 18,
  kF16 = 19,
  kResource = 20,
  kVariant = 21,
  kU32 = 22,
  kU64 = 23,
  kF8E5M2 = 24,
  kF8E4M3FN = 25,
  kF8E4M3FNUZ = 26,
  kF8E4M3B11FNUZ = 27,
  kF8E5M2FNUZ = 28,
  kI4 = 29,
  kU4 = 30,
};
inline constexpr int kDTypeCount = 31;

class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr TypeSet(std::initializer_list<DType> types) {
    for (const DType type : types) bits_ |= Bit(type);
  }
  constexpr bool contains(DType type) const { return (bits_ & Bit(type)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr TypeSet operator|(TypeSet other) const { return FromBits(bits_ | other.bits_); }
  constexpr TypeSet operator&(TypeSet other) const { return FromBits(bits_ & other.bits_); }
  constexpr TypeSet operator-(TypeSet other) const { return FromBits(bits_ & ~other.bits_); }
  constexpr bool operator==(const TypeSet&) const = default;

 private:
  static constexpr uint32_t Bit(DType type) { return 1U << static_cast<int>(type); }
  static constexpr TypeSet FromBits(uint32_t bits) {
    TypeSet set;
    set.bits_ = bits;
    return set;
  }
  uint32_t bits_ = 0;
};

inline constexpr TypeSet kFloats = {DType::kF16, DType::kBF16, DType::kF32, DType::kF64};
inline constexpr TypeSet kFloat8s = {DType::kF8E5M2, DType::kF8E4M3FN, DType::kF8E4M3FNUZ,
                                     DType::kF8E4M3B11FNUZ, DType::kF8E5M2FNUZ};
inline constexpr TypeSet kComplexes = {DType::kC64, DType::kC128};
inline constexpr TypeSet kSigneds = {DType::kI4, DType::kI8, DType::kI16, DType::kI32, DType::kI64};
inline constexpr TypeSet kUnsigneds = {DType::kU4, DType::kU8, DType::kU16, DType::kU32,
                                       DType::kU64};
inline constexpr TypeSet kQuantized = {DType::kQI8, DType::kQU8, DType::kQI16, DType::kQU16,
                                       DType::kQI32};
inline constexpr TypeSet kIntegers = kSigneds | kUnsigneds;
inline constexpr TypeSet kReals = kIntegers | kFloats | kFloat8s;
inline constexpr TypeSet kNumbers = kReals | kComplexes;
inline constexpr TypeSet kHandles = {DType::kResource, DType::kVariant};
// Every type that an HLO array can hold.
inline constexpr TypeSet kArrayTypes = kNumbers | kQuantized | TypeSet{DType::kBool};
inline constexpr TypeSet kAnyType = kArrayTypes | kHandles | TypeSet{DType::kString};

constexpr bool IsFloat(DType type) { return (kFloats | kFloat8s).contains(type); }
constexpr bool IsComplex(DType type) { return kComplexes.contains(type); }
constexpr bool IsInteger(DType type) { return kIntegers.contains(type); }
constexpr bool IsSigned(DType type) { return kSigneds.contains(type); }
constexpr bool IsUnsigned(DType type) { return kUnsigneds.contains(type); }

// The bits of a float type. The leading one of the mantissa is not counted.
struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  bool has_infinity;
  double largest;
};
const FloatFormat& FormatOf(DType float_type);

// Bytes for each element of a Tensor; 4-bit types take one. Zero for strings and handles.
int ByteWidth(DType type);
int BitWidth(DType type);
// The integer type that stores a quantized type; any other type itself.
DType StorageType(DType type);
// The type of a complex type's parts; any other type itself.
DType RealType(DType type);
DType ComplexType(DType real_type);
DType SignedType(int bits);
DType UnsignedType(int bits);

// Maps a GraphDef's number to a type. Reference types give their base type, and numbers that
// this version does not know give kInvalid.
DType DTypeFromNumber(int64_t number);
// TensorFlow's Python name, such as "float32".
std::string_view ToString(DType type);
std::string ToString(TypeSet types);

}  // namespace trestle

#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "trestle/base/dtype.h"
#include "trestle/base/shape.h"

namespace trestle::hlo {

class Builder;
enum class InstructionId : uint32_t {};
enum class ComputationId : uint32_t {};

// What XLA calls a shape. Each builder interns its own, so equal types are the same object.
struct Type {
  enum class Kind : uint8_t { kArray, kTuple, kToken };

  Builder* builder = nullptr;
  uint32_t id = 0;
  Kind kind = Kind::kArray;
  DType element = DType::kInvalid;  // Never a quantized type: those become their StorageType.
  Shape shape;                      // Static. A dynamic axis has its bound here.
  int64_t size = 0;                 // The product of those sizes.
  uint64_t dynamic_axes = 0;        // Bit i is set if the size of axis i is known only at run time.
  std::vector<const Type*> parts;   // Of a tuple.
};

// The result of an instruction: a small handle, valid while its builder is. Null by default.
class Value {
 public:
  Value() = default;
  Value(const Type* type, InstructionId id) : type_(type), id_(id) {}

  explicit operator bool() const { return type_ != nullptr; }
  // Whether both are the same instruction. Eq compares elements.
  bool operator==(const Value&) const = default;

  InstructionId id() const { return id_; }
  Builder& builder() const { return *type_->builder; }
  const Type& full_type() const { return *type_; }
  DType type() const { return type_->element; }
  const Shape& shape() const { return type_->shape; }
  const Dims& dims() const { return type_->shape.dims(); }
  // A negative axis counts from the end. Fails when out of range.
  int64_t dim(int64_t axis) const { return type_->shape.dim(axis); }
  int rank() const { return type_->shape.rank(); }
  int64_t size() const { return type_->size; }
  bool is_dynamic() const { return type_->dynamic_axes != 0; }
  bool is_dynamic(int axis) const { return axis < 64 && ((type_->dynamic_axes >> axis) & 1) != 0; }

 private:
  const Type* type_ = nullptr;
  InstructionId id_{};
};

using Values = std::vector<Value>;
using ValueSpan = absl::Span<const Value>;

// An operand that may be a bare number, which takes the element type of the Value beside it.
struct Term {
  Term(Value operand) : value(operand) {}
  template <std::integral T>
  Term(T number) : integer(static_cast<int64_t>(number)), is_integer(true) {}
  Term(double number) : real(number) {}

  Value value;
  int64_t integer = 0;
  double real = 0;
  bool is_integer = false;
};

std::string ToString(const Type& type);  // "f32[2,<=3]", or "(f32[], token[])".

}  // namespace trestle::hlo

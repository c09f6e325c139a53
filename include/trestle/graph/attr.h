#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "trestle/base/dtype.h"
#include "trestle/base/shape.h"
#include "trestle/base/tensor.h"

namespace trestle {

class Attr;
using Attrs = absl::Span<const Attr* const>;

// A function named by an attribute, with the attributes that are bound for it.
struct FunctionName {
  std::string_view name;
  Attrs attrs;
};

// A named attribute. It is immutable, belongs to the graph that made it, and is shared by the
// nodes that have it. An accessor for another kind than the one held throws an Error that names
// the attribute. An empty list is a list of every kind.
class Attr {
 public:
  enum class Kind : uint8_t {
    kNone,
    kString,
    kInt,
    kFloat,
    kBool,
    kType,
    kShape,
    kTensor,
    kPlaceholder,
    kFunction,
  };

  std::string_view key() const { return key_; }
  // Of the value, or of a list's items; kNone for an empty list.
  Kind kind() const { return kind_; }
  bool is_list() const { return is_list_; }
  // The number of items: one unless this is a list.
  size_t size() const { return count_; }
  // The serialized AttrValue.
  std::string_view bytes() const { return bytes_; }

  std::string_view string() const { return One<std::string_view>(Kind::kString); }
  int64_t integer() const { return One<int64_t>(Kind::kInt); }
  float real() const { return One<float>(Kind::kFloat); }
  bool boolean() const { return One<bool>(Kind::kBool); }
  DType type() const { return One<DType>(Kind::kType); }
  std::string_view placeholder() const { return One<std::string_view>(Kind::kPlaceholder); }
  const FunctionName& function() const { return One<FunctionName>(Kind::kFunction); }
  Shape shape() const;
  // Borrows the graph's bytes where it can. Fails for strings and handles.
  Tensor tensor() const;
  // These two take any tensor, and do not read its elements.
  DType tensor_type() const;
  Shape tensor_shape() const;

  absl::Span<const std::string_view> strings() const {
    return List<std::string_view>(Kind::kString);
  }
  Ints integers() const { return List<int64_t>(Kind::kInt); }
  absl::Span<const float> reals() const { return List<float>(Kind::kFloat); }
  absl::Span<const bool> booleans() const { return List<bool>(Kind::kBool); }
  absl::Span<const DType> types() const { return List<DType>(Kind::kType); }
  absl::Span<const FunctionName> functions() const { return List<FunctionName>(Kind::kFunction); }
  std::vector<Shape> shapes() const;

  // The functions named here, whether one, a list or none.
  absl::Span<const FunctionName> callees() const {
    if (kind_ != Kind::kFunction) return {};
    return {static_cast<const FunctionName*>(items_), count_};
  }

 private:
  friend class AttrDecoder;
  friend std::string ToString(const Attr& attr);

  std::string ItemText(size_t index) const;
  [[noreturn]] void WrongKind(Kind wanted, bool list) const;
  template <typename T>
  const T& One(Kind wanted) const {
    if (kind_ != wanted || is_list_) WrongKind(wanted, false);
    return *static_cast<const T*>(items_);
  }
  template <typename T>
  absl::Span<const T> List(Kind wanted) const {
    if (!is_list_ || (kind_ != wanted && count_ != 0)) WrongKind(wanted, true);
    return absl::Span<const T>(static_cast<const T*>(items_), count_);
  }

  std::string_view key_;
  std::string_view bytes_;
  const void* items_ = nullptr;  // Shapes and tensors stay serialized, as string_views.
  uint32_t count_ = 0;
  Kind kind_ = Kind::kNone;
  bool is_list_ = false;
};

// Null if there is none with this key.
inline const Attr* FindAttr(Attrs attrs, std::string_view key) {
  for (const Attr* attr : attrs) {
    if (attr->key() == key) return attr;
  }
  return nullptr;
}

// The value, as a person would write it.
std::string ToString(const Attr& attr);

// A value to give to an attribute.
class AttrValue {
 public:
  static AttrValue String(std::string_view value);
  static AttrValue Int(int64_t value);
  static AttrValue Float(float value);
  static AttrValue Bool(bool value);
  static AttrValue Type(DType value);
  static AttrValue OfShape(const Shape& value);
  static AttrValue OfTensor(const Tensor& value);
  static AttrValue StringTensor(Ints dims, absl::Span<const std::string_view> values);
  static AttrValue Placeholder(std::string_view name);
  static AttrValue Function(std::string_view name, Attrs attrs = {});
  static AttrValue Strings(absl::Span<const std::string_view> values);
  static AttrValue Integers(Ints values);
  static AttrValue Floats(absl::Span<const float> values);
  static AttrValue Types(absl::Span<const DType> values);
  static AttrValue Shapes(absl::Span<const Shape> values);
  static AttrValue Functions(absl::Span<const FunctionName> values);
  static AttrValue CopyOf(const Attr& attr) { return AttrValue(std::string(attr.bytes())); }

  // The serialized AttrValue.
  std::string_view bytes() const { return bytes_; }

 private:
  explicit AttrValue(std::string bytes) : bytes_(std::move(bytes)) {}
  std::string bytes_;
};

struct NamedValue {
  std::string_view key;
  AttrValue value;
};

}  // namespace trestle

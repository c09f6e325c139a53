#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "trestle/base/dtype.h"
#include "trestle/base/shape.h"

namespace trestle {

// A row-major array of numbers or booleans, known at compile time. Copies share their bytes.
// A splat stores one element, which stands for all.
class Tensor {
 public:
  Tensor() = default;
  // All zeros, and writable. Fails past kMaxFoldedBytes.
  Tensor(DType type, Ints dims);

  // Borrows `bytes`, which hold every element or just one, and must outlive all copies.
  static Tensor View(DType type, Ints dims, std::string_view bytes);
  // Converts each of `values`, which are one for each element.
  static Tensor OfInts(DType type, Ints dims, Ints values);
  static Tensor OfFloats(DType type, Ints dims, absl::Span<const double> values);

  DType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return size_; }
  bool is_splat() const { return splat_; }
  // Little-endian and possibly unaligned. One element if is_splat().
  std::string_view bytes() const { return bytes_; }

  // The element at a flat index, converted. A uint64 keeps its bits, and a float saturates.
  int64_t Int(int64_t index = 0) const;
  double Float(int64_t index = 0) const;
  std::complex<double> Complex(int64_t index = 0) const;
  Dims ToInts() const;

  // Only for a tensor made by the constructor. Integers wrap, and floats round to nearest even.
  void SetInt(int64_t index, int64_t value);
  void SetFloat(int64_t index, double value);
  void SetComplex(int64_t index, std::complex<double> value);
  char* mutable_data() { return owned_.get(); }

  // The same bytes under other sizes, or another type of the same width.
  Tensor Reshaped(Ints dims) const;
  Tensor Retyped(DType type) const;
  // The first element, everywhere in `dims`.
  Tensor Splat(Ints dims) const;
  // With every element stored. Fails past kMaxFoldedBytes.
  Tensor Dense() const;

 private:
  const char* At(int64_t index) const;

  std::shared_ptr<char[]> owned_;
  std::string_view bytes_;
  Dims dims_;
  int64_t size_ = 0;
  DType type_ = DType::kInvalid;
  bool splat_ = false;
};

// "int32[2,2]{1,2,3,4}", with at most the first few elements.
std::string ToString(const Tensor& tensor);

}  // namespace trestle

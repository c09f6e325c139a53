#include "trestle/base/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/small_floats.h"
#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T Load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <typename T>
void Store(char* at, T value) {
  std::memcpy(at, &value, sizeof(T));
}

uint64_t LoadBits(const char* at, int width) {
  uint64_t bits = 0;
  std::memcpy(&bits, at, width);
  return bits;
}

bool IsInexact(DType type) { return IsFloat(type) || IsComplex(type); }

// The low bits of `bits`, read as the integer type.
int64_t Extend(uint64_t bits, DType type) {
  const int unused = 64 - BitWidth(type);
  bits <<= unused;
  return IsSigned(StorageType(type)) ? static_cast<int64_t>(bits) >> unused
                                     : static_cast<int64_t>(bits >> unused);
}

int64_t Saturate(double value, DType type) {
  if (std::isnan(value)) return 0;
  const bool is_signed = IsSigned(StorageType(type));
  const int digits = BitWidth(type) - (is_signed ? 1 : 0);
  const auto highest = static_cast<int64_t>(UINT64_MAX >> (64 - digits));
  const double beyond = std::ldexp(1, digits);
  if (value >= beyond) return highest;
  if (!is_signed) return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return value <= -beyond ? -highest - 1 : static_cast<int64_t>(value);
}

int64_t CheckedSize(DType type, Ints dims) {
  Require(ByteWidth(type) > 0, Cause::kType, "XLA has no arrays of {}", type);
  Require(std::ranges::all_of(dims, [](int64_t size) { return size >= 0; }),
          "a tensor cannot have the sizes {}", dims);
  return Product(dims);
}

}  // namespace

Tensor::Tensor(DType type, Ints dims)
    : dims_(dims.begin(), dims.end()), size_(CheckedSize(type, dims)), type_(type) {
  Require(size_ <= kMaxFoldedBytes / ByteWidth(type), Cause::kLimit,
          "a constant {}{} is past the limit of {} MB on tensors computed at compile time", type,
          dims, kMaxFoldedBytes >> 20);
  const size_t length = size_ * ByteWidth(type);
  owned_ = std::make_shared<char[]>(length);
  bytes_ = {owned_.get(), length};
}

Tensor Tensor::View(DType type, Ints dims, std::string_view bytes) {
  Tensor tensor;
  tensor.size_ = CheckedSize(type, dims);
  tensor.dims_.assign(dims.begin(), dims.end());
  tensor.type_ = type;
  const int64_t stored = std::ssize(bytes) / ByteWidth(type);
  Require(bytes.size() % ByteWidth(type) == 0 && (stored == tensor.size_ || stored == 1),
          "{} bytes do not make a {}{}", bytes.size(), type, dims);
  tensor.splat_ = stored < tensor.size_;
  tensor.bytes_ = tensor.size_ == 0 ? std::string_view() : bytes;
  return tensor;
}

Tensor Tensor::OfInts(DType type, Ints dims, Ints values) {
  Tensor tensor(type, dims);
  Require(tensor.size() == std::ssize(values), Cause::kInternal, "{} values for the sizes {}",
          values.size(), dims);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetInt(i, values[i]);
  return tensor;
}

Tensor Tensor::OfFloats(DType type, Ints dims, absl::Span<const double> values) {
  Tensor tensor(type, dims);
  Require(tensor.size() == std::ssize(values), Cause::kInternal, "{} values for the sizes {}",
          values.size(), dims);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetFloat(i, values[i]);
  return tensor;
}

const char* Tensor::At(int64_t index) const {
  Require(index >= 0 && index < size_, "a tensor of sizes {} has no element {}", dims_, index);
  return bytes_.data() + (splat_ ? 0 : index * ByteWidth(type_));
}

int64_t Tensor::Int(int64_t index) const {
  if (type_ == DType::kI32) return Load<int32_t>(At(index));
  if (type_ == DType::kBool) return *At(index) != 0 ? 1 : 0;
  if (IsInexact(type_)) return Saturate(Float(index), DType::kI64);
  return Extend(LoadBits(At(index), ByteWidth(type_)), type_);
}

double Tensor::Float(int64_t index) const {
  const DType real = RealType(type_);
  if (real == DType::kF32) return Load<float>(At(index));
  if (real == DType::kF64) return Load<double>(At(index));
  if (IsFloat(type_)) return DecodeSmallFloat(LoadBits(At(index), ByteWidth(type_)), type_);
  if (type_ == DType::kU64) return static_cast<double>(Load<uint64_t>(At(index)));
  return static_cast<double>(Int(index));
}

std::complex<double> Tensor::Complex(int64_t index) const {
  if (type_ == DType::kC64) return {Float(index), Load<float>(At(index) + sizeof(float))};
  if (type_ == DType::kC128) return {Float(index), Load<double>(At(index) + sizeof(double))};
  return Float(index);
}

Dims Tensor::ToInts() const {
  Require(size_ <= kMaxFoldedBytes / int64_t{sizeof(int64_t)}, Cause::kLimit,
          "a constant of {} elements is too large to read at compile time", size_);
  Dims values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = Int(i);
  return values;
}

void Tensor::SetInt(int64_t index, int64_t value) {
  char* const at = owned_.get() + (At(index) - bytes_.data());
  if (type_ == DType::kF32) {
    Store(at, static_cast<float>(value));  // Through double it would round twice.
  } else if (IsInexact(type_)) {
    SetFloat(index, static_cast<double>(value));
  } else if (type_ == DType::kBool) {
    *at = value != 0 ? 1 : 0;
  } else {
    const int64_t wrapped = Extend(value, type_);
    std::memcpy(at, &wrapped, ByteWidth(type_));
  }
}

void Tensor::SetFloat(int64_t index, double value) { SetComplex(index, value); }

void Tensor::SetComplex(int64_t index, std::complex<double> value) {
  char* const at = owned_.get() + (At(index) - bytes_.data());
  if (type_ == DType::kF32) {
    Store(at, static_cast<float>(value.real()));
  } else if (type_ == DType::kF64) {
    Store(at, value.real());
  } else if (type_ == DType::kC64) {
    Store(at, std::complex<float>(value));
  } else if (type_ == DType::kC128) {
    Store(at, value);
  } else if (IsFloat(type_)) {
    const uint32_t bits = EncodeSmallFloat(value.real(), type_);
    std::memcpy(at, &bits, ByteWidth(type_));
  } else if (type_ == DType::kBool) {
    SetInt(index, value != 0.0 ? 1 : 0);
  } else {
    SetInt(index, Saturate(value.real(), type_));
  }
}

Tensor Tensor::Reshaped(Ints dims) const {
  Require(CheckedSize(type_, dims) == size_, "cannot reshape {} to {}", dims_, dims);
  Tensor tensor = *this;
  tensor.dims_.assign(dims.begin(), dims.end());
  return tensor;
}

Tensor Tensor::Retyped(DType type) const {
  Require(ByteWidth(type) == ByteWidth(type_), "{} and {} differ in width", type_, type);
  Tensor tensor = *this;
  tensor.type_ = type;
  return tensor;
}

Tensor Tensor::Splat(Ints dims) const {
  Tensor tensor = View(type_, dims, bytes_.substr(0, ByteWidth(type_)));
  tensor.owned_ = owned_;
  return tensor;
}

Tensor Tensor::Dense() const {
  if (!splat_) return *this;
  Tensor dense(type_, dims_);
  for (int64_t i = 0; i < size_; ++i) {
    bytes_.copy(dense.mutable_data() + (i * std::ssize(bytes_)), bytes_.size());
  }
  return dense;
}

std::string ToString(const Tensor& tensor) {
  constexpr int64_t kShown = 8;
  std::string text = Format("{}{}{{", tensor.type(), tensor.dims());
  for (int64_t i = 0; i < std::min(tensor.size(), kShown); ++i) {
    if (i > 0) text += ',';
    if (IsComplex(tensor.type())) {
      text += Format("{:g}{:+g}j", tensor.Complex(i).real(), tensor.Complex(i).imag());
    } else if (IsFloat(tensor.type())) {
      text += Format("{:g}", tensor.Float(i));
    } else if (tensor.type() == DType::kU64) {
      text += std::to_string(static_cast<uint64_t>(tensor.Int(i)));
    } else {
      text += std::to_string(tensor.Int(i));
    }
  }
  return text + (tensor.size() > kShown ? ",...}" : "}");
}

}  // namespace trestle

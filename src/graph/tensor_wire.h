// TensorShapeProto and TensorProto, to and from their serialized form.
#pragma once

#include <string>
#include <string_view>

#include "trestle/base/tensor.h"

namespace trestle {

Shape DecodeShape(std::string_view bytes);
std::string EncodeShape(const Shape& shape);

DType DecodeTensorType(std::string_view bytes);
Shape DecodeTensorShape(std::string_view bytes);
// Borrows `bytes` where they hold the elements as they lie in memory.
Tensor DecodeTensor(std::string_view bytes);
std::string EncodeTensor(const Tensor& tensor);
std::string EncodeStringTensor(Ints dims, absl::Span<const std::string_view> values);

}  // namespace trestle

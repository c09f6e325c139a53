#include "graph/tensor_wire.h"

#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/wire.h"
#include "trestle/base/limits.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

using proto::TensorProto;
using proto::TensorShapeProto;

// The field that lists a type's elements, when tensor_content does not.
struct ElementField {
  int number;
  bool is_varint;
};

ElementField FieldOf(DType type) {
  if (kFloat8s.contains(type)) return {TensorProto::kFloat8ValFieldNumber, false};
  switch (type) {
    case DType::kF32:
      return {TensorProto::kFloatValFieldNumber, false};
    case DType::kF64:
      return {TensorProto::kDoubleValFieldNumber, false};
    case DType::kC64:
      return {TensorProto::kScomplexValFieldNumber, false};
    case DType::kC128:
      return {TensorProto::kDcomplexValFieldNumber, false};
    case DType::kF16:
    case DType::kBF16:
      return {TensorProto::kHalfValFieldNumber, true};
    case DType::kI64:
      return {TensorProto::kInt64ValFieldNumber, true};
    case DType::kU32:
      return {TensorProto::kUint32ValFieldNumber, true};
    case DType::kU64:
      return {TensorProto::kUint64ValFieldNumber, true};
    case DType::kBool:
      return {TensorProto::kBoolValFieldNumber, true};
    default:
      return {TensorProto::kIntValFieldNumber, true};
  }
}

// The listed elements as they would lie in memory: in `bytes` if they already do, else in `spare`.
std::string_view ListedElements(std::string_view bytes, DType type, std::string& spare) {
  const ElementField field = FieldOf(type);
  const auto append = [&](uint64_t bits, size_t width) {
    if (type == DType::kBool) bits = bits != 0 ? 1 : 0;
    for (size_t byte = 0; byte < std::min(width, sizeof(bits)); ++byte) {
      spare += static_cast<char>(bits >> (8 * byte));
    }
  };
  std::string_view only_run;
  for (wire::Reader reader(bytes); reader.Next();) {
    const uint32_t key = reader.key();
    if (static_cast<int>(reader.tag()) != field.number) {
      reader.skip();
      continue;
    }
    spare += std::exchange(only_run, {});
    if (field.is_varint && key == wire::Bytes(field.number)) {
      for (const uint64_t bits : reader.get_packed_uint64()) append(bits, ByteWidth(type));
    } else if (key == wire::Bytes(field.number)) {
      only_run = reader.Bytes();
      if (!spare.empty()) spare += std::exchange(only_run, {});
    } else if (key == wire::Varint(field.number)) {
      append(reader.get_uint64(), ByteWidth(type));
    } else if (key == wire::Fixed32(field.number)) {
      append(reader.get_fixed32(), sizeof(uint32_t));
    } else {  // The one wire type that is left.
      append(reader.get_fixed64(), sizeof(uint64_t));
    }
  }
  return spare.empty() ? only_run : spare;
}

void WriteHeader(protozero::pbf_writer& writer, DType type, Ints dims) {
  writer.add_enum(TensorProto::kDtypeFieldNumber, static_cast<int>(type));
  writer.add_message(TensorProto::kTensorShapeFieldNumber, EncodeShape(dims));
}

}  // namespace

Shape DecodeShape(std::string_view bytes) {
  return wire::Parsing("a shape", [&]() -> Shape {
    Dims dims;
    bool unknown_rank = false;
    for (wire::Reader reader(bytes); reader.Next();) {
      if (reader.key() == wire::Bytes(TensorShapeProto::kDimFieldNumber)) {
        dims.push_back(wire::FindInteger(reader.Bytes(), TensorShapeProto::Dim::kSizeFieldNumber));
        Require(dims.size() <= kMaxRank, Cause::kLimit, "a shape has more than {} axes", kMaxRank);
        Require(dims.back() >= kUnknown, "a shape has the size {}", dims.back());
      } else if (reader.key() == wire::Varint(TensorShapeProto::kUnknownRankFieldNumber)) {
        unknown_rank = reader.Bool();
      } else {
        reader.skip();
      }
    }
    return unknown_rank ? Shape() : Shape(std::move(dims));
  });
}

std::string EncodeShape(const Shape& shape) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  if (!shape.has_rank()) writer.add_bool(TensorShapeProto::kUnknownRankFieldNumber, true);
  for (const int64_t size : shape.dims()) {
    std::string dim;
    if (size != 0)
      protozero::pbf_writer(dim).add_int64(TensorShapeProto::Dim::kSizeFieldNumber, size);
    writer.add_message(TensorShapeProto::kDimFieldNumber, dim);
  }
  return bytes;
}

DType DecodeTensorType(std::string_view bytes) {
  return wire::Parsing("a tensor", [&] {
    return DTypeFromNumber(wire::FindInteger(bytes, TensorProto::kDtypeFieldNumber));
  });
}

Shape DecodeTensorShape(std::string_view bytes) {
  return wire::Parsing("a tensor", [&] {
    Shape shape = DecodeShape(wire::FindBytes(bytes, TensorProto::kTensorShapeFieldNumber));
    Require(shape.is_static(), "a tensor's own shape cannot be {}", shape);
    return shape;
  });
}

Tensor DecodeTensor(std::string_view bytes) {
  const DType type = DecodeTensorType(bytes);
  const Shape shape = DecodeTensorShape(bytes);
  const int64_t width = ByteWidth(type);
  Require(width > 0, Cause::kType, "XLA has no arrays of {}", type);
  const int64_t needed = MultiplySizes(shape.size(), width);
  if (needed == 0) return {type, shape.dims()};

  const std::string_view content = wire::FindBytes(bytes, TensorProto::kTensorContentFieldNumber);
  if (!content.empty()) {
    Require(std::ssize(content) == needed, "a {}{} tensor takes {} bytes, but has {}", type, shape,
            needed, content.size());
    return Tensor::View(type, shape.dims(), content);
  }

  // A short list is completed with its last element, or with zeros if it is empty.
  std::string spare;
  const std::string_view listed = wire::Parsing("a tensor", [&] {
                                    return ListedElements(bytes, type, spare);
                                  }).substr(0, needed);
  const int64_t count = std::ssize(listed) / width;
  Require(count * width == std::ssize(listed), "a {} tensor ends inside an element", type);
  if (spare.empty() && (count == 1 || count == shape.size())) {
    return Tensor::View(type, shape.dims(), listed);
  }
  Tensor tensor(type, count > 1 ? shape.dims() : Dims());
  listed.copy(tensor.mutable_data(), listed.size());
  if (count <= 1) return tensor.Splat(shape.dims());
  for (int64_t i = count; i < tensor.size(); ++i) {
    listed.copy(tensor.mutable_data() + (i * width), width, listed.size() - width);
  }
  return tensor;
}

std::string EncodeTensor(const Tensor& tensor) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  WriteHeader(writer, tensor.type(), tensor.dims());
  const ElementField field = FieldOf(tensor.type());
  const std::string_view data = tensor.bytes();
  if (tensor.is_splat() && field.is_varint) {
    uint64_t bits = 0;
    std::memcpy(&bits, data.data(), data.size());
    writer.add_uint64(field.number, IsFloat(tensor.type()) ? bits : tensor.Int());
  } else if (!data.empty()) {
    writer.add_bytes(tensor.is_splat() ? field.number : TensorProto::kTensorContentFieldNumber,
                     data.data(), data.size());
  }
  return bytes;
}

std::string EncodeStringTensor(Ints dims, absl::Span<const std::string_view> values) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  WriteHeader(writer, DType::kString, dims);
  for (const std::string_view value : values) {
    writer.add_bytes(TensorProto::kStringValFieldNumber, value.data(), value.size());
  }
  return bytes;
}

}  // namespace trestle

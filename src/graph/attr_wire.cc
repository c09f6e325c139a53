#include "graph/attr_wire.h"

#include "absl/container/inlined_vector.h"
#include "base/wire.h"
#include "base/wire_builder.h"
#include "graph/tensor_wire.h"
#include "trestle/base/limits.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

using Kind = Attr::Kind;
using Value = proto::AttrValue;
using List = proto::AttrValue::ListValue;
using protozero::pbf_writer;
using wire::AddBytes;
template <typename T>
using Items = absl::InlinedVector<T, 8>;

template <typename Write>
std::string Encode(const Write& write) {
  std::string bytes;
  pbf_writer writer(bytes);
  write(writer);
  return bytes;
}

std::string Field(int field, std::string_view bytes) {
  return Encode([&](pbf_writer& writer) { AddBytes(writer, field, bytes); });
}

template <typename Write>
std::string EncodeList(const Write& write) {
  return Field(Value::kListFieldNumber, Encode(write));
}

std::string EncodeFunction(const FunctionName& function) {
  return Encode([&](pbf_writer& writer) {
    AddBytes(writer, proto::NameAttrList::kNameFieldNumber, function.name);
    for (const Attr* attr : function.attrs) {
      AddBytes(writer, proto::NameAttrList::kAttrFieldNumber,
               EncodeAttrEntry(attr->key(), attr->bytes()));
    }
  });
}

}  // namespace

std::string EncodeAttrEntry(std::string_view key, std::string_view value) {
  return Encode([&](pbf_writer& writer) {
    AddBytes(writer, proto::AttrEntry::kKeyFieldNumber, key);
    AddBytes(writer, proto::AttrEntry::kValueFieldNumber, value);
  });
}

const Attr& AttrDecoder::Entry(std::string_view entry) {
  return Decode(wire::FindBytes(entry, proto::AttrEntry::kKeyFieldNumber),
                wire::FindBytes(entry, proto::AttrEntry::kValueFieldNumber));
}

template <typename T>
void AttrDecoder::SetItems(Attr& attr, Kind kind, absl::Span<const T> items) {
  if (items.empty()) return;
  attr.kind_ = kind;
  attr.items_ = arena_.Copy(items).data();
  attr.count_ = static_cast<uint32_t>(items.size());
}

const Attr& AttrDecoder::Decode(std::string_view key, std::string_view value) {
  Attr& attr = *arena_.New<Attr>();
  attr.key_ = key;
  attr.bytes_ = value;
  const auto set = [&]<typename T>(Kind kind, const T& item) {
    attr.is_list_ = false;
    SetItems(attr, kind, absl::Span<const T>(&item, 1));
  };
  for (wire::Reader reader(value); reader.Next();) {
    switch (reader.key()) {
      case wire::Bytes(Value::kListFieldNumber):
        ReadList(attr, reader.Bytes());
        break;
      case wire::Bytes(Value::kSFieldNumber):
        set(Kind::kString, reader.Bytes());
        break;
      case wire::Varint(Value::kIFieldNumber):
        set(Kind::kInt, reader.get_int64());
        break;
      case wire::Fixed32(Value::kFFieldNumber):
        set(Kind::kFloat, reader.get_float());
        break;
      case wire::Varint(Value::kBFieldNumber):
        set(Kind::kBool, reader.Bool());
        break;
      case wire::Varint(Value::kTypeFieldNumber):
        set(Kind::kType, DTypeFromNumber(reader.get_int64()));
        break;
      case wire::Bytes(Value::kShapeFieldNumber):
        set(Kind::kShape, reader.Bytes());
        break;
      case wire::Bytes(Value::kTensorFieldNumber):
        set(Kind::kTensor, reader.Bytes());
        break;
      case wire::Bytes(Value::kPlaceholderFieldNumber):
        set(Kind::kPlaceholder, reader.Bytes());
        break;
      case wire::Bytes(Value::kFuncFieldNumber):
        set(Kind::kFunction, ReadFunction(reader.Bytes()));
        break;
      default:
        reader.skip();
    }
  }
  return attr;
}

void AttrDecoder::ReadList(Attr& attr, std::string_view list) {
  Items<std::string_view> strings;
  Items<std::string_view> shapes;
  Items<std::string_view> tensors;
  Items<int64_t> integers;
  Items<float> reals;
  Items<bool> booleans;
  Items<DType> types;
  Items<FunctionName> functions;
  const auto add_number = [&](int field, int64_t number) {
    if (field == List::kIFieldNumber) integers.push_back(number);
    if (field == List::kBFieldNumber) booleans.push_back(number != 0);
    if (field == List::kTypeFieldNumber) types.push_back(DTypeFromNumber(number));
  };
  for (wire::Reader reader(list); reader.Next();) {
    const auto field = static_cast<int>(reader.tag());
    switch (reader.key()) {
      case wire::Bytes(List::kSFieldNumber):
        strings.push_back(reader.Bytes());
        break;
      case wire::Bytes(List::kIFieldNumber):
      case wire::Bytes(List::kBFieldNumber):
      case wire::Bytes(List::kTypeFieldNumber):
        for (const int64_t number : reader.get_packed_int64()) add_number(field, number);
        break;
      case wire::Varint(List::kIFieldNumber):
      case wire::Varint(List::kBFieldNumber):
      case wire::Varint(List::kTypeFieldNumber):
        add_number(field, reader.get_int64());
        break;
      case wire::Bytes(List::kFFieldNumber):
        for (const float real : reader.get_packed_float()) reals.push_back(real);
        break;
      case wire::Fixed32(List::kFFieldNumber):
        reals.push_back(reader.get_float());
        break;
      case wire::Bytes(List::kShapeFieldNumber):
        shapes.push_back(reader.Bytes());
        break;
      case wire::Bytes(List::kTensorFieldNumber):
        tensors.push_back(reader.Bytes());
        break;
      case wire::Bytes(List::kFuncFieldNumber):
        functions.push_back(ReadFunction(reader.Bytes()));
        break;
      default:
        reader.skip();
    }
  }
  attr.is_list_ = true;
  attr.kind_ = Kind::kNone;
  attr.count_ = 0;
  SetItems<std::string_view>(attr, Kind::kString, strings);
  SetItems<int64_t>(attr, Kind::kInt, integers);
  SetItems<float>(attr, Kind::kFloat, reals);
  SetItems<bool>(attr, Kind::kBool, booleans);
  SetItems<DType>(attr, Kind::kType, types);
  SetItems<std::string_view>(attr, Kind::kShape, shapes);
  SetItems<std::string_view>(attr, Kind::kTensor, tensors);
  SetItems<FunctionName>(attr, Kind::kFunction, functions);
}

FunctionName AttrDecoder::ReadFunction(std::string_view bytes) {
  Require(++depth_ <= kMaxNesting, Cause::kLimit, "attributes are nested more than {} deep",
          kMaxNesting);
  FunctionName function;
  Items<const Attr*> attrs;
  for (wire::Reader reader(bytes); reader.Next();) {
    if (reader.key() == wire::Bytes(proto::NameAttrList::kNameFieldNumber)) {
      function.name = reader.Bytes();
    } else if (reader.key() == wire::Bytes(proto::NameAttrList::kAttrFieldNumber)) {
      attrs.push_back(&Entry(reader.Bytes()));
    } else {
      reader.skip();
    }
  }
  --depth_;
  function.attrs = arena_.Copy(attrs);
  return function;
}

AttrValue AttrValue::String(std::string_view value) {
  return AttrValue(Field(Value::kSFieldNumber, value));
}

AttrValue AttrValue::Int(int64_t value) {
  return AttrValue(Encode([&](pbf_writer& out) { out.add_int64(Value::kIFieldNumber, value); }));
}

AttrValue AttrValue::Float(float value) {
  return AttrValue(Encode([&](pbf_writer& out) { out.add_float(Value::kFFieldNumber, value); }));
}

AttrValue AttrValue::Bool(bool value) {
  return AttrValue(Encode([&](pbf_writer& out) { out.add_bool(Value::kBFieldNumber, value); }));
}

AttrValue AttrValue::Type(DType value) {
  return AttrValue(Encode(
      [&](pbf_writer& out) { out.add_enum(Value::kTypeFieldNumber, static_cast<int>(value)); }));
}

AttrValue AttrValue::OfShape(const Shape& value) {
  return AttrValue(Field(Value::kShapeFieldNumber, EncodeShape(value)));
}

AttrValue AttrValue::OfTensor(const Tensor& value) {
  return AttrValue(Field(Value::kTensorFieldNumber, EncodeTensor(value)));
}

AttrValue AttrValue::StringTensor(Ints dims, absl::Span<const std::string_view> values) {
  return AttrValue(Field(Value::kTensorFieldNumber, EncodeStringTensor(dims, values)));
}

AttrValue AttrValue::Placeholder(std::string_view name) {
  return AttrValue(Field(Value::kPlaceholderFieldNumber, name));
}

AttrValue AttrValue::Function(std::string_view name, Attrs attrs) {
  return AttrValue(Field(Value::kFuncFieldNumber, EncodeFunction({name, attrs})));
}

AttrValue AttrValue::Strings(absl::Span<const std::string_view> values) {
  return AttrValue(EncodeList([&](pbf_writer& out) {
    for (const std::string_view value : values) AddBytes(out, List::kSFieldNumber, value);
  }));
}

AttrValue AttrValue::Integers(Ints values) {
  return AttrValue(
      EncodeList([&](pbf_writer& out) { wire::AddInts(out, List::kIFieldNumber, values); }));
}

AttrValue AttrValue::Floats(absl::Span<const float> values) {
  return AttrValue(EncodeList([&](pbf_writer& out) {
    out.add_packed_float(List::kFFieldNumber, values.begin(), values.end());
  }));
}

AttrValue AttrValue::Types(absl::Span<const DType> values) {
  return AttrValue(EncodeList([&](pbf_writer& out) {
    protozero::packed_field_enum packed(out, List::kTypeFieldNumber);
    for (const DType value : values) packed.add_element(static_cast<int>(value));
  }));
}

AttrValue AttrValue::Shapes(absl::Span<const Shape> values) {
  return AttrValue(EncodeList([&](pbf_writer& out) {
    for (const Shape& value : values) AddBytes(out, List::kShapeFieldNumber, EncodeShape(value));
  }));
}

AttrValue AttrValue::Functions(absl::Span<const FunctionName> values) {
  return AttrValue(EncodeList([&](pbf_writer& out) {
    for (const FunctionName& value : values) {
      AddBytes(out, List::kFuncFieldNumber, EncodeFunction(value));
    }
  }));
}

}  // namespace trestle

#include "trestle/graph/attr.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "graph/tensor_wire.h"
#include "trestle/base/error.h"

namespace trestle {
namespace {

std::string KindName(Attr::Kind kind, bool list) {
  constexpr std::array<std::string_view, 10> kNames = {"nothing",     "string", "int",   "float",
                                                       "bool",        "type",   "shape", "tensor",
                                                       "placeholder", "func"};
  const std::string_view name = kNames[static_cast<int>(kind)];
  return list ? Format("list({})", name) : std::string(name);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kShown = 60;
  return Format("\"{}{}\"", absl::CEscape(std::string(text.substr(0, kShown))),
                text.size() > kShown ? "..." : "");
}

std::string TensorText(std::string_view bytes) {
  const DType type = DecodeTensorType(bytes);
  return ByteWidth(type) > 0 ? ToString(DecodeTensor(bytes))
                             : Format("{}{}", type, DecodeTensorShape(bytes));
}

}  // namespace

void Attr::WrongKind(Kind wanted, bool list) const {
  Fail("attribute {} holds {}, where {} is needed", key_, KindName(kind_, is_list_),
       KindName(wanted, list));
}

Shape Attr::shape() const { return DecodeShape(One<std::string_view>(Kind::kShape)); }
Tensor Attr::tensor() const { return DecodeTensor(One<std::string_view>(Kind::kTensor)); }
DType Attr::tensor_type() const { return DecodeTensorType(One<std::string_view>(Kind::kTensor)); }
Shape Attr::tensor_shape() const { return DecodeTensorShape(One<std::string_view>(Kind::kTensor)); }

std::vector<Shape> Attr::shapes() const {
  std::vector<Shape> shapes;
  for (const std::string_view bytes : List<std::string_view>(Kind::kShape)) {
    shapes.push_back(DecodeShape(bytes));
  }
  return shapes;
}

std::string Attr::ItemText(size_t index) const {
  const auto view = [&] { return static_cast<const std::string_view*>(items_)[index]; };
  switch (kind_) {
    case Kind::kString:
      return Quoted(view());
    case Kind::kInt:
      return std::to_string(static_cast<const int64_t*>(items_)[index]);
    case Kind::kFloat:
      return Format("{}", static_cast<const float*>(items_)[index]);
    case Kind::kBool:
      return static_cast<const bool*>(items_)[index] ? "true" : "false";
    case Kind::kType:
      return std::string(ToString(static_cast<const DType*>(items_)[index]));
    case Kind::kShape:
      return ToString(DecodeShape(view()));
    case Kind::kTensor:
      return TensorText(view());
    case Kind::kPlaceholder:
      return Format("${}", view());
    case Kind::kFunction:
      return Format("@{}", callees()[index].name);
    case Kind::kNone:
      break;
  }
  return "";
}

std::string ToString(const Attr& attr) {
  std::string text;
  try {
    for (size_t i = 0; i < attr.size(); ++i) text += (i > 0 ? "," : "") + attr.ItemText(i);
  } catch (const Error& error) {
    text = Format("<{}>", error.diagnostics().front().message);
  }
  return attr.is_list() ? "[" + text + "]" : text;
}

}  // namespace trestle

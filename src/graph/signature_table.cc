#include "graph/signature_table.h"

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "base/wire.h"
#include "graph/attr_wire.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

using proto::OpDef;

// It holds no pointers, which the loader would have to patch in every process.
struct Entry {
  uint32_t start;
  uint16_t op_size;
  uint16_t op_def_size;
};

#include "graph/signatures.inc"

std::string_view OpOf(const Entry& entry) { return {kRows + entry.start, entry.op_size}; }
std::string_view OpDefOf(const Entry& entry) {
  return {kRows + entry.start + entry.op_size, entry.op_def_size};
}

Signature::Arg DecodeArg(std::string_view bytes) {
  using Def = OpDef::ArgDef;
  Signature::Arg arg;
  for (wire::Reader reader(bytes); reader.Next();) {
    switch (reader.key()) {
      case wire::Bytes(Def::kNameFieldNumber):
        arg.name = reader.Bytes();
        break;
      case wire::Bytes(Def::kTypeAttrFieldNumber):
        arg.type_attr = reader.Bytes();
        break;
      case wire::Bytes(Def::kNumberAttrFieldNumber):
        arg.count_attr = reader.Bytes();
        break;
      case wire::Bytes(Def::kTypeListAttrFieldNumber):
        arg.type_list_attr = reader.Bytes();
        break;
      case wire::Varint(Def::kTypeFieldNumber):
        arg.type = DTypeFromNumber(reader.get_int64());
        break;
      case wire::Varint(Def::kIsRefFieldNumber):
        arg.is_ref = reader.Bool();
        break;
      default:
        reader.skip();
    }
  }
  return arg;
}

Signature::AttrRule DecodeAttrRule(std::string_view bytes, Arena& arena) {
  using Def = OpDef::AttrDef;
  const std::string_view name = wire::FindBytes(bytes, Def::kNameFieldNumber);
  const auto value = [&](int field) {
    const std::string_view found = wire::FindBytes(bytes, field);
    return found.empty() ? nullptr : &AttrDecoder(arena).Decode(name, found);
  };
  return {.name = name,
          .kind = wire::FindBytes(bytes, Def::kTypeFieldNumber),
          .fallback = value(Def::kDefaultValueFieldNumber),
          .allowed = value(Def::kAllowedValuesFieldNumber),
          .minimum = wire::FindInteger(bytes, Def::kMinimumFieldNumber),
          .has_minimum = wire::FindInteger(bytes, Def::kHasMinimumFieldNumber) != 0};
}

}  // namespace

const Signature* BuiltInSignature(std::string_view op) {
  const Entry* found = std::ranges::lower_bound(kBuiltIn, op, {}, OpOf);
  if (found == std::end(kBuiltIn) || OpOf(*found) != op) return nullptr;

  // Each is decoded on first use. Never destroyed, since a static Graph may outlive any other.
  struct Decoded {
    std::mutex mutex;
    Arena arena;
    std::array<const Signature*, std::size(kBuiltIn)> signatures{};
  };
  static Decoded& decoded = *std::make_unique<Decoded>().release();
  const std::scoped_lock lock(decoded.mutex);
  const Signature*& known = decoded.signatures[found - std::begin(kBuiltIn)];
  if (known == nullptr) {
    Signature& signature = DecodeSignature(OpDefOf(*found), decoded.arena);
    signature.name = OpOf(*found);
    known = &signature;
  }
  return known;
}

Signature& DecodeSignature(std::string_view op_def, Arena& arena) {
  Signature& signature = *arena.New<Signature>();
  std::vector<Signature::Arg> inputs;
  std::vector<Signature::Arg> outputs;
  std::vector<Signature::AttrRule> attrs;
  for (wire::Reader reader(op_def); reader.Next();) {
    switch (reader.key()) {
      case wire::Bytes(OpDef::kNameFieldNumber):
        signature.name = reader.Bytes();
        break;
      case wire::Bytes(OpDef::kInputArgFieldNumber):
        inputs.push_back(DecodeArg(reader.Bytes()));
        break;
      case wire::Bytes(OpDef::kOutputArgFieldNumber):
        outputs.push_back(DecodeArg(reader.Bytes()));
        break;
      case wire::Bytes(OpDef::kAttrFieldNumber):
        attrs.push_back(DecodeAttrRule(reader.Bytes(), arena));
        break;
      case wire::Varint(OpDef::kIsStatefulFieldNumber):
        signature.stateful = reader.Bool();
        break;
      default:
        reader.skip();
    }
  }
  signature.inputs = arena.Copy(inputs);
  signature.outputs = arena.Copy(outputs);
  signature.attrs = arena.Copy(attrs);
  return signature;
}

}  // namespace trestle

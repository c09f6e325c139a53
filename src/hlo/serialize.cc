// Writes an HloModuleProto. A message starts with its length, so a first pass numbers and measures
// the instructions, and a second streams them out.
#include <array>
#include <charconv>
#include <string>
#include <vector>

#include "base/wire_output.h"
#include "hlo/ir.h"
#include "hlo/serialize_attributes.h"
#include "trestle/base/error.h"
#include "trestle/base/limits.h"
#include "trestle/hlo.pb.h"

namespace trestle::hlo {
namespace {

using enum Opcode;
using Field = proto::HloInstructionProto;
using wire::Counter;
using wire::WriteBytes;
using wire::WriteHeader;
using wire::WriteNumber;

struct ElementEncoding {
  proto::PrimitiveType primitive;
  int literal_field;
  bool is_varint = false;
};

ElementEncoding EncodingOf(DType type) {
  using Literal = proto::LiteralProto;
  switch (type) {
    case DType::kBool:
      return {proto::PRED, Literal::kPredsFieldNumber, true};
    case DType::kI4:
      return {proto::S4, Literal::kS4SFieldNumber};
    case DType::kI8:
      return {proto::S8, Literal::kS8SFieldNumber};
    case DType::kI16:
      return {proto::S16, Literal::kS16SFieldNumber};
    case DType::kI32:
      return {proto::S32, Literal::kS32SFieldNumber, true};
    case DType::kI64:
      return {proto::S64, Literal::kS64SFieldNumber, true};
    case DType::kU4:
      return {proto::U4, Literal::kU4SFieldNumber};
    case DType::kU8:
      return {proto::U8, Literal::kU8SFieldNumber};
    case DType::kU16:
      return {proto::U16, Literal::kU16SFieldNumber};
    case DType::kU32:
      return {proto::U32, Literal::kU32SFieldNumber, true};
    case DType::kU64:
      return {proto::U64, Literal::kU64SFieldNumber, true};
    case DType::kF16:
      return {proto::F16, Literal::kF16SFieldNumber};
    case DType::kBF16:
      return {proto::BF16, Literal::kBf16SFieldNumber};
    case DType::kF32:
      return {proto::F32, Literal::kF32SFieldNumber};
    case DType::kF64:
      return {proto::F64, Literal::kF64SFieldNumber};
    case DType::kC64:
      return {proto::C64, Literal::kC64SFieldNumber};
    case DType::kC128:
      return {proto::C128, Literal::kC128SFieldNumber};
    case DType::kF8E5M2:
      return {proto::F8E5M2, Literal::kF8E5M2SFieldNumber};
    case DType::kF8E4M3FN:
      return {proto::F8E4M3FN, Literal::kF8E4M3FnsFieldNumber};
    case DType::kF8E4M3FNUZ:
      return {proto::F8E4M3FNUZ, Literal::kF8E4M3FnuzsFieldNumber};
    case DType::kF8E4M3B11FNUZ:
      return {proto::F8E4M3B11FNUZ, Literal::kF8E4M3B11FnuzsFieldNumber};
    case DType::kF8E5M2FNUZ:
      return {proto::F8E5M2FNUZ, Literal::kF8E5M2FnuzsFieldNumber};
    default:
      Fail(Cause::kInternal, "XLA has no type {}", type);
  }
}

class Writer {
 public:
  explicit Writer(const ModuleData& module)
      : module_(module),
        shapes_(module.types.size()),
        ids_(module.instructions.size()),
        positions_(module.computations.size()) {
    for (size_t i = 0; i < module.written.size(); ++i)
      positions_[static_cast<size_t>(module.written[i])] = i + 1;
    head_ = Head();
    size_ = head_.size();
    for (const ComputationId id : module.written) Measure(id);
    Require(size_ <= kMaxFileBytes, Cause::kLimit,
            "the module takes {} bytes, more than a protocol buffer holds", size_);
  }

  size_t size() const { return size_; }

  void Write(wire::Stream& out) {
    out.Raw(head_);
    std::string_view attributes = attributes_;
    uint32_t count = 0;
    for (size_t i = 0; i < module_.written.size(); ++i) {
      const ComputationId id = module_.written[i];
      WriteHeader(out, proto::HloModuleProto::kComputationsFieldNumber, computation_sizes_[i]);
      for (const InstructionId member : module_.computation(id).order) {
        const Sizes sizes = sizes_[count];
        ids_[static_cast<size_t>(member)] = ++count;
        WriteHeader(out, proto::HloComputationProto::kInstructionsFieldNumber, sizes.all);
        PutInstruction(out, member, attributes.substr(0, sizes.attributes));
        attributes.remove_prefix(sizes.attributes);
      }
      PutComputationFields(out, id);
    }
  }

 private:
  struct Sizes {
    uint32_t all;
    uint32_t attributes;
  };

  [[gnu::noinline]] const std::string& ShapeBytes(const Type& type) {
    using Proto = proto::ShapeProto;
    std::string& bytes = shapes_[type.id];
    if (!bytes.empty()) return bytes;
    Message shape(bytes);
    if (!IsArray(type)) {
      shape.add_enum(Proto::kElementTypeFieldNumber,
                     type.kind == Type::Kind::kTuple ? proto::TUPLE : proto::TOKEN);
      for (const Type* part : type.parts)
        shape.add_message(Proto::kTupleShapesFieldNumber, ShapeBytes(*part));
      return bytes;
    }
    shape.add_enum(Proto::kElementTypeFieldNumber, EncodingOf(type.element).primitive);
    AddInts(shape, Proto::kDimensionsFieldNumber, type.shape.dims());
    Dims minor_to_major;
    Dims dynamic;
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      minor_to_major.push_back(type.shape.rank() - 1 - axis);
      dynamic.push_back(HasAxis(type.dynamic_axes, axis) ? 1 : 0);
    }
    std::string layout_bytes;
    Message layout(layout_bytes);
    AddInts(layout, proto::LayoutProto::kMinorToMajorFieldNumber, minor_to_major);
    shape.add_message(Proto::kLayoutFieldNumber, layout_bytes);
    AddInts(shape, Proto::kIsDynamicDimensionFieldNumber, dynamic);
    return bytes;
  }

  // All fields of the module but its computations.
  std::string Head() {
    using Proto = proto::HloModuleProto;
    std::string bytes;
    Message head(bytes);
    head.add_string(Proto::kNameFieldNumber, module_.name);
    head.add_string(Proto::kEntryComputationNameFieldNumber,
                    ComputationName(module_, module_.written.size()));
    head.add_uint64(Proto::kEntryComputationIdFieldNumber, module_.written.size());
    {
      using Program = proto::ProgramShapeProto;
      const Computation& entry = module_.computation(kEntry);
      Message program(head, Proto::kHostProgramShapeFieldNumber);
      for (const InstructionId id : entry.parameters)
        program.add_message(Program::kParametersFieldNumber, ShapeBytes(module_.type(id)));
      program.add_message(Program::kResultFieldNumber, ShapeBytes(module_.type(entry.root)));
      for (const std::string_view name : module_.parameter_names)
        AddBytes(program, Program::kParameterNamesFieldNumber, name);
    }
    {
      using Aliases = proto::HloInputOutputAliasProto;
      using Entry = Aliases::AliasEntryProto;
      Message aliases(head, Proto::kInputOutputAliasFieldNumber);
      for (const Alias& alias : module_.aliases) {
        Message entry(aliases, Aliases::kEntriesFieldNumber);
        AddInts(entry, Entry::kOutputShapeIndexFieldNumber, alias.result_index);
        entry.add_int64(Entry::kParameterNumberFieldNumber, alias.parameter);
        AddInts(entry, Entry::kParameterShapeIndexFieldNumber, alias.parameter_index);
        entry.add_enum(Entry::kKindFieldNumber, Aliases::MAY_ALIAS);
      }
    }
    return bytes;
  }

  void AddPlacement(Message& out, InstructionId id) const {
    if (const auto found = module_.shardings.find(id); found != module_.shardings.end()) {
      AddBytes(out, Field::kShardingFieldNumber, found->second);
    }
    if (const auto found = module_.replication.find(id); found != module_.replication.end()) {
      Message replication(out, Field::kParameterReplicationFieldNumber);
      AddInts(replication, proto::ParameterReplication::kReplicatedAtLeafBuffersFieldNumber,
              Dims(found->second.begin(), found->second.end()));
    }
  }

  void Measure(ComputationId id) {
    const bool has_placements = !module_.shardings.empty() || !module_.replication.empty();
    Message attributes(attributes_);
    Counter headers;
    size_t size = 0;
    for (const InstructionId member : module_.computation(id).order) {
      ids_[static_cast<size_t>(member)] = sizes_.size() + 1;
      const size_t start = attributes_.size();
      AddAttributes(attributes, module_.instructions[member]);
      if (has_placements) AddPlacement(attributes, member);
      const std::string_view own = std::string_view(attributes_).substr(start);
      Counter counter;
      PutInstruction(counter, member, own);
      sizes_.push_back({static_cast<uint32_t>(counter.size()), static_cast<uint32_t>(own.size())});
      WriteHeader(headers, proto::HloComputationProto::kInstructionsFieldNumber, counter.size());
      size += counter.size();
    }
    PutComputationFields(headers, id);
    computation_sizes_.push_back(size + headers.size());
    WriteHeader(headers, proto::HloModuleProto::kComputationsFieldNumber,
                computation_sizes_.back());
    size_ += size + headers.size();
  }

  template <typename Out>
  void PutComputationFields(Out& out, ComputationId id) const {
    using Proto = proto::HloComputationProto;
    const size_t position = positions_[static_cast<size_t>(id)];
    WriteBytes(out, Proto::kNameFieldNumber, ComputationName(module_, position));
    WriteNumber(out, Proto::kIdFieldNumber, position);
    WriteNumber(out, Proto::kRootIdFieldNumber, IdOf(module_.computation(id).root));
  }

  template <typename Out>
  [[gnu::flatten]] void PutInstruction(Out& out, InstructionId id, std::string_view attributes) {
    const Instruction& it = module_.instructions[id];
    std::array<char, 12> name = {'v'};
    const char* const name_end = std::to_chars(&name[1], name.data() + name.size(), IdOf(id)).ptr;
    WriteBytes(out, Field::kNameFieldNumber, std::string_view(name.data(), name_end - name.data()));
    WriteBytes(out, Field::kOpcodeFieldNumber, it.info().name);
    const std::string& shape =
        shapes_[it.type->id].empty() ? ShapeBytes(*it.type) : shapes_[it.type->id];
    WriteBytes(out, Field::kShapeFieldNumber, shape);
    if (const Builder::Origin& origin = module_.origins[it.origin]; !origin.node.empty()) {
      out.Message(Field::kMetadataFieldNumber, [&](auto& metadata) {
        WriteBytes(metadata, proto::OpMetadata::kOpTypeFieldNumber, origin.op);
        WriteBytes(metadata, proto::OpMetadata::kOpNameFieldNumber, origin.scope, origin.node);
      });
    }
    WriteNumber(out, Field::kIdFieldNumber, IdOf(id));
    if (it.operand_count != 0) {
      out.Message(Field::kOperandIdsFieldNumber, [&](auto& list) {
        for (const InstructionId operand : it.operands()) list.Number(IdOf(operand));
      });
    }
    for (const ComputationId callee : it.attributes->called) {
      WriteNumber(out, Field::kCalledComputationIdsFieldNumber,
                  positions_[static_cast<size_t>(callee)]);
    }
    out.Raw(attributes);
    if (it.opcode == kConstant) PutLiteral(out, shape, *it.as<LiteralAttributes>().literal);
  }

  template <typename Out>
  [[gnu::noinline]] static void PutLiteral(Out& out, std::string_view shape, const Tensor& tensor) {
    const ElementEncoding encoding = EncodingOf(tensor.type());
    const auto put_elements = [&](auto& elements) {
      if (!encoding.is_varint) return elements.Raw(tensor.bytes());
      for (int64_t i = 0; i < tensor.size(); ++i) elements.Number(tensor.Int(i));
    };
    Counter elements;
    put_elements(elements);
    const auto put_start = [&](auto& literal) {
      WriteBytes(literal, proto::LiteralProto::kShapeFieldNumber, shape);
      WriteHeader(literal, encoding.literal_field, elements.size());
    };
    Counter start;
    put_start(start);
    WriteHeader(out, Field::kLiteralFieldNumber, start.size() + elements.size());
    put_start(out);
    put_elements(out);
  }

  // A shared constant has another id in each computation that lists it.
  uint32_t IdOf(InstructionId id) const { return ids_[static_cast<size_t>(id)]; }

  const ModuleData& module_;
  std::vector<std::string> shapes_;  // By type id.
  std::vector<uint32_t> ids_;
  std::vector<size_t> positions_;  // Of computations among those written, from one.
  std::string head_;
  std::string attributes_;  // Of all instructions, in the order written.
  std::vector<Sizes> sizes_;
  std::vector<size_t> computation_sizes_;
  size_t size_ = 0;
};

}  // namespace

void Module::Serialize(Sink sink) const {
  Writer writer(*data_);
  wire::WriteTo(writer, sink);
}

std::string Module::Serialize() const {
  Writer writer(*data_);
  return wire::WriteToString(writer, writer.size());
}

}  // namespace trestle::hlo

#include "trestle/hlo/builder.h"

#include <algorithm>
#include <bit>
#include <cctype>

#include "base/string_map.h"
#include "hlo/derive.h"
#include "hlo/dynamic.h"
#include "hlo/state.h"
#include "trestle/base/error.h"

namespace trestle::hlo {
namespace {

// A larger constant is written once, and passed to the loops and branches that use it.
constexpr size_t kMaxSharedBytes = 256;

Instruction Draft(Builder::State& state, Opcode opcode, ValueSpan operands,
                  const Details& details) {
  ModuleData& module = state.module;
  if (!state.origin_is_stored) {
    module.origins.Add(state.origin);
    state.origin_is_stored = true;
  }
  Require(operands.size() <= kMaxOperands, Cause::kLimit, "an instruction has too many operands");
  const auto ids = module.arena.NewArray<InstructionId>(operands.size());
  uint32_t varying = InfoOf(opcode).nature >= Nature::kOpaque ? 1 : 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    ids[i] = operands[i].id();
    varying |= module.instructions[ids[i]].varying;
  }
  return {.type = details.type,
          .attributes = details.attributes,
          .operand_ids = ids.data(),
          .operand_count = static_cast<uint32_t>(ids.size()),
          .varying = varying,
          .opcode = opcode,
          .number = details.number,
          .origin = static_cast<uint32_t>(module.origins.size() - 1),
          .block = state.block};
}

// Moves a new instruction out of the block that happens to be open.
Value MoveTo(ComputationId block, Value value) {
  StateOf(value).module.instructions[value.id()].block = block;
  return value;
}

Value NewLiteral(Builder& builder, const Type& type, Tensor tensor, Value scalar = {}) {
  Builder::State& state = builder.state();
  const Tensor& literal = state.module.literals.emplace_back(std::move(tensor));
  const Details details{.type = &type, .attributes = state.Keep(LiteralAttributes{{}, &literal})};
  return scalar ? state.Append(Opcode::kBroadcast, {scalar}, details)
                : state.Append(Opcode::kConstant, {}, details);
}

// `bytes` hold every element, or one for all.
Value Shared(Builder& builder, const Type& type, std::string_view bytes) {
  Builder::State& state = builder.state();
  const size_t hash = StringHash()(bytes);
  if (const auto found = state.constants.find({hash, &type, bytes});
      found != state.constants.end()) {
    return {&type, found->second};
  }
  Value scalar;
  if (type.size != 1 && std::ssize(bytes) == ByteWidth(type.element)) {
    scalar = Shared(builder, builder.ArrayType(type.element, {}), bytes);
  }
  bytes = builder.Keep(bytes);
  const Tensor tensor = Tensor::View(type.element, type.shape.dims(), type.size == 0 ? "" : bytes);
  const Value value = MoveTo(kEverywhere, NewLiteral(builder, type, tensor, scalar));
  state.constants.emplace(ConstantKey{hash, &type, bytes}, value.id());
  return value;
}

// Lists the computation after all that it calls. Recurses only as deep as blocks nest.
void ListCalleesFirst(ModuleData& module, ComputationId id, std::vector<bool>& listed) {
  if (listed[static_cast<size_t>(id)]) return;
  listed[static_cast<size_t>(id)] = true;
  for (const ComputationId callee : module.computation(id).callees) {
    ListCalleesFirst(module, callee, listed);
  }
  module.written.push_back(id);
}

// Done last, so that abandoned blocks use up no ids.
void NumberChannels(ModuleData& module) {
  int32_t channels = 0;
  for (const ComputationId id : module.written) {
    for (const InstructionId effect : module.computation(id).effects) {
      Instruction& instruction = module.instructions[effect];
      if (instruction.opcode == Opcode::kSendDone || instruction.opcode == Opcode::kReceiveDone) {
        instruction.number = module.instructions[instruction.operands()[0]].number;
      } else if (instruction.may_have_channel() && instruction.number != 0) {
        instruction.number = ++channels;
      }
    }
  }
}

// XLA's parser takes these characters in a name.
std::string Identifier(std::string_view text) {
  std::string name(text);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return !name.empty() && (std::isalpha(name[0]) != 0 || name[0] == '_') ? name : "_" + name;
}

}  // namespace

Value Builder::State::Append(Opcode opcode, ValueSpan operands, const Details& details) {
  return {details.type, module.instructions.Add(Draft(*this, opcode, operands, details))};
}

Value Builder::State::Emit(Opcode opcode, ValueSpan operands, const Details& details) {
  if (std::ranges::any_of(operands, [](Value operand) { return operand.is_dynamic(); }) &&
      opcode != Opcode::kTuple && opcode != Opcode::kSetDimensionSize &&
      opcode != Opcode::kGetDimensionSize) {
    return EmitDynamic(opcode, operands, details);
  }
  Instruction instruction = Draft(*this, opcode, operands, details);
  instruction.type = &DeriveType(instruction, module, module.types);
  const InstructionId id = module.instructions.Add(instruction);
  if (InfoOf(opcode).nature == Nature::kEffect ||
      (opcode == Opcode::kCustomCall && instruction.as<CustomCallAttributes>().has_side_effect) ||
      std::ranges::any_of(instruction.attributes->called, [&](ComputationId callee) {
        return !module.computation(callee).effects.empty();
      })) {
    module.computation(block).effects.push_back(id);
  }
  return {instruction.type, id};
}

Builder::Builder(std::string_view module_name) : state_(std::make_unique<State>(this)) {
  state_->module.name = Identifier(module_name);
  state_->module.origins.Add({});
  state_->module.computations.push_back({.role = "main"});
}

Builder::~Builder() = default;

const Type& Builder::ArrayType(DType element, Ints dims, uint64_t dynamic_axes) {
  return state_->module.types.Array(element, dims, dynamic_axes);
}
const Type& Builder::TupleType(TypeSpan parts) { return state_->module.types.Tuple(parts); }

Value Builder::Parameter(const Type& type, std::string_view name) {
  auto& parameters = state_->module.computation(kEntry).parameters;
  const Details details{.type = &type, .number = static_cast<int32_t>(parameters.size())};
  const Value parameter = MoveTo(kEntry, state_->Append(Opcode::kParameter, {}, details));
  parameters.push_back(parameter.id());
  state_->module.parameter_names.push_back(Keep(name));
  return parameter;
}

Value Builder::Unknown(const Type& type) {
  return state_->Append(Opcode::kPlaceholder, {}, {.type = &type});
}

Value SharedConstant(Builder& builder, const Tensor& tensor) {
  if (tensor.size() == 0) return builder.Scalar(tensor.type(), 0, tensor.dims());
  return Shared(builder, builder.ArrayType(tensor.type(), tensor.dims()), tensor.bytes());
}

Value Builder::Constant(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes();
  if (bytes.size() <= kMaxSharedBytes) return SharedConstant(*this, tensor);
  const Type& type = ArrayType(tensor.type(), tensor.dims());
  const size_t width = ByteWidth(type.element);
  if (bytes.starts_with(bytes.substr(width))) return Shared(*this, type, bytes.substr(0, width));
  return MoveTo(kEntry, NewLiteral(*this, type, tensor.Retyped(type.element)));
}

Value Builder::Scalar(DType type, Term number, Ints dims) {
  if (number.value) return BroadcastTo(Convert(number.value, type), dims);
  const Type& array = ArrayType(type, dims);
  const std::tuple key(&array,
                       number.is_integer ? number.integer : std::bit_cast<int64_t>(number.real),
                       number.is_integer);
  if (const auto found = state_->numbers.find(key); found != state_->numbers.end())
    return {&array, found->second};
  Tensor element(array.element, {});
  if (number.is_integer) {
    element.SetInt(0, number.integer);
  } else {
    element.SetFloat(0, number.real);
  }
  const Value scalar = Shared(*this, array, element.bytes());
  state_->numbers.emplace(key, scalar.id());
  return scalar;
}

Value Builder::Vector(DType type, Ints values) {
  return Constant(Tensor::OfInts(StorageType(type), {std::ssize(values)}, values));
}

Value Builder::Iota(DType type, Ints dims, int64_t axis) {
  const Type& array = ArrayType(type, dims);
  axis = NormalizeAxis(axis, array.shape.rank());
  if (dims[axis] == 1 || array.size == 0) return Scalar(type, 0, dims);
  if (!kReals.contains(array.element)) return Convert(Iota(DType::kI32, dims, axis), type);
  const auto [entry, is_new] = state_->iotas.try_emplace(std::pair(&array, axis));
  if (is_new) {
    entry->second =
        MoveTo(kEverywhere, state_->Append(Opcode::kIota, {}, state_->Along({axis}, &array))).id();
  }
  return {&array, entry->second};
}

Value Builder::NewToken() { return state_->Emit(Opcode::kAfterAll, {}); }

void Builder::SetOrigin(const Origin& origin) {
  state_->origin = origin;
  state_->origin_is_stored = false;
}

Builder::Origin Builder::OriginOf(Value value) const {
  return state_->module.origins[InstructionOf(value).origin];
}

std::string_view Builder::Keep(std::string_view text) { return state_->module.arena.Keep(text); }

void Builder::KeepAlive(std::shared_ptr<const void> owner) {
  state_->module.owners.push_back(std::move(owner));
}

void Builder::SetSharding(Value value, std::string_view sharding) {
  state_->module.shardings[value.id()] = Keep(sharding);
}

void Builder::SetReplicated(Value parameter, const std::vector<bool>& leaves) {
  state_->module.replication[parameter.id()] = leaves;
}

Module Builder::Finish(Value root, absl::Span<const Alias> aliases) {
  ModuleData& module = state_->module;
  state_->Seal(kEntry, root);
  std::vector<bool> listed(module.computations.size());
  ListCalleesFirst(module, kEntry, listed);
  NumberChannels(module);
  module.aliases.assign(aliases.begin(), aliases.end());
  return Module(state_->owner);
}

}  // namespace trestle::hlo

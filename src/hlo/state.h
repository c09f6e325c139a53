// The inside of a Builder, for the functions that make instructions.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "hlo/ir.h"

namespace trestle::hlo {

class Evaluator;

// All of an instruction but its opcode and operands.
struct Details {
  const Type* type = nullptr;  // Where the operands leave it open.
  const Attributes* attributes = &kNoAttributes;
  int32_t number = 0;
};

// With its hash, so that a growing table need not visit the bytes again.
struct ConstantKey {
  size_t hash;
  const Type* type;
  std::string_view bytes;

  bool operator==(const ConstantKey&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const ConstantKey& key) {
    return H::combine(std::move(state), key.hash, key.type);
  }
};

struct Builder::State {
  explicit State(Builder* builder) : owner(std::make_shared<ModuleData>(builder)), module(*owner) {}

  // Adds an instruction to the current block, after checking it and deriving its type.
  Value Emit(Opcode opcode, ValueSpan operands, const Details& details = {});
  // The same, for one that is known to be right and to have `details.type`.
  Value Append(Opcode opcode, ValueSpan operands, const Details& details);

  template <typename T>
  const T* Keep(const T& attributes) {
    return module.arena.New(attributes);
  }
  template <typename T>
  absl::Span<const T> KeepAll(absl::Span<const T> items) {
    return module.arena.Copy(items);
  }
  Ints KeepInts(Ints values) { return KeepAll(values); }
  Attributes Common(Ints dimensions, absl::Span<const ComputationId> called = {}) {
    return {KeepInts(dimensions), KeepAll(called)};
  }
  Details Along(Ints dimensions, const Type* type = nullptr) {
    return {.type = type, .attributes = Keep(Common(dimensions))};
  }
  Value ValueOf(InstructionId id) const { return {&module.type(id), id}; }

  // Ends a block: lists what its root and its effects need. Fails on a value of another block.
  void Seal(ComputationId id, Value root);

  std::shared_ptr<ModuleData> owner;
  ModuleData& module;
  ComputationId block = kEntry;

  Origin origin;
  bool origin_is_stored = true;  // Many nodes make no instruction, so that waits for the first.

  // Small constants by type and bytes, and splats by type and the bytes of one element.
  absl::flat_hash_map<ConstantKey, InstructionId> constants;
  // Spares Scalar the conversion: by type, the bits of a bare number, and whether it is an integer.
  absl::flat_hash_map<std::tuple<const Type*, int64_t, bool>, InstructionId> numbers;
  absl::flat_hash_map<std::pair<const Type*, int64_t>, InstructionId> iotas;
  absl::flat_hash_map<std::pair<Combiner, DType>, ComputationId> combiners;

  // The number of the last walk that reached each instruction.
  std::vector<uint32_t> reached;
  uint32_t walks = 0;

  std::shared_ptr<Evaluator> evaluator;  // Made on first use.
};

inline Builder::State& StateOf(Value value) { return value.builder().state(); }
inline const Instruction& InstructionOf(Value value) {
  return StateOf(value).module.instructions[value.id()];
}
inline Value OperandOf(Value value, size_t operand = 0) {
  return StateOf(value).ValueOf(InstructionOf(value).operands()[operand]);
}
// The tensor of a small constant or of a splat; null for any other value.
inline const Tensor* SharedLiteral(Value value) {
  const Instruction& instruction = InstructionOf(value);
  if (instruction.block != kEverywhere || instruction.opcode == Opcode::kIota) return nullptr;
  return instruction.as<LiteralAttributes>().literal;
}

// A constant that every computation may use without being passed it, however large it is.
Value SharedConstant(Builder& builder, const Tensor& tensor);

}  // namespace trestle::hlo

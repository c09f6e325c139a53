// How a module is stored: one table of small instructions, and computations that list them.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/arena.h"
#include "hlo/opcode.h"
#include "hlo/types.h"
#include "trestle/hlo/builder.h"
#include "trestle/hlo/instructions.h"

namespace trestle::hlo {

inline constexpr ComputationId kEntry{0};
// The block of small constants, splats and iotas. Each computation that uses one lists it.
inline constexpr ComputationId kEverywhere{~0U};

// Attributes live in the module's arena. The opcode tells which of the structs they are.
struct Attributes {
  Ints dimensions;
  absl::Span<const ComputationId> called;
};
inline constexpr Attributes kNoAttributes;

// Of constants, and of the broadcasts that spell a splat.
struct LiteralAttributes : Attributes {
  const Tensor* literal = nullptr;
};
struct SliceAttributes : Attributes {
  Ints starts, limits, strides;
};
struct PadAttributes : Attributes {
  Ints low, high, interior;
};
// Of gathers and scatters, which mirror each other. The windows are the result or the updates.
struct IndexingAttributes : Attributes {
  Ints window_axes;     // Axes of the windows that run along the operand.
  Ints collapsed_axes;  // Axes of the operand that the windows leave out.
  Ints indexed_axes;    // The axis of the operand for each entry of an index.
  int64_t index_axis = 0;
  Ints slice_sizes;  // Gathers only.
  bool sorted = false;
  bool unique = false;
};
struct WindowAttributes : Attributes {
  absl::Span<const WindowAxis> window;
};
struct ConvAttributes : WindowAttributes {
  // Batch and feature, then the spatial axes; for the kernel, input and output feature first.
  Ints input_axes, kernel_axes, output_axes;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};
struct DotAttributes : Attributes {
  Ints lhs_contracting, rhs_contracting, lhs_batch, rhs_batch;
};
struct TriangularAttributes : Attributes {
  TriangularOptions options;
};
struct FftAttributes : Attributes {
  Ints lengths;
};
struct PrecisionAttributes : Attributes {
  int exponent_bits = 0;
  int mantissa_bits = 0;
};
struct CollectiveAttributes : Attributes {
  absl::Span<const Ints> groups;  // Of a permute: source and target.
  int64_t shards = 1;
};
struct TransferAttributes : Attributes {
  std::string_view rendezvous;
};
struct CustomCallAttributes : Attributes {
  std::string_view target, config;
  bool has_side_effect = false;
};

struct Instruction {
  const Type* type;
  const Attributes* attributes;
  InstructionId* operand_ids;
  uint32_t operand_count : 23;
  uint32_t varying : 1;  // Whether it depends on anything opaque.
  Opcode opcode : 8;
  // The opcode's one number, if any: a position, a channel, a flag, or an Order, Precision, FftKind
  // or RngAlgorithm.
  int32_t number;
  uint32_t origin;
  ComputationId block;

  absl::Span<InstructionId> operands() const { return {operand_ids, operand_count}; }
  template <typename T>
  const T& as() const {
    return static_cast<const T&>(*attributes);
  }
  const OpcodeInfo& info() const { return InfoOf(opcode); }
  bool is_transfer() const { return opcode >= Opcode::kSend; }
  // For these, `number` is a channel id, or zero for none.
  bool may_have_channel() const { return info().nature == Nature::kEffect; }
};
inline constexpr size_t kMaxOperands = (1 << 23) - 1;

// Grows without moving or copying its items.
template <typename Id, typename T>
class ChunkedTable {
 public:
  explicit ChunkedTable(Arena& arena) : arena_(arena) {}

  Id Add(const T& item) {
    if (size_ % kChunk == 0) chunks_.push_back(arena_.NewArray<T>(kChunk).data());
    chunks_.back()[size_ % kChunk] = item;
    return static_cast<Id>(size_++);
  }
  T& operator[](Id id) { return At(static_cast<uint32_t>(id)); }
  const T& operator[](Id id) const { return At(static_cast<uint32_t>(id)); }
  size_t size() const { return size_; }

 private:
  static constexpr uint32_t kChunk = 64;
  T& At(uint32_t index) const { return chunks_[index / kChunk][index % kChunk]; }

  Arena& arena_;
  std::vector<T*> chunks_;
  uint32_t size_ = 0;
};

struct Computation {
  std::string_view role;  // Its name, without the number.
  std::vector<InstructionId> parameters;
  std::vector<InstructionId> effects;
  // These are set when the block is closed.
  InstructionId root{};
  std::vector<InstructionId> order;  // Operands come before their users.
  std::vector<ComputationId> callees;
};

struct ModuleData {
  explicit ModuleData(Builder* builder) : types(builder) {}

  Computation& computation(ComputationId id) { return computations[static_cast<size_t>(id)]; }
  const Computation& computation(ComputationId id) const {
    return computations[static_cast<size_t>(id)];
  }
  const Type& type(InstructionId id) const { return *instructions[id].type; }

  std::string name;
  Arena arena;
  TypeTable types;
  ChunkedTable<InstructionId, Instruction> instructions{arena};
  ChunkedTable<uint32_t, Builder::Origin> origins{arena};  // The first is empty.
  std::deque<Computation> computations;
  std::deque<Tensor> literals;
  std::vector<std::shared_ptr<const void>> owners;

  std::vector<std::string_view> parameter_names;
  absl::flat_hash_map<InstructionId, std::string_view> shardings;
  absl::flat_hash_map<InstructionId, std::vector<bool>> replication;
  std::vector<Alias> aliases;
  // The computations that are written: callees before callers, so the entry is last.
  std::vector<ComputationId> written;
};

// The name of the computation at this position of `written`, counting from one.
std::string ComputationName(const ModuleData& module, size_t position);

inline constexpr std::string_view kRendezvousKey = "_xla_host_transfer_rendezvous";
inline constexpr std::string_view kHandlerKey = "_xla_host_transfer_handler_name";
inline constexpr std::string_view kHandler = "tf_rendezvous";

}  // namespace trestle::hlo

#include "trestle/hlo/module.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "hlo/derive.h"
#include "trestle/base/status.h"

namespace trestle::hlo {
namespace {

// For types of different tables.
bool AreEqual(const Type* a, const Type* b) {
  return a == b ||
         (a->kind == b->kind && a->element == b->element && a->shape == b->shape &&
          a->dynamic_axes == b->dynamic_axes && std::ranges::equal(a->parts, b->parts, AreEqual));
}

template <typename... Args>
void Expect(bool holds, Pattern<Args...> pattern, const Args&... args) {
  Require<Args...>(holds, Cause::kInternal, pattern, args...);
}

const Type* PartAt(const Type* type, Ints path) {
  for (const int64_t index : path) {
    Expect(index >= 0 && index < std::ssize(type->parts), "an alias names no element of {}", *type);
    type = type->parts[index];
  }
  return type;
}

// Checks that:
// - operands are listed before their users, in the same computation, and callees before callers;
// - each instruction has the type that its operands give it;
// - parameters are numbered from zero without gaps;
// - each channel has one user, and each transfer one -done on its channel;
// - aliases join buffers of one type, each result at most once.
class Verifier {
 public:
  explicit Verifier(const ModuleData& module)
      : module_(module), listed_in_(module.instructions.size(), kEverywhere) {}

  void Verify() {
    Expect(!module_.written.empty() && module_.written.back() == kEntry, "the entry is not last");
    for (const ComputationId id : module_.written) VerifyComputation(id);
    Expect(unfinished_.empty(), "a transfer has no -done");
    const Computation& entry = module_.computation(kEntry);
    absl::flat_hash_set<Dims> aliased;
    for (const Alias& alias : module_.aliases) {
      Expect(alias.parameter >= 0 && alias.parameter < std::ssize(entry.parameters),
             "an alias names no parameter");
      Expect(PartAt(&module_.type(entry.root), alias.result_index) ==
                 PartAt(&module_.type(entry.parameters[alias.parameter]), alias.parameter_index),
             "result {} is aliased with a parameter of another type", alias.result_index);
      Expect(aliased.insert(alias.result_index).second, "result {} is aliased twice",
             alias.result_index);
    }
  }

 private:
  void VerifyComputation(ComputationId id) {
    const Computation& computation = module_.computation(id);
    const auto is_listed = [&](InstructionId member) {
      return listed_in_[static_cast<size_t>(member)] == id;
    };
    size_t parameters = 0;
    for (const InstructionId member : computation.order) {
      const Instruction& it = module_.instructions[member];
      const std::string_view name = it.info().name;
      Expect(!is_listed(member) && (it.block == id || it.block == kEverywhere) &&
                 it.opcode != Opcode::kArgument && it.opcode != Opcode::kPlaceholder,
             "a {} is out of place", name);
      Expect(std::ranges::all_of(it.operands(), is_listed), "a {} comes before its operand", name);
      for (const ComputationId callee : it.attributes->called) {
        Expect(verified_.contains(callee), "a {} comes before its computation", name);
      }
      const Type& derived = DeriveType(it, module_, types_);
      Expect(AreEqual(&derived, it.type), "a {} is {}, but its operands make it {}", name, *it.type,
             derived);
      if (it.opcode == Opcode::kParameter) {
        Expect(static_cast<size_t>(it.number) == parameters++, "parameter {} is out of order",
               it.number);
      }
      if (it.may_have_channel()) VerifyChannel(it);
      listed_in_[static_cast<size_t>(member)] = id;
    }
    Expect(parameters == computation.parameters.size() && is_listed(computation.root) &&
               std::ranges::all_of(computation.effects, is_listed),
           "a computation lacks a parameter, an effect or its root");
    verified_.insert(id);
  }

  void VerifyChannel(const Instruction& it) {
    if (it.opcode == Opcode::kSendDone || it.opcode == Opcode::kReceiveDone) {
      Expect(module_.instructions[it.operands()[0]].number == it.number &&
                 unfinished_.erase(it.number) == 1,
             "the -done on channel {} does not match its transfer", it.number);
    } else if (it.is_transfer() || it.number != 0) {
      Expect(it.number > 0 && channels_.insert(it.number).second, "channel {} is not free",
             it.number);
      if (it.is_transfer()) unfinished_.insert(it.number);
    }
  }

  const ModuleData& module_;
  TypeTable types_{nullptr};  // The module's own table must not change.
  std::vector<ComputationId> listed_in_;
  absl::flat_hash_set<ComputationId> verified_;
  absl::flat_hash_set<int32_t> channels_;
  absl::flat_hash_set<int32_t> unfinished_;
};

}  // namespace

std::string ComputationName(const ModuleData& module, size_t position) {
  return Format("{}.{}", module.computation(module.written[position - 1]).role, position);
}

std::string_view Module::name() const { return data_->name; }

std::vector<const Type*> Module::parameters() const {
  std::vector<const Type*> types;
  for (const InstructionId id : data_->computation(kEntry).parameters)
    types.push_back(&data_->type(id));
  return types;
}

const Type& Module::result() const { return data_->type(data_->computation(kEntry).root); }

int64_t Module::instruction_count() const {
  int64_t count = 0;
  for (const ComputationId id : data_->written) count += std::ssize(data_->computation(id).order);
  return count;
}

absl::Status Module::Verify() const {
  return Guarded([&] { Verifier(*data_).Verify(); });
}

}  // namespace trestle::hlo

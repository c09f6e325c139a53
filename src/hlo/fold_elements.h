// XLA's arithmetic on single elements.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "hlo/ir.h"

namespace trestle::hlo {

using TensorSpan = absl::Span<const Tensor* const>;

// The tensors have one element type.
inline void CopyElement(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index) {
  const int64_t width = ByteWidth(to.type());
  std::memcpy(to.mutable_data() + (to_index * width),
              from.bytes().data() + (from.is_splat() ? 0 : from_index * width), width);
}

// Computes one element of an elementwise instruction.
void FoldElement(const Instruction& instruction, TensorSpan operands, int64_t index,
                 Tensor& result);

// A combiner or comparator, ready to be run many times.
class ScalarProgram {
 public:
  // Nothing unless the computation is made of elementwise instructions on scalars.
  static std::optional<ScalarProgram> Of(const ModuleData& module, ComputationId id);

  void SetArgument(size_t parameter, const Tensor& tensor, int64_t index) {
    CopyElement(tensor, index, *registers_[parameter], 0);
  }
  void Run();
  const Tensor& result(size_t index) const { return *results_[index]; }
  int64_t cost() const { return std::ssize(steps_) + 1; }

 private:
  struct Step {
    const Instruction* instruction;
    std::vector<const Tensor*> operands;
    Tensor* result;
  };

  std::vector<std::unique_ptr<Tensor>> registers_;  // Parameters first.
  std::vector<Step> steps_;
  std::vector<const Tensor*> results_;
};

}  // namespace trestle::hlo

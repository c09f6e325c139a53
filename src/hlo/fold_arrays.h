// XLA's instructions on whole tensors. The caller has made sure that the results are not too large.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "hlo/fold_elements.h"

namespace trestle::hlo {

Tensor FoldElementwise(const Instruction& instruction, TensorSpan operands);

// Whether an operand of a movement is data, as opposed to indices.
bool IsMoved(const Instruction& instruction, size_t operand);
// The result has the element type of the data, whatever that of the instruction is.
Tensor FoldMovement(const Instruction& instruction, TensorSpan operands);

// Calls visit(from, to) with flat indices, for each element that is combined into a result: of the
// input for a reduction, and of the updates for a scatter.
void ForEachCombined(const Instruction& instruction, TensorSpan operands,
                     absl::FunctionRef<void(int64_t, int64_t)> visit);

// Iotas, bitcasts, dots, reductions, scatters and sorts: one tensor for each result. Empty if that
// takes more than `budget` steps, or a computation that cannot be run. Deducts the steps taken.
std::vector<Tensor> FoldComputed(const ModuleData& module, const Instruction& instruction,
                                 TensorSpan operands, int64_t& budget);

}  // namespace trestle::hlo

#pragma once

#include <optional>
#include <vector>

#include "trestle/graph/graph.h"
#include "trestle/ops/registry.h"

namespace trestle {

// Whoever is going to lower a cluster: Trestle, or stock TensorFlow on the CPU or the GPU.
struct Lowerer {
  const OpRegistry* ops = nullptr;
  Target target = Target::kCpu;
  bool stock = true;

  // Why it cannot lower a node of this form. Does not look into functions.
  std::optional<Diagnostic> WhyNot(const Form& form) const;
  // The inputs that are to be compile-time constants, ascending. Stock TensorFlow's include
  // Trestle's, so that one function serves both.
  std::vector<int> ConstantInputs(const Form& form) const;
  // For each argument of a loop's body, whether it sees that the body returns it as it is. Stock
  // TensorFlow sees through fewer ops.
  std::vector<bool> PassedThrough(const Function& loop_body) const;
};

// Whether an input, or an output, is a reference to a V1 variable or the like.
bool HasReferences(const Form& form);
// Why such a node cannot be a cluster's member.
Diagnostic ReferenceInCluster();

}  // namespace trestle

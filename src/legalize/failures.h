#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "trestle/base/error.h"
#include "trestle/ops/op.h"

namespace trestle {

// A node that cannot be lowered leaves missing operands, and lowering goes on, so that one run
// finds every obstacle. An obstacle counts only once a result or a side effect turns out to depend
// on it.
class Failures {
 public:
  static bool Failed(const Operand& operand) {
    return operand.kind() == Operand::Kind::kMissing && operand.index() != 0;
  }

  // What stands for a value that is missing for reasons of its own, or because operands are.
  Operand Add(std::vector<Diagnostic> reasons, absl::Span<const Operand> operands = {});
  // Makes the reasons behind `operand` count, if it has failed.
  void Count(const Operand& operand);
  // Throws all that count, in the order in which they were found.
  void ThrowIfAny() const;

  // For work that may be thrown away and tried in another way.
  struct Mark {
    size_t failures;
    size_t counted;
  };
  Mark mark() const { return {failures_.size(), counted_.size()}; }
  void RollBack(Mark mark) { counted_.resize(mark.counted); }
  bool CountedSince(Mark mark) const { return counted_.size() > mark.counted; }
  // Whether something since `mark` lacked a value or a size at compile time.
  bool LackedConstantSince(Mark mark) const;

 private:
  struct Failure {
    std::vector<Diagnostic> reasons;
    std::vector<uint32_t> causes;
  };
  std::vector<Failure> failures_ = std::vector<Failure>(1);  // Index 0 means "unset".
  std::vector<uint32_t> counted_;
};

// The complaint about a parameter of this shape.
std::string WhyNotStatic(const Shape& shape);

}  // namespace trestle

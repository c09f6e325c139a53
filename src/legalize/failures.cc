#include "legalize/failures.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

namespace trestle {

Operand Failures::Add(std::vector<Diagnostic> reasons, absl::Span<const Operand> operands) {
  std::vector<uint32_t> causes;
  for (const Operand& operand : operands) {
    if (Failed(operand) && (causes.empty() || causes.back() != operand.index())) {
      causes.push_back(operand.index());
    }
  }
  if (reasons.empty() && causes.size() == 1) return {Operand::Kind::kMissing, causes.front()};
  failures_.push_back({std::move(reasons), std::move(causes)});
  return {Operand::Kind::kMissing, static_cast<uint32_t>(failures_.size() - 1)};
}

void Failures::Count(const Operand& operand) {
  if (Failed(operand)) counted_.push_back(operand.index());
}

bool Failures::LackedConstantSince(Mark mark) const {
  return std::ranges::any_of(
      absl::MakeSpan(failures_).subspan(mark.failures), [](const Failure& each) {
        return std::ranges::any_of(each.reasons, [](const Diagnostic& reason) {
          return reason.cause == Cause::kNotConstant || reason.cause == Cause::kDynamicShape;
        });
      });
}

void Failures::ThrowIfAny() const {
  if (counted_.empty()) return;
  std::vector<bool> counts(failures_.size());
  for (const uint32_t index : counted_) counts[index] = true;
  // A cause is older than its effects.
  for (size_t index = failures_.size(); index-- > 0;) {
    if (!counts[index]) continue;
    for (const uint32_t cause : failures_[index].causes) counts[cause] = true;
  }
  std::vector<Diagnostic> found;
  std::set<std::string> seen;  // A function that is called twice fails twice.
  for (size_t index = 0; index < failures_.size(); ++index) {
    if (!counts[index]) continue;
    for (const Diagnostic& reason : failures_[index].reasons) {
      if (seen.insert(ToString(reason)).second) found.push_back(reason);
    }
  }
  throw Error(std::move(found));
}

std::string WhyNotStatic(const Shape& shape) {
  return Format("its shape is {}, but XLA needs every size",
                shape.has_rank() ? ToString(shape) : "unknown");
}

}  // namespace trestle

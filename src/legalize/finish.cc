#include "legalize/finish.h"

#include <algorithm>
#include <utility>

#include "trestle/hlo/instructions.h"

namespace trestle {

void Outcome::Add(const Operand& operand, Compiled::Slot slot, const Graph& graph, NodeId node) {
  if (const hlo::Value value = operand.value()) {
    if (slot.type == DType::kInvalid) slot.type = value.type();
    slot.shape = value.shape();
    values_.push_back(value);
  } else if (Failures::Failed(operand)) {
    run_.failures.Count(operand);
  } else {
    Diagnostic reason = graph.Blame(
        node, Cause::kType, "its value is a handle or a list, but only arrays can be results");
    reason.remedy = "read the variable, or stack the list, and return that";
    run_.failures.Count(run_.failures.Add({std::move(reason)}));
  }
  slots_.push_back(std::move(slot));
}

hlo::Value Outcome::Root(bool tupled) {
  run_.failures.ThrowIfAny();
  run_.builder.SetOrigin({});
  return tupled || values_.size() != 1 ? hlo::Tuple(run_.builder, values_) : values_.front();
}

Compiled Outcome::Finish(hlo::Value root, std::vector<Compiled::Slot> parameters,
                         absl::Span<const hlo::Alias> aliases) {
  std::vector<std::string>& unchecked = run_.unchecked;
  std::ranges::sort(unchecked);
  unchecked.erase(std::ranges::unique(unchecked).begin(), unchecked.end());
  return {run_.builder.Finish(root, aliases), std::move(parameters), std::move(slots_),
          std::move(unchecked)};
}

}  // namespace trestle

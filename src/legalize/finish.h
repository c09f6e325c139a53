#pragma once

#include <vector>

#include "legalize/legalizer.h"

namespace trestle {

// Gathers the results of a run, and ends it.
class Outcome {
 public:
  explicit Outcome(Legalizer& run) : run_(run) {}

  // `node` is blamed if the operand is something that a module cannot return.
  void Add(const Operand& operand, Compiled::Slot slot, const Graph& graph, NodeId node);
  size_t size() const { return slots_.size(); }
  // Throws every obstacle of the run, if there is any. A lone result stays bare unless `tupled`.
  hlo::Value Root(bool tupled);
  Compiled Finish(hlo::Value root, std::vector<Compiled::Slot> parameters,
                  absl::Span<const hlo::Alias> aliases = {});

 private:
  Legalizer& run_;
  hlo::Values values_;
  std::vector<Compiled::Slot> slots_;
};

}  // namespace trestle

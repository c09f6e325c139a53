// Which ops auto-clustering may take without changing what the graph does.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "analysis/lowerer.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle {

// Whether the sizes of the op's results depend on the values of its inputs' elements.
bool HasDataDependentShape(std::string_view op);

class Candidates {
 public:
  explicit Candidates(const Lowerer& lowerer) : lowerer_(lowerer) {}

  // Why a node of this form stays on the host; empty if it need not. Looks into its functions.
  std::string WhyNot(const Graph& graph, const Form& form);

 private:
  std::string WhyNotOp(const Form& form) const;
  std::string WhyNotFunction(const Graph& graph, std::string_view name);

  Lowerer lowerer_;
  absl::flat_hash_map<std::string_view, std::string> functions_;
  int depth_ = 0;
};

}  // namespace trestle

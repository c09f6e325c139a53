// Whether a graph compiles, and if not, everything that stands in the way.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "trestle/base/error.h"
#include "trestle/compile.h"
#include "trestle/interface.h"

namespace trestle {

struct CheckReport {
  // Unless the fault is in the input as a whole, it has a remedy.
  struct Obstacle : Diagnostic {
    // "model.py:12 in call": the innermost frame of the user's own code that made the node.
    // Empty unless the model has debug info.
    std::string source;
  };

  Target target = Target::kCpu;
  // Grouped by cause, and within a cause by op.
  std::vector<Obstacle> obstacles;
  // If it compiles: nodes such as Assert, whose check the module leaves out.
  std::vector<std::string> unchecked;

  bool compiles() const { return obstacles.empty(); }
};

// Tries Select and Compile. A wrong name or a malformed graph is an obstacle like any other.
// May be called from several threads at once.
CheckReport Check(const Model& model, const Selection& selection = {},
                  const CompileOptions& options = {});

// The same form for any failed call. With the model, obstacles get their source lines.
CheckReport ReportOf(const absl::Status& failure, Target target, const Model* model = nullptr);

std::string ToString(const CheckReport& report);
std::string ToJson(const CheckReport& report);

}  // namespace trestle

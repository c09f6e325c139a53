#include <vector>

#include "trestle/pipeline.h"

namespace trestle {
namespace passes {

// Each is defined beside the public function that wraps it. They are declared here, where they are
// used, so that adding a pass recompiles no other.

}  // namespace passes

absl::Span<const Pass> BuiltinPasses() {
  // clang-format off
  static const std::vector<Pass> kPasses = {
  };
  // clang-format on
  return kPasses;
}

}  // namespace trestle

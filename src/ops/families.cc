#include "ops/families.h"

namespace trestle::ops {

// Each is defined in the file of its name. They are declared here, where they are used, so that
// adding a family recompiles no other.
OpFamily CallOps();

absl::Span<OpFamily (*const)()> Families() {
  // clang-format off
  static constexpr OpFamily (*kFamilies[])() = {
      CallOps,
  };
  // clang-format on
  return kFamilies;
}

}  // namespace trestle::ops

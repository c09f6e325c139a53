#include "ops/families.h"

namespace trestle::ops {

// Each is defined in the file of its name. They are declared here, where they are used, so that
// adding a family recompiles no other.
OpFamily ActivationOps();
OpFamily BinaryOps();
OpFamily CastOps();
OpFamily ClassifyOps();
OpFamily IncompleteOps();
OpFamily NormalizeOps();
OpFamily RangeQuantizeOps();
OpFamily ReduceOps();
OpFamily SpecialOps();
OpFamily UnaryOps();
OpFamily CallOps();

absl::Span<OpFamily (*const)()> Families() {
  // clang-format off
  static constexpr OpFamily (*kFamilies[])() = {
      ActivationOps,
      BinaryOps,
      CastOps,
      ClassifyOps,
      IncompleteOps,
      NormalizeOps,
      RangeQuantizeOps,
      ReduceOps,
      SpecialOps,
      UnaryOps,
      CallOps,
  };
  // clang-format on
  return kFamilies;
}

}  // namespace trestle::ops

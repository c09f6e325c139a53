#include "trestle/ops/target.h"

#include <array>

namespace trestle {
namespace {

// In the order of Target.
constexpr std::array<std::array<std::string_view, 3>, 3> kNames = {{
    {"XLA_CPU_JIT", "cpu", "CPU"},
    {"XLA_GPU_JIT", "gpu", "GPU"},
    {"XLA_TPU_JIT", "tpu", "TPU"},
}};

}  // namespace

std::optional<Target> ParseTarget(std::string_view name) {
  for (size_t target = 0; target < kNames.size(); ++target) {
    for (const std::string_view spelling : kNames[target]) {
      if (name == spelling) return static_cast<Target>(target);
    }
  }
  return std::nullopt;
}

std::string_view ToString(Target target) { return kNames[static_cast<int>(target)][0]; }

}  // namespace trestle

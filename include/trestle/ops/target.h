#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trestle/base/dtype.h"

namespace trestle {

enum class Target : uint8_t { kCpu, kGpu, kTpu };

// The element types that arrays may have on the target.
constexpr TypeSet TypesOn(Target target) {
  constexpr TypeSet kEverywhere = kArrayTypes - TypeSet{DType::kQI16, DType::kQU16};
  return target == Target::kTpu ? kEverywhere - TypeSet{DType::kC128} : kEverywhere;
}

// Takes "cpu", "gpu" and "tpu" in either case, and the names that ToString gives.
std::optional<Target> ParseTarget(std::string_view name);
// "XLA_CPU_JIT", "XLA_GPU_JIT" or "XLA_TPU_JIT".
std::string_view ToString(Target target);

}  // namespace trestle

#include "ops/image/kernels.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "trestle/base/error.h"

namespace trestle::ops {
namespace {

float Sinc(float x) {
  const float angle = std::numbers::pi_v<float> * x;
  return x == 0 ? 1 : std::sin(angle) / angle;
}

template <int kLobes>
float Lanczos(float x) {
  return x > kLobes ? 0 : Sinc(x) * Sinc(x / kLobes);
}

float Box(float x) {
  if (x == 0.5F) return 0.5F;
  return x < 0.5F ? 1 : 0;
}

// Mitchell and Netravali's cubic, with B = C = 1/3.
float Mitchell(float x) {
  if (x < 1) return ((((21 * x) - 36) * x * x) + 16) / 18;
  return x < 2 ? (x - 2) * (x - 2) * (8 - (7 * x)) / 18 : 0;
}

constexpr SamplingKernel kKernels[] = {
    {"lanczos1", 1, Lanczos<1>},
    {"lanczos3", 3, Lanczos<3>},
    {"lanczos5", 5, Lanczos<5>},
    {"gaussian", 1.5F, [](float x) { return x < 1.5F ? std::exp(-2 * x * x) : 0; }},
    {"box", 1, Box},
    {"triangle", 1, [](float x) { return std::max(1 - x, 0.0F); }},
    {"keyscubic", 2, [](float x) { return KeysCubic(x, -0.5F); }},
    {"mitchellcubic", 2, Mitchell},
};

}  // namespace

float KeysCubic(float distance, float slope) {
  const float x = distance;
  if (x < 1) return ((((slope + 2) * x) - (slope + 3)) * x * x) + 1;
  return x < 2 ? slope * (x - 1) * (x - 2) * (x - 2) : 0;
}

const SamplingKernel& SamplingKernelNamed(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  const auto* kernel = std::ranges::find(kKernels, lower, &SamplingKernel::name);
  Require(kernel != std::end(kKernels), "there is no sampling kernel called '{}'", name);
  return *kernel;
}

}  // namespace trestle::ops

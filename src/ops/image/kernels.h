// The filters that images are resampled with. Each weighs a pixel by its distance from the sample.
#pragma once

#include <string_view>

namespace trestle::ops {

// Keys' cubic convolution kernel; `slope` is its derivative at a distance of one.
float KeysCubic(float distance, float slope);

struct SamplingKernel {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

// By a name that ScaleAndTranslate takes; fails on any other.
const SamplingKernel& SamplingKernelNamed(std::string_view name);

}  // namespace trestle::ops

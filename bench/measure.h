// Time and memory, measured in one way for Trestle and for TensorFlow. The latter needs C++17.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <string>

namespace trestle::bench {

using Work = std::function<void()>;

inline double ResidentBytes(const std::string& kind) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != kind) continue;
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

// What the work adds to the process at its highest.
inline double PeakBytes(const Work& work) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the high-water mark.
  const double before = ResidentBytes("VmRSS:");
  work();
  return ResidentBytes("VmHWM:") - before;
}

inline double Seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Prints a line with the name, the seconds of the fastest run, and the peak bytes and the seconds
// of the first. `prepare` comes before each run, and is not counted.
inline void Report(const char* name, const Work& work, const Work& prepare = [] {}) {
  constexpr int kFewestRuns = 3;
  constexpr double kLeastSeconds = 0.2;
  constexpr double kMostSeconds = 3;
  double first = 0;
  prepare();
  const double peak = PeakBytes([&] { first = Seconds(work); });
  double fastest = first;
  double spent = first;
  for (int runs = 1; spent < (runs < kFewestRuns ? kMostSeconds : kLeastSeconds); ++runs) {
    spent += Seconds(prepare);
    const double seconds = Seconds(work);
    spent += seconds;
    fastest = std::min(fastest, seconds);
  }
  std::printf("%s %.7f %.0f %.7f\n", name, fastest, peak, first);
  std::fflush(stdout);
}

}  // namespace trestle::bench

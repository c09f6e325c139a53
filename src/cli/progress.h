#pragma once

#include <string>
#include <thread>
#include <utility>

namespace trestle::cli {

// While it lives, and once half a second has passed, a line on the terminal says what is being
// done and for how long. It does nothing without an activity, or unless stderr is a terminal.
class Progress {
 public:
  explicit Progress(std::string activity);

 private:
  std::jthread ticker_;
};

auto WithProgress(std::string activity, const auto& work) {
  const Progress progress(std::move(activity));
  return work();
}

}  // namespace trestle::cli

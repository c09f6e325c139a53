#include "cli/progress.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <utility>

namespace trestle::cli {

Progress::Progress(std::string activity) {
  if (activity.empty() || isatty(STDERR_FILENO) == 0) return;
  ticker_ = std::jthread([activity = std::move(activity)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    int ticks = 0;
    while (!never.wait_for(lock, stop, std::chrono::milliseconds(500),
                           [&] { return stop.stop_requested(); })) {
      std::fprintf(stderr, "\r%s... %.1f s", activity.c_str(), ++ticks * 0.5);
    }
    if (ticks > 0) std::fputs("\r\033[K", stderr);
  });
}

}  // namespace trestle::cli

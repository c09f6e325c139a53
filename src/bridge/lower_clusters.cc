#include "bridge/lower_clusters.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

namespace trestle {
namespace {

size_t ThreadsWorthStarting(absl::Span<const ClusterJob> jobs, int allowed) {
  constexpr size_t kNodesForEachThread = 2000;  // A millisecond's work; starting takes a tenth.
  size_t nodes = 0;
  for (const ClusterJob& job : jobs) nodes += job.function->body.num_nodes();
  const size_t useful = std::min(jobs.size(), nodes / kNodesForEachThread);
  if (useful < 2) return 1;
  return std::min<size_t>(useful, allowed > 0 ? allowed : std::thread::hardware_concurrency());
}

}  // namespace

std::vector<absl::StatusOr<Compiled>> LowerClusters(const Graph& graph,
                                                    absl::Span<const ClusterJob> jobs,
                                                    int threads) {
  std::vector<absl::StatusOr<Compiled>> results(jobs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      const ClusterJob& job = jobs[i];
      results[i] = CompileFunction(graph, job.function->name, job.arguments, job.options);
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t left = ThreadsWorthStarting(jobs, threads); left > 1; --left) {
    helpers.push_back(std::async(work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return results;
}

}  // namespace trestle

// A short run of each fuzz target on seeded inputs, in whatever build this is, and of
// concurrent calls on the same graphs.
#include <gtest/gtest.h>

#include <latch>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/escaping.h"
#include "fuzz/targets.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/draw.h"
#include "trestle/graph/inspect.h"

namespace trestle::fuzz {
namespace {

std::string RandomBytes(std::mt19937& random) {
  std::string bytes(1024, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// A failure shows the input in hexadecimal, which `xxd -r -p` turns into a file for the fuzzer.
bool Survives(bool (*target)(std::string_view), const std::string& input) try {
  return target(input);
} catch (const std::exception& finding) {
  ADD_FAILURE() << finding.what() << "\ninput: " << absl::BytesToHexString(input);
  return false;
}

TEST(Fuzz, GeneratedGraphs) {
  constexpr int kRuns = 10'000;
  std::mt19937 random(1);
  int succeeded = 0;
  for (int run = 0; run < kRuns; ++run) succeeded += Survives(Graphs, RandomBytes(random));
  EXPECT_GT(succeeded, kRuns / 10) << "too few inputs get past the checks to test anything";
}

TEST(Fuzz, DamagedFiles) {
  constexpr int kRuns = 3'000;
  std::mt19937 random(2);
  int read = 0;
  for (int run = 0; run < kRuns; ++run) {
    const Graph graph = Generate(RandomBytes(random), static_cast<Marks>(run % 3)).graph;
    std::string file = OrThrow(run % 8 == 0 ? WriteGraphText(graph) : WriteGraph(graph));
    for (int changes = 1 + (run % 2); changes > 0 && !file.empty(); --changes) {
      char& byte = file[random() % file.size()];
      byte = static_cast<char>(byte ^ (1 << (random() % 8)));
    }
    if (run % 10 == 0) file.resize(random() % (file.size() + 1));
    read += Survives(Readers, file);
  }
  EXPECT_GT(read, kRuns / 10);
}

std::string EverythingAbout(const Graph& graph, const Interface& interface) {
  std::string text = ToString(graph) + Verify(graph).ToString() + OrThrow(Draw(graph));
  const absl::StatusOr<Compiled> compiled = Compile(graph, interface);
  text += compiled.ok() ? compiled->module.Serialize() : compiled.status().ToString();
  const absl::StatusOr<Bridged> bridged =
      Bridge(graph, {.devices = {"/device:CPU:0", "/device:TPU_SYSTEM:0", "/device:TPU:0"},
                     .interface = interface,
                     .rollout = Rollout::kEnabled,
                     .emit_hlo = true,
                     .auto_cluster = true});
  return text + (bridged.ok() ? OrThrow(WriteGraph(bridged->graph)) : bridged.status().ToString());
}

// The preset tsan makes this a test for data races too.
TEST(Threads, ShareGraphsAndAgreeToTheByte) {
  constexpr int kThreads = 4;
  std::mt19937 random(3);
  for (int run = 0; run < 300; ++run) {
    const Generated generated = Generate(RandomBytes(random), static_cast<Marks>(run % 3));
    // Freshly read, so that whatever is decoded on first use is decoded by the threads.
    const Graph graph = OrThrow(ReadGraph(OrThrow(WriteGraph(generated.graph))));
    std::vector<std::string> results(kThreads);
    {
      std::latch start(kThreads);
      std::vector<std::jthread> threads;
      for (std::string& result : results) {
        threads.emplace_back([&] {
          start.arrive_and_wait();
          result = EverythingAbout(graph, generated.interface);
        });
      }
    }
    ASSERT_EQ(results, std::vector(kThreads, EverythingAbout(graph, generated.interface))) << run;
  }
}

}  // namespace
}  // namespace trestle::fuzz

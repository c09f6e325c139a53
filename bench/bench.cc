// Times each step on graphs of three layouts and three sizes. Names read step/layout/nodes.
// `nodes` is the rate, and `peak_memory` what the step adds to the process at its highest.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graphs.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/compile.h"
#include "trestle/graph/io.h"
#include "trestle/pipeline.h"

namespace trestle::bench {
namespace {

// Given a serialized graph, does what is not to be timed, and returns what is.
using Step = std::function<std::function<void()>(const std::string& bytes)>;

double ResidentBytes(const std::string& kind) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != kind) continue;
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

double PeakBytes(const std::function<void()>& work) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the high-water mark.
  const double before = ResidentBytes("VmRSS:");
  work();
  return ResidentBytes("VmHWM:") - before;
}

void Measure(benchmark::State& state, const Step& step, Layout layout, bool for_tpu) try {
  const Graph graph = MakeGraph(layout, state.range(), for_tpu);
  const std::string bytes = OrThrow(WriteGraph(graph));
  using benchmark::Counter;
  state.counters["peak_memory"] = {PeakBytes(step(bytes)), Counter::kDefaults, Counter::kIs1024};
  state.counters["nodes"] = {static_cast<double>(graph.num_nodes()),
                             Counter::kIsIterationInvariantRate};
  std::function<void()> work;
  for ([[maybe_unused]] auto iteration : state) {
    state.PauseTiming();
    work = step(bytes);
    state.ResumeTiming();
    work();
  }
} catch (const Error& error) {
  state.SkipWithError(error.what());
}

void Register(const std::string& name, bool for_tpu, const Step& step) {
  for (const auto& [label, layout] :
       {std::pair("/deep", Layout::kDeep), std::pair("/wide", Layout::kWide),
        std::pair("/calls", Layout::kCalls)}) {
    benchmark::RegisterBenchmark((name + label).c_str(), Measure, step, layout, for_tpu)
        ->Arg(1'000)
        ->Arg(16'000)
        ->Arg(128'000)
        ->Unit(benchmark::kMillisecond);
  }
}

Graph Read(const std::string& bytes) { return OrThrow(ReadGraph(bytes, nullptr)); }

Interface XToY() { return {.feeds = {{.tensor = "x"}}, .fetches = {"y"}}; }

void RegisterPasses() {
  const std::map<std::string_view, std::vector<std::string>> prepared_by = {
      {"postprocess-outside", {"preprocess-outside"}}, {"extract-outside", {"encapsulate"}}};
  for (const Pass& pass : BuiltinPasses()) {
    std::vector<Pass> earlier;
    if (prepared_by.contains(pass.name)) earlier = OrThrow(SelectPasses(prepared_by.at(pass.name)));
    const bool for_tpu = pass.name.ends_with("-outside") || pass.name == "encapsulate";
    Register(std::string(pass.name), for_tpu, [&pass, earlier](const std::string& bytes) {
      return [&pass, graph = OrThrow(RunPipeline(Read(bytes), earlier))]() mutable {
        pass.run(graph, {});
      };
    });
  }
}

void RegisterBridge(const std::string& name, BridgeOptions options) {
  options.interface = XToY();
  options.rollout = Rollout::kEnabled;
  Register(name, !options.auto_cluster, [options](const std::string& bytes) {
    return [&] { Require(OrThrow(Bridge(bytes, options)).report.bridged, "not bridged"); };
  });
}

void RegisterAll() {
  Register("read", false, [](const std::string& bytes) { return [&] { Read(bytes); }; });
  Register("write", false, [](const std::string& bytes) {
    return [graph = Read(bytes)] { OrThrow(WriteGraph(graph)); };
  });
  Register("legalize", false, [](const std::string& bytes) {
    return [graph = Read(bytes)] { OrThrow(Compile(graph, XToY())); };
  });
  Register("write-hlo", false, [](const std::string& bytes) {
    return [module = OrThrow(Compile(Read(bytes), XToY())).module] { module.Serialize(); };
  });
  RegisterPasses();
  RegisterBridge(
      "bridge-tpu",
      {.devices = {"/device:CPU:0", "/device:TPU_SYSTEM:0", "/device:TPU:0"}, .emit_hlo = true});
  RegisterBridge("bridge-cpu", {.devices = {"/device:CPU:0"}, .auto_cluster = true});
}

}  // namespace
}  // namespace trestle::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  trestle::bench::RegisterAll();
  return benchmark::RunSpecifiedBenchmarks() == 0 ? 1 : 0;
}

// Times each step on generated graphs. Names read step/layout/nodes.
// `nodes` is the rate, and `peak_memory` what the step adds to the process at its highest.
#include <benchmark/benchmark.h>

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graphs.h"
#include "measure.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/compile.h"
#include "trestle/graph/io.h"
#include "trestle/pipeline.h"

namespace trestle::bench {
namespace {

using enum Layout;

// Does what is not to be timed, and returns what is.
using Step = std::function<Work(const Sample&)>;

void Measure(benchmark::State& state, const Step& step, Layout layout, Marks marks) try {
  const Sample sample = MakeSample(layout, state.range(), marks);
  using benchmark::Counter;
  state.counters["peak_memory"] = {PeakBytes(step(sample)), Counter::kDefaults, Counter::kIs1024};
  state.counters["nodes"] = {static_cast<double>(sample.nodes), Counter::kIsIterationInvariantRate};
  for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(Seconds(step(sample)));
} catch (const Error& error) {
  state.SkipWithError(error.what());
}

void Register(std::string_view name, Marks marks, const Step& step,
              std::vector<Layout> layouts = {}) {
  layouts.insert(layouts.begin(), {kDeep, kReversed, kWide, kCalls, kFunctions, kNested});
  if (marks == Marks::kTpu) layouts.insert(layouts.end(), {kGroups, kClusters, kReplicas});
  for (const Layout layout : layouts) {
    const std::string label = Format("{}/{}", name, kLayoutNames[static_cast<size_t>(layout)]);
    benchmark::RegisterBenchmark(label.c_str(), Measure, step, layout, marks)
        ->Arg(10)
        ->Arg(13'000)
        ->Arg(130'000)
        ->Arg(1'300'000)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
}

Graph Read(const Sample& sample) { return OrThrow(ReadGraph(sample.graph_def, nullptr)); }

Interface XToY() { return {.feeds = {{.tensor = "x"}}, .fetches = {"y"}}; }

void RegisterPasses() {
  const std::map<std::string_view, std::vector<std::string>> prepared_by = {
      {"postprocess-outside", {"preprocess-outside"}}, {"extract-outside", {"encapsulate"}}};
  for (const Pass& pass : BuiltinPasses()) {
    std::vector<Pass> earlier;
    if (prepared_by.contains(pass.name)) earlier = OrThrow(SelectPasses(prepared_by.at(pass.name)));
    Marks marks = pass.name == "launch-to-device" ? Marks::kLaunches : Marks::kNone;
    if (pass.name.ends_with("-outside") || pass.name == "encapsulate") marks = Marks::kTpu;
    Register(pass.name, marks, [&pass, earlier](const Sample& sample) {
      return [&pass, graph = OrThrow(RunPipeline(Read(sample), earlier))]() mutable {
        pass.run(graph, {});
      };
    });
  }
}

Step Bridging(bool auto_cluster) {
  return [auto_cluster](const Sample& sample) {
    const BridgeOptions options{.devices = sample.devices,
                                .interface = XToY(),
                                .rollout = Rollout::kEnabled,
                                .emit_hlo = true,
                                .auto_cluster = auto_cluster};
    return [&sample, options] {
      Require(OrThrow(Bridge(sample.graph_def, options)).report.bridged, "not bridged");
    };
  };
}

void RegisterAll() {
  constexpr Marks kNone = Marks::kNone;
  Register("read", kNone, [](const Sample& sample) { return [&] { Read(sample); }; });
  Register("write", kNone, [](const Sample& sample) {
    return [graph = Read(sample)] { OrThrow(WriteGraph(graph)); };
  });
  Register("read-text", kNone, [](const Sample& sample) {
    return [text = OrThrow(WriteGraphText(Read(sample)))] { OrThrow(ReadGraphText(text)); };
  });
  Register("write-text", kNone, [](const Sample& sample) {
    return [graph = Read(sample)] { OrThrow(WriteGraphText(graph)); };
  });
  Register("legalize", kNone, [](const Sample& sample) {
    return [graph = Read(sample)] { OrThrow(Compile(graph, XToY())); };
  });
  Register("write-hlo", kNone, [](const Sample& sample) {
    return [module = OrThrow(Compile(Read(sample), XToY())).module] { module.Serialize(); };
  });
  RegisterPasses();
  Register("bridge-tpu", Marks::kTpu, Bridging(/*auto_cluster=*/false));
  Register("bridge-cpu", kNone, Bridging(/*auto_cluster=*/true), {kClusters});
}

}  // namespace
}  // namespace trestle::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  trestle::bench::RegisterAll();
  return benchmark::RunSpecifiedBenchmarks() == 0 ? 1 : 0;
}

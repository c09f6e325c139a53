#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/progress.h"
#include "cli/shape_flag.h"
#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/io.h"
#include "trestle/pipeline.h"

namespace trestle::cli {
namespace {

struct OptFlags {
  ModelFlags model;
  OutputPath output;
  std::vector<std::string> passes;
  std::vector<std::string> feed_shapes;
  PassOptions options;
  bool list = false;
  bool time = false;
  bool dump = false;
  bool verify = false;
};

void Opt(OptFlags& flags) {
  if (flags.list) {
    for (const Pass& pass : BuiltinPasses()) fmt::print("{:<21}{}\n", pass.name, pass.summary);
    return;
  }
  Require(!flags.model.path.empty() && (!flags.output.empty() || flags.dump),
          "opt needs a GRAPH, and -o or --dump");
  std::erase(flags.passes, "");
  const std::vector<Pass> passes = OrThrow(SelectPasses(flags.passes));
  for (const std::string& feed : flags.feed_shapes) {
    const auto [name, shape] = ParseNamedShape(feed);
    flags.options.feed_shapes.push_back({name, shape});
  }
  const auto report = [&](const Pass& pass, const Graph& graph, auto time) {
    if (flags.time) fmt::print(stderr, "{:<21}{:9.3f} ms\n", pass.name, time.count() * 1e3);
    if (flags.dump) fmt::print("# After {}\n{}", pass.name, ToString(graph));
  };
  Graph graph = flags.model.Read().graph;
  graph = WithProgress(flags.time || flags.dump ? "" : "Running the passes", [&] {
    return OrThrow(RunPipeline(std::move(graph), passes, flags.options,
                               {.verify_each = flags.verify, .after_each = report}));
  });
  if (flags.dump && passes.empty()) fmt::print("{}", ToString(graph));
  if (!flags.output.empty()) OrThrow(WriteGraphFile(graph, flags.output));
}

}  // namespace

Command OptCommand() {
  const auto flags = std::make_shared<OptFlags>();
  Command command = {
      .name = "opt",
      .help = "Run passes over a graph",
      .flags = {{"-o,--output", &flags->output, "Where to write the result"},
                {.names = "--passes",
                 .destination = &flags->passes,
                 .help = "The passes to run, in order; with none, only read and write",
                 .comma_separated = true},
                {"--list", &flags->list, "List the passes"},
                {"--time", &flags->time, "Print the time that each pass takes"},
                {"--dump", &flags->dump, "Print the graph after each pass"},
                {"--verify", &flags->verify, "Check the graph first, and after each pass"},
                {"--feed-shape", &flags->feed_shapes, "The shape of a feed, as in x:0=8,?,3"},
                {"--cluster-attr", &flags->options.cluster_attr,
                 "The attribute that names a node's cluster (_tpu_replicate)"},
                {"--group-attr", &flags->options.group_attr,
                 "The attribute that names a node's host group (_xla_outside_compilation)"}},
      .run = [flags] { Opt(*flags); },
  };
  flags->model.AddTo(command.flags, /*required=*/false);
  return command;
}

}  // namespace trestle::cli

#include "trestle/compile.h"

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "cli/command.h"
#include "cli/op_flags.h"
#include "cli/shape_flag.h"
#include "trestle/base/status.h"
#include "trestle/graph/io.h"

namespace trestle::cli {
namespace {

struct CompileFlags {
  std::string graph;
  std::string output;
  std::string config;
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  std::vector<std::string> variables;
  std::vector<std::string> read_only;
  OpFlags ops;
};

Interface InterfaceOf(const CompileFlags& flags) {
  Interface interface;
  if (!flags.config.empty()) interface = OrThrow(ParseInterface(ReadFile(flags.config).bytes));
  for (const std::string& text : flags.feeds) {
    const auto [name, shape] = ParseNamedShape(text);
    interface.feeds.push_back({name, shape});
  }
  interface.fetches.insert(interface.fetches.end(), flags.fetches.begin(), flags.fetches.end());
  for (const auto* list : {&flags.variables, &flags.read_only}) {
    for (const std::string& text : *list) {
      const auto [name, shape] = ParseNamedShape(text);
      interface.variables.push_back({.node = name, .shape = shape, .read_only = list == &flags.read_only});
    }
  }
  return interface;
}

void Run(const CompileFlags& flags) {
  const CompileOptions options = flags.ops.options();
  const Interface interface = InterfaceOf(flags);
  const Graph graph = OrThrow(ReadGraphFile(flags.graph));
  const Compiled compiled = OrThrow(Compile(graph, interface, options));
  PendingFile(flags.output, [&](Sink sink) {
    if (NamesTextFile(flags.output) || flags.output.ends_with(".hlo")) {
      sink(compiled.module.ToText());
    } else {
      compiled.module.Serialize(sink);
    }
  }).Commit();
  for (const std::string& node : compiled.unchecked) {
    fmt::print(stderr, "note: the module does not make the run-time check of {}\n", node);
  }
}

}  // namespace

Command CompileCommand() {
  const auto flags = std::make_shared<CompileFlags>();
  Command command = {
      "compile",
      "Lower a graph to one HLO module",
      {{"GRAPH", &flags->graph, "A GraphDef, binary or text", true},
       {"-o,--output", &flags->output, "The HloModuleProto; HLO text if it ends in .hlo or .txt", true},
       {"--config", &flags->config, "Feeds, fetches and variables, as a tf2xla.Config in text"},
       {"--feed", &flags->feeds, "An input, as TENSOR or TENSOR=SIZES, such as x=8,28,28"},
       {.names = "--fetch", .destination = &flags->fetches, .help = "A result, as NODE or NODE:1",
        .comma_separated = true},
       {"--variable", &flags->variables, "A variable that is passed in and returned"},
       {"--read-only", &flags->read_only, "A variable that is only passed in"}},
      [flags] { Run(*flags); }};
  flags->ops.AddTo(command.flags);
  return command;
}

}  // namespace trestle::cli

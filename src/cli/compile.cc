// The verbs `compile` and `check`.
#include "trestle/compile.h"

#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <string>
#include <utility>

#include "base/files.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/op_flags.h"
#include "cli/progress.h"
#include "trestle/base/status.h"
#include "trestle/check.h"

namespace trestle::cli {
namespace {

struct CompileFlags {
  ModelFlags model;
  SelectionFlags selection;
  OpFlags ops;
  OutputPath output;
  OutputPath manifest;
  bool json = false;

  Command AddTo(Command command) {
    model.AddTo(command.flags);
    selection.AddTo(command.flags);
    ops.AddTo(command.flags);
    return command;
  }
};

// Beside the module, unless that goes to a stream.
std::string ManifestPath(const CompileFlags& flags) {
  if (!flags.manifest.empty()) return flags.manifest;
  return NamesStream(flags.output) ? "" : flags.output + ".json";
}

void RunCompile(const CompileFlags& flags) {
  const CompileOptions options = flags.ops.options();
  const std::string manifest = ManifestPath(flags);
  RequireOwnFile(flags.output, {flags.model.path, flags.selection.config});
  RequireOwnFile(manifest, {flags.model.path, flags.selection.config, flags.output});
  // A large model's config takes about as long to parse as its graph.
  std::future<Selection> selection = std::async([&] { return flags.selection.selection(); });
  const Model model = flags.model.Read();
  const NamedInterface names = OrThrow(Select(model, selection.get()));
  const Compiled compiled = WithProgress(
      "Compiling", [&] { return OrThrow(Compile(model.graph, names.interface, options)); });
  PendingFile module(flags.output, [&](Sink sink) {
    if (NamesTextFile(flags.output) || flags.output.ends_with(".hlo")) {
      sink(compiled.module.ToText());
    } else {
      compiled.module.Serialize(sink);
    }
  });
  if (!manifest.empty()) {
    PendingFile(manifest, [&](Sink sink) { sink(Manifest(compiled, names)); }).Commit();
  }
  module.Commit();
  for (const std::string& node : compiled.unchecked) {
    fmt::print(stderr, "note: the module does not make the run-time check of {}\n", node);
  }
}

void RunCheck(const CompileFlags& flags) {
  const CompileOptions options = flags.ops.options();
  const absl::StatusOr<CheckReport> checked = Guarded([&] {
    Selection selection = flags.selection.selection();
    selection.fetch_unused = true;
    const Model model = flags.model.Read();
    return WithProgress("Checking", [&] { return Check(model, selection, options); });
  });
  // A program gets its JSON even if the file cannot be read.
  const CheckReport report =
      checked.ok() || !flags.json ? OrThrow(checked) : ReportOf(checked.status(), options.target);
  fmt::print("{}", flags.json ? ToJson(report) : ToString(report));
  if (!report.compiles()) std::exit(EXIT_FAILURE);
}

}  // namespace

Command CompileCommand() {
  const auto flags = std::make_shared<CompileFlags>();
  return flags->AddTo(
      {"compile",
       "Lower a graph to one HLO module",
       {{"-o,--output", &flags->output,
         "The HloModuleProto; HLO text for .hlo, or an ending of text such as .txt", true},
        {"--manifest", &flags->manifest,
         "Where to name the parameters and results, if not in OUTPUT.json"}},
       [flags] { RunCompile(*flags); }});
}

Command CheckCommand() {
  const auto flags = std::make_shared<CompileFlags>();
  return flags->AddTo({"check",
                       "Say whether a graph compiles, and list every obstacle",
                       {{"--json", &flags->json, "Print the report as JSON"}},
                       [flags] { RunCheck(*flags); }});
}

}  // namespace trestle::cli

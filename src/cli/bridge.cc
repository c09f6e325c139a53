#include "trestle/bridge.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/heap.h"
#include "cli/model_flags.h"
#include "cli/progress.h"
#include "trestle/base/status.h"
#include "trestle/graph/io.h"

namespace trestle::cli {
namespace {

struct BridgeFlags {
  ModelFlags model;
  OutputPath output;
  std::string config;
  std::string signature;
  std::string hlo_dir;
  std::vector<std::string> fetches;
  BridgeOptions options;
  bool compile_and_run = false;
  bool quiet = false;
  bool time = false;
};

// A function's name is the graph's to choose, so anything that could leave the folder is escaped.
std::string FileNameFor(std::string_view function) {
  std::string name;
  for (const char c : function) {
    const bool plain =
        absl::ascii_isalnum(c) || c == '_' || c == '-' || (c == '.' && !name.empty());
    name += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return name + ".hlo.pb";
}

void WriteOutputs(const BridgeFlags& flags, const Bridged& bridged) {
  std::vector<PendingFile> files;
  files.emplace_back(flags.output, [&](Sink sink) {
    if (NamesTextFile(flags.output)) {
      sink(OrThrow(WriteGraphText(bridged.graph)));
    } else {
      OrThrow(WriteGraph(bridged.graph, sink));
    }
  });
  if (!flags.hlo_dir.empty() && mkdir(flags.hlo_dir.c_str(), ACCESSPERMS) != 0 && errno != EEXIST) {
    Fail(Cause::kFile, "cannot make the folder {}: {}", flags.hlo_dir, std::strerror(errno));
  }
  for (const ClusterModule& module : bridged.modules) {
    const std::string path = flags.hlo_dir + "/" + FileNameFor(module.function);
    files.emplace_back(path, [&](Sink sink) { module.compiled.module.Serialize(sink); });
    files.emplace_back(path + ".json", [&](Sink sink) { sink(Manifest(module.compiled)); });
  }
  for (PendingFile& file : files) file.Commit();
}

bool IsOutputKey(const Model& model, const std::string& name) {
  return model.graph.Find(name) == kNoNode &&
         std::ranges::any_of(model.signatures, [&](const auto& signature) {
           return std::ranges::contains(signature.second.outputs, name, &Model::Binding::key);
         });
}

void RunBridge(BridgeFlags& flags) {
  const auto start = std::chrono::steady_clock::now();
  BridgeOptions& options = flags.options;
  RequireOwnFile(flags.output, {flags.config});
  options.interface = ReadConfig(flags.config);
  std::vector<std::string>& fetches = options.interface.fetches;
  fetches.append_range(flags.fetches);
  options.rollout = Rollout::kEnabled;
  if (flags.compile_and_run) options.launch = Launch::kCompileAndRun;
  options.emit_hlo = !flags.hlo_dir.empty();

  if (options.emit_hlo) GiveEachThreadAHeap();
  Model model = flags.model.Read();
  const auto is_key = [&](const std::string& fetch) { return IsOutputKey(model, fetch); };
  if (!flags.signature.empty() || std::ranges::any_of(fetches, is_key)) {
    options.interface = OrThrow(Select(model, {options.interface, flags.signature})).interface;
  }
  Bridged bridged =
      WithProgress("Bridging", [&] { return OrThrow(Bridge(std::move(model.graph), options)); });
  WriteOutputs(flags, bridged);
  if (flags.quiet) return;
  if (!flags.time) bridged.report.passes.clear();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  fmt::print(stderr, "{}wrote {} in {:.1f} ms\n", ToString(bridged.report), flags.output,
             time.count());
}

}  // namespace

Command BridgeCommand() {
  const auto flags = std::make_shared<BridgeFlags>();
  Command command = {
      .name = "bridge",
      .help = "Rewrite a graph so that its clusters run through XLA",
      .flags = {{"-o,--output", &flags->output, "Where to write the result", /*required=*/true},
                {.names = "--devices",
                 .destination = &flags->options.devices,
                 .help = "Every device of the session, by its full name",
                 .required = true,
                 .comma_separated = true},
                {"--fetch", &flags->fetches, "A tensor or a node that must keep its name"},
                {"--config", &flags->config, "A tf2xla.Config: the feeds, fetches and variables"},
                {"--signature", &flags->signature, "Keep the inputs and outputs of this signature"},
                {"--auto-cluster", &flags->options.auto_cluster,
                 "Cluster nodes that nobody marked"},
                {"--compile-and-run", &flags->compile_and_run,
                 "Emit _XlaCompile and _XlaRun in place of XlaLaunch"},
                {"--hlo-dir", &flags->hlo_dir, "A folder for each cluster's FUNCTION.hlo.pb"},
                {"--time", &flags->time, "Add the time of each pass to the summary"},
                {"-q,--quiet", &flags->quiet, "Print no summary"}},
      .run = [flags] { RunBridge(*flags); },
  };
  flags->model.AddTo(command.flags);
  return command;
}

}  // namespace trestle::cli

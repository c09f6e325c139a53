// The verbs `draw` and `show`.
#include "trestle/draw.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <string>

#include "base/files.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/progress.h"
#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"

namespace trestle::cli {
namespace {

struct DrawFlags {
  ModelFlags model;
  DrawOptions options;
  OutputPath output;
};

// Has Graphviz turn DOT text into a picture in a format such as "svg".
void Render(const std::string& dot, const std::string& format, Sink sink) {
  const Progress progress("Laying out the picture");
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  const File input(std::tmpfile(), &std::fclose);
  const File output(std::tmpfile(), &std::fclose);
  Require(input && output && std::fputs(dot.c_str(), input.get()) >= 0 &&
              std::fseek(input.get(), 0, SEEK_SET) == 0,
          Cause::kFile, "cannot write a temporary file");

  posix_spawn_file_actions_t redirections;
  posix_spawn_file_actions_init(&redirections);
  posix_spawn_file_actions_adddup2(&redirections, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&redirections, fileno(output.get()), STDOUT_FILENO);
  std::string program = "dot";
  std::string flag = "-T" + format;
  const std::array<char*, 3> arguments = {program.data(), flag.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, "dot", &redirections, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&redirections);
  Require(error == 0, Cause::kFile, "cannot run dot: install Graphviz, or write a .dot file");
  int status = 0;
  Require(waitpid(child, &status, 0) == child && status == 0, Cause::kFile, "dot failed");
  sink(ReadFile(Format("/dev/fd/{}", fileno(output.get()))).bytes);
}

void RunDraw(const DrawFlags& flags) {
  RequireOwnFile(flags.output, {flags.model.path});
  const std::string dot = OrThrow(Draw(flags.model.Read().graph, flags.options));
  if (flags.output.empty()) return fmt::print("{}", dot);
  const std::string ending = flags.output.substr(flags.output.rfind('.') + 1);
  PendingFile(flags.output, [&](Sink sink) {
    if (ending == "svg" || ending == "png" || ending == "pdf") return Render(dot, ending, sink);
    sink(dot);
  }).Commit();
}

void RunShow(const ModelFlags& flags) {
  const Model model = flags.Read();
  for (const auto& [name, signature] : model.signatures) {
    fmt::print("# signature {}\n", name);
    for (const auto* bindings : {&signature.inputs, &signature.outputs}) {
      for (const auto& [key, tensor, shape] : *bindings) {
        fmt::print("#   {} {} = {} {}\n", bindings == &signature.inputs ? "input" : "output", key,
                   tensor, ToString(shape));
      }
    }
  }
  fmt::print("{}", ToString(model.graph));
}

}  // namespace

Command DrawCommand() {
  const auto flags = std::make_shared<DrawFlags>();
  Command command = {
      "draw",
      "Draw a graph, with its clusters, host groups and transfers",
      {{"-o,--output", &flags->output, "A .svg, .png or .pdf picture; DOT for any other ending"},
       {"--max-shapes", &flags->options.max_shapes, "Fold name scopes down to so many shapes (60)"},
       {"--function", &flags->options.function, "Draw this function of the library"}},
      [flags] { RunDraw(*flags); }};
  flags->model.AddTo(command.flags);
  return command;
}

Command ShowCommand() {
  const auto flags = std::make_shared<ModelFlags>();
  Command command = {"show", "Print a model's signatures, and a line for each node", {}, [flags] {
                       RunShow(*flags);
                     }};
  flags->AddTo(command.flags);
  return command;
}

}  // namespace trestle::cli

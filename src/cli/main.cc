#include <CLI/CLI.hpp>
#include <cstdio>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/nearest.h"
#include "cli/command.h"
#include "cli/heap.h"
#include "trestle/base/status.h"

namespace trestle::cli {

Command BridgeCommand();
Command CompileCommand();
Command OptCommand();
Command OpsCommand();
Command CheckCommand();
Command DrawCommand();
Command ShowCommand();

namespace {

void AddFlag(CLI::App& app, const Flag& flag) {
  const std::string names(flag.names);
  const std::string help(flag.help);
  CLI::Option* const option = std::visit(
      [&]<typename T>(T* destination) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(names, *destination, help);
        } else if constexpr (std::is_same_v<T, OutputPath>) {
          return app
              .add_option<std::string>(names, *destination, help + " (- for standard output)")
              ->transform(
                  [](const std::string& path) { return path == "-" ? "/dev/stdout" : path; });
        } else {
          return app.add_option(names, *destination, help)->allow_extra_args(false);
        }
      },
      flag.destination);
  option->required(flag.required);
  if (flag.comma_separated) option->delimiter(',');
}

// Offers the nearest names for a verb or for flags that the parser did not know.
void SuggestNames(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  std::vector<std::string> known;
  if (chosen.empty()) {
    for (const CLI::App* verb : app.get_subcommands({})) known.push_back(verb->get_name());
  } else {
    for (const CLI::Option* flag : chosen[0]->get_options()) known.push_back(flag->get_name());
  }
  const std::vector<std::string_view> names(known.begin(), known.end());
  for (const std::string& word : app.remaining(/*recurse=*/true)) {
    const std::string name = word.substr(0, word.find('='));
    if (const std::string hint = DidYouMean(name, names); !hint.empty()) {
      fmt::print(stderr, "There is no {}{}\n", name, hint);
    }
  }
}

void RequireOutputArrived() {
  Require(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, Cause::kFile,
          "cannot write to standard output");
}

int Main(int argc, char** argv) {
  const std::vector<Command> commands = {
      BridgeCommand(), CompileCommand(), OptCommand(),  OpsCommand(),
      CheckCommand(),  DrawCommand(),    ShowCommand(),
  };
  CLI::App app("Turns TensorFlow graphs into XLA programs.", "trestle");
  app.set_version_flag("--version", "trestle " TRESTLE_VERSION);
  app.require_subcommand(1);
  for (const Command& command : commands) {
    CLI::App& verb = *app.add_subcommand(std::string(command.name), std::string(command.help));
    for (const Flag& flag : command.flags) AddFlag(verb, flag);
    verb.callback(command.run);
  }
  // CLI11 would take the next argument as the value of "--flag=".
  std::vector<std::string> reversed;
  for (int i = argc - 1; i > 0; --i) {
    std::string argument = argv[i];
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      reversed.emplace_back();
      argument.pop_back();
    }
    reversed.push_back(std::move(argument));
  }
  try {
    app.parse(std::move(reversed));
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) != 0) {
      SuggestNames(app);
      return 2;
    }
  } catch (const std::system_error&) {  // How fmt reports a failed write.
    RequireOutputArrived();
    throw;
  }
  RequireOutputArrived();
  return 0;
}

}  // namespace
}  // namespace trestle::cli

int main(int argc, char** argv) {
  trestle::cli::PrepareHeap();
  const absl::StatusOr<int> code = trestle::Guarded([&] { return trestle::cli::Main(argc, argv); });
  if (code.ok()) return *code;
  std::fprintf(stderr, "%s\n", std::string(code.status().message()).c_str());
  return 1;
}

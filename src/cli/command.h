// A verb of the command, described as data, so that only main.cc needs the flag parser.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace trestle::cli {

// The name of a file to write, for which "-" stands for standard output.
struct OutputPath : std::string {};

struct Flag {
  // "-o,--output" for a flag, or "GRAPH" for a positional argument.
  std::string_view names;
  // A bool is a switch, and a vector collects one value each time the flag is given.
  std::variant<bool*, int*, std::string*, OutputPath*, std::vector<std::string>*> destination;
  std::string_view help;
  bool required = false;
  // For a vector: whether commas separate values too.
  bool comma_separated = false;
};

struct Command {
  std::string_view name;
  std::string_view help;
  std::vector<Flag> flags;
  // Owns what the flags point to. Throws Error to fail.
  std::function<void()> run;
};

}  // namespace trestle::cli

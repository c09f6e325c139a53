// The flags that say which graph to read, and which part of it to compile.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "trestle/graph/model.h"
#include "trestle/interface.h"

namespace trestle::cli {

struct ModelFlags {
  std::string path;
  std::vector<std::string> tags;
  std::vector<std::string> op_lists;

  void AddTo(std::vector<Flag>& flags, bool required = true);
  Model Read() const;
};

// Of a tf2xla.Config in text; empty if the path is.
Interface ReadConfig(const std::string& path);

// Refuses to write `output` if it is one of the `others`, which would then be lost.
void RequireOwnFile(const std::string& output, const std::vector<std::string>& others);

struct SelectionFlags {
  std::string config;
  std::string signature;
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  std::vector<std::string> variables;
  std::vector<std::string> read_only;
  int batch_size = kUnknown;

  void AddTo(std::vector<Flag>& flags);
  Selection selection() const;
};

}  // namespace trestle::cli

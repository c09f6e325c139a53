// The flags that choose a target and narrow the ops that may be lowered for it.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "trestle/compile.h"

namespace trestle::cli {

struct OpFlags {
  std::string target = "cpu";
  std::vector<std::string> tiers;
  std::vector<std::string> allowed;

  void AddTo(std::vector<Flag>& flags);
  CompileOptions options() const;
};

}  // namespace trestle::cli

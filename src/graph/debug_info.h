#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "trestle/graph/model.h"

namespace trestle {

// Where in the user's program each node was made, by the debug info in the graph or beside it.
class SourceLines {
 public:
  SourceLines() = default;
  // Debug info that is damaged counts as none.
  explicit SourceLines(const Model& model);

  // "model.py:12 in call", or "" if that is not known. `function` is empty at the top level.
  std::string Of(std::string_view node, std::string_view function) const;

 private:
  absl::flat_hash_map<std::string, std::string> lines_;  // By "node@function".
};

}  // namespace trestle

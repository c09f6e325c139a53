// Ops on variables, as ops on their values.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trestle/compile.h"
#include "trestle/graph/graph.h"

namespace trestle::tpu {

class VariableOps {
 public:
  explicit VariableOps(const OpRegistry& ops) : ops_(ops) {}

  struct Use {
    DType type = DType::kInvalid;  // Of the variable's value, if the op tells.
    bool writes = false;
  };
  // How a node uses a variable of this shape. Nothing if it has no equivalent on values.
  std::optional<Use> Describe(const Form& form, const Shape& shape);

  // `node` has been given each variable's value in place of its handle. Turns it into ops on those
  // values, and returns the new value for each input that it wrote. Its outputs and control edges
  // stay.
  std::vector<std::pair<int, Port>> Convert(Graph& body, NodeId node, DType type);

  // The form of an op whose only attribute is T. Remembered, as large graphs ask very often.
  const Form& Typed(Graph& graph, std::string_view op, DType type);

 private:
  // An optimizer's lowering for scalars, whose formula holds for every element of larger tensors.
  // Null if it is not one, or is not made of instructions that have a TensorFlow op.
  const Compiled* FormulaOf(const Form& form);

  const OpRegistry& ops_;
  absl::flat_hash_map<std::pair<std::string_view, DType>, const Form*> typed_;
  absl::flat_hash_map<std::string, std::optional<Compiled>> formulas_;
};

}  // namespace trestle::tpu

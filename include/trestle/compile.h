// Lowers a graph, or one of its functions, to an HLO module.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "trestle/base/tensor.h"
#include "trestle/graph/graph.h"
#include "trestle/hlo/module.h"
#include "trestle/ops/registry.h"
#include "trestle/ops/target.h"

namespace trestle {

// What goes into a graph and what comes out: the contents of a tf2xla.Config.
struct Interface {
  // A type or a size that is left open is taken from the node.
  struct Feed {
    std::string tensor;  // "node" or "node:1".
    Shape shape;
    DType type = DType::kInvalid;
  };
  struct Variable {
    std::string node;  // Its VarHandleOp.
    Shape shape;
    DType type = DType::kInvalid;
    bool read_only = false;
    bool only_if_written = false;  // Read-only, unless something that is lowered writes it.
  };

  std::vector<Feed> feeds;
  std::vector<std::string> fetches;
  std::vector<Variable> variables;
};

// Reads a tf2xla.Config in text form. Fails with InvalidArgument, giving the line.
absl::StatusOr<Interface> ParseInterface(std::string_view text);

struct CompileOptions {
  Target target = Target::kCpu;
  OpRegistry ops;
};

struct Compiled {
  // A parameter or a result of the module.
  struct Slot {
    std::string name;
    DType type = DType::kInvalid;
    Shape shape;
    bool is_variable = false;
  };

  hlo::Module module;
  std::vector<Slot> parameters;
  std::vector<Slot> results;
  // Nodes such as Assert whose check only running could decide. The module does not make them.
  std::vector<std::string> unchecked;
};

// Compiles what the fetches depend on. On every target, the module takes the feeds and then the
// variables, one parameter each, and returns one tuple: the fetches, then the variables that are
// not read-only.
//
// Equal inputs give equal modules. The graph is not changed, and need not outlive the result.
// May be called from several threads at once. A failure lists every obstacle (see DiagnosticsOf):
//   InvalidArgument    the graph is malformed, the interface names nothing in it, or a size or an
//                      operand is needed at compile time and is not known;
//   Unimplemented      an op or a type has no lowering for the target;
//   ResourceExhausted  a limit in limits.h is passed.
absl::StatusOr<Compiled> Compile(const Graph& graph, const Interface& interface,
                                 const CompileOptions& options = {});

// What a function is given for one argument. The type of anything but a variable is the function's.
struct Argument {
  Shape shape;                        // Static. For a variable, that of its value.
  std::optional<Tensor> constant;     // If set, it is folded in and gets no parameter.
  DType held_type = DType::kInvalid;  // Of a variable's value; kInvalid if it is uninitialized.
  bool same_on_all_replicas = false;  // TPU only.
  std::string sharding;               // TPU only: a serialized OpSharding, or empty.
};

struct FunctionOptions : CompileOptions {
  // TPU only: a serialized OpSharding for each result, or none at all.
  std::vector<std::string> result_shardings;
  // Lets each written variable's result reuse its parameter's buffer.
  bool alias_variables = true;
};

// Compiles a library function by the convention of TensorFlow's runtime. The parameters follow the
// arguments, without constants and uninitialized variables. The results are the function's, then
// the final value of each written variable. On TPU the parameters are one tuple, and the results
// another; elsewhere a lone result is returned bare. Otherwise as Compile.
absl::StatusOr<Compiled> CompileFunction(const Graph& graph, std::string_view function,
                                         absl::Span<const Argument> arguments,
                                         const FunctionOptions& options = {});

}  // namespace trestle

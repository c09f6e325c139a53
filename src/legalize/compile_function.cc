// The calling convention of TensorFlow's runtime, for one library function.
#include <algorithm>
#include <string>
#include <utility>

#include "hlo/sharding.h"
#include "legalize/failures.h"
#include "legalize/finish.h"
#include "legalize/legalizer.h"
#include "legalize/prepare.h"
#include "trestle/base/status.h"
#include "trestle/compile.h"
#include "trestle/hlo/instructions.h"

namespace trestle {
namespace {

class FunctionLowering {
 public:
  FunctionLowering(const Graph& graph, const Function& function,
                   absl::Span<const Argument> arguments, const FunctionOptions& options)
      : function_(function),
        arguments_(arguments),
        options_(options),
        on_tpu_(options.target == Target::kTpu),
        run_(graph, options, function.name) {
    Require(arguments.size() == function.arguments.size(),
            "function {} takes {} arguments, but is given {}", function.name,
            function.arguments.size(), arguments.size());
  }

  Compiled Lower() {
    DescribeParameters();
    const hlo::Values parameters = on_tpu_ ? TupledParameters() : SeparateParameters();
    Operands operands;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      Operand& operand = operands.emplace_back();
      if (parameter_of_[i] >= 0) operand = parameters[parameter_of_[i]];
      if (is_variable(i)) {
        operand = run_.resources.Add(operand);
      } else if (const std::optional<Tensor>& constant = arguments_[i].constant) {
        // The caller's tensor may borrow bytes that the module outlives.
        operand = run_.builder.Constant(
            Tensor::View(constant->type(), constant->dims(), run_.builder.Keep(constant->bytes())));
      }
    }
    const Operands results = run_.Call(function_, operands, "");
    return Finish(results, operands, parameters);
  }

 private:
  bool is_variable(size_t argument) const {
    return function_.argument_type(argument) == DType::kResource;
  }
  const Node& node(size_t argument) const { return function_.body[function_.arguments[argument]]; }

  void DescribeParameters() {
    std::vector<Diagnostic> problems;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Argument& argument = arguments_[i];
      const DType type = is_variable(i) ? argument.held_type : function_.argument_type(i);
      const bool is_parameter = is_variable(i) ? type != DType::kInvalid : !argument.constant;
      parameter_of_.push_back(is_parameter ? std::ssize(slots_) : -1);
      if (!is_parameter) continue;
      const auto refuse = [&](Cause cause, std::string message) {
        problems.push_back(function_.body.Blame(function_.arguments[i], cause, std::move(message)));
      };
      if (!TypesOn(options_.target).contains(type)) {
        refuse(Cause::kType,
               Format("it is {}, which cannot be a parameter on {}", type, options_.target));
      } else if (!argument.shape.is_static()) {
        refuse(Cause::kDynamicShape, WhyNotStatic(argument.shape));
      }
      slots_.push_back({std::string(node(i).name()), type, argument.shape, is_variable(i)});
      argument_of_.push_back(i);
    }
    if (!problems.empty()) throw Error(std::move(problems));
  }

  const hlo::Type& TypeOf(const Compiled::Slot& slot) {
    return run_.builder.ArrayType(slot.type, slot.shape.dims());
  }

  hlo::Values SeparateParameters() {
    hlo::Values values;
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Node& argument = node(argument_of_[i]);
      run_.builder.SetOrigin({"", argument.name(), argument.op()});
      values.push_back(run_.builder.Parameter(TypeOf(slots_[i]), argument.name()));
    }
    return values;
  }

  hlo::Values TupledParameters() {
    std::vector<const hlo::Type*> types;
    std::vector<std::string> shardings;
    std::vector<bool> replicated;
    for (size_t i = 0; i < slots_.size(); ++i) {
      types.push_back(&TypeOf(slots_[i]));
      shardings.push_back(arguments_[argument_of_[i]].sharding);
      replicated.push_back(arguments_[argument_of_[i]].same_on_all_replicas);
    }
    const hlo::Value tuple = run_.builder.Parameter(run_.builder.TupleType(types), "arguments");
    run_.builder.SetReplicated(tuple, replicated);
    Shard(tuple, shardings);
    hlo::Values values;
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Node& argument = node(argument_of_[i]);
      run_.builder.SetOrigin({"", argument.name(), argument.op()});
      values.push_back(hlo::GetTupleElement(tuple, static_cast<int64_t>(i)));
      if (!shardings[i].empty()) run_.builder.SetSharding(values.back(), shardings[i]);
    }
    return values;
  }

  void Shard(hlo::Value tuple, const std::vector<std::string>& parts) {
    if (std::ranges::all_of(parts, &std::string::empty)) return;
    run_.builder.SetSharding(tuple, hlo::TupleSharding(parts));
  }

  Compiled Finish(const Operands& results, const Operands& operands,
                  const hlo::Values& parameters) {
    std::vector<std::string> shardings = options_.result_shardings;
    Require(shardings.empty() || shardings.size() == results.size(),
            "function {} has {} results, but {} shardings are given", function_.name,
            results.size(), shardings.size());
    shardings.resize(results.size());
    Outcome outcome(run_);
    for (size_t i = 0; i < results.size(); ++i) {
      const Function::Result& result = function_.results[i];
      outcome.Add(results[i], {std::string(result.name), function_.result_type(i)}, function_.body,
                  result.node);
    }
    std::vector<hlo::Alias> aliases;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (!is_variable(i) || !run_.resources.written(operands[i])) continue;
      const Operand& state = run_.resources[operands[i]];
      const int64_t parameter = parameter_of_[i];
      if (options_.alias_variables && parameter >= 0 && state.value() &&
          &state.value().full_type() == &parameters[parameter].full_type()) {
        const Dims place = {static_cast<int64_t>(outcome.size())};
        aliases.push_back(on_tpu_ ? hlo::Alias{place, 0, {parameter}}
                                  : hlo::Alias{place, parameter});
      }
      outcome.Add(state, {std::string(node(i).name()), arguments_[i].held_type, {}, true},
                  function_.body, function_.arguments[i]);
      shardings.push_back(arguments_[i].sharding);
    }
    const hlo::Value root = outcome.Root(on_tpu_);
    if (on_tpu_) {
      Shard(root, shardings);
    } else if (outcome.size() == 1 && !aliases.empty()) {
      aliases.front().result_index.clear();
    }
    return outcome.Finish(root, std::move(slots_), aliases);
  }

  const Function& function_;
  absl::Span<const Argument> arguments_;
  const FunctionOptions& options_;
  bool on_tpu_;
  Legalizer run_;
  std::vector<Compiled::Slot> slots_;
  std::vector<int64_t> parameter_of_;  // By argument; -1 for one that has none.
  std::vector<size_t> argument_of_;
};

}  // namespace

absl::StatusOr<Compiled> CompileFunction(const Graph& graph, std::string_view function,
                                         absl::Span<const Argument> arguments,
                                         const FunctionOptions& options) {
  return Guarded([&] {
    const Function& entry = graph.GetFunction(function);
    if (!NeedsPreparing(entry.body))
      return FunctionLowering(graph, entry, arguments, options).Lower();
    Graph prepared = graph;
    Prepare(prepared, &entry);
    return FunctionLowering(prepared, prepared.GetFunction(function), arguments, options).Lower();
  });
}

}  // namespace trestle

// Blocks use the values around them freely, and XLA's computations cannot. Closing a block turns
// those values into elements of its parameter.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "hlo/state.h"
#include "trestle/base/error.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::hlo {
namespace {

using State = Builder::State;

bool IsVisibleIn(ComputationId block, const Instruction& instruction) {
  return instruction.block == block || instruction.block == kEverywhere;
}

// What the block's parameters, effects and `results` need, operands first. Values of other blocks
// are listed, but not what they need.
std::vector<InstructionId> Needed(State& state, ComputationId block, ValueSpan results) {
  const ModuleData& module = state.module;
  state.reached.resize(module.instructions.size());
  const uint32_t walk = ++state.walks;
  struct Visit {
    InstructionId id;
    uint32_t waiting;  // How many of its operands are still to be reached.
  };
  std::vector<Visit> stack;
  std::vector<InstructionId> order;
  const auto reach = [&](InstructionId id) {
    if (std::exchange(state.reached[static_cast<size_t>(id)], walk) == walk) return;
    const Instruction& instruction = module.instructions[id];
    stack.push_back(
        {id, IsVisibleIn(block, instruction) ? uint32_t{instruction.operand_count} : 0});
  };
  const auto list = [&](InstructionId root) {
    for (reach(root); !stack.empty();) {
      Visit& top = stack.back();
      if (top.waiting == 0) {
        order.push_back(top.id);
        stack.pop_back();
      } else {
        const auto operands = module.instructions[top.id].operands();
        reach(operands[operands.size() - top.waiting--]);
      }
    }
  };
  for (const InstructionId id : module.computation(block).parameters) list(id);
  for (const InstructionId id : module.computation(block).effects) list(id);
  for (const Value result : results) list(result.id());
  return order;
}

// Replaces the block's uses of its arguments and of outer values, also among `results`.
void Rewire(State& state, ComputationId block, Values& results,
            absl::FunctionRef<Value(Value)> replace) {
  Require(state.module.computation(block).order.empty(), Cause::kInternal, "a block is used twice");
  const auto rewired = [&](InstructionId id) {
    const Instruction& used = state.module.instructions[id];
    const bool stays = IsVisibleIn(block, used) && used.opcode != Opcode::kArgument;
    return stays ? id : replace(state.ValueOf(id)).id();
  };
  for (const InstructionId id : Needed(state, block, results)) {
    const Instruction& user = state.module.instructions[id];
    if (user.block != block) continue;
    for (InstructionId& operand : user.operands()) operand = rewired(operand);
  }
  for (Value& result : results) result = state.ValueOf(rewired(result.id()));
}

// The values that a loop or a branch is passed, as one tuple.
struct Passed {
  size_t Capture(Value outer) {
    const auto [entry, is_new] = captured.try_emplace(outer.id(), values.size());
    if (is_new) values.push_back(outer);
    return entry->second;
  }

  Values values;
  absl::flat_hash_map<InstructionId, size_t> captured;
};

// Closes one block over a tuple, which may go on growing until Seal.
class Closure {
 public:
  Closure(Builder& builder, const Block& block, Passed& passed)
      : builder_(builder), block_(block), passed_(passed) {
    const Builder::Inside inside(builder, block);
    parameter_ = builder.state().Append(Opcode::kParameter, {}, {.type = &builder.TupleType({})});
  }

  Value Element(size_t index) {
    if (index >= elements_.size()) elements_.resize(index + 1);
    if (!elements_[index]) {
      const Builder::Inside inside(builder_, block_);
      elements_[index] = builder_.state().Append(
          Opcode::kGetTupleElement, {parameter_},
          {.type = &passed_.values[index].full_type(), .number = static_cast<int32_t>(index)});
    }
    return elements_[index];
  }

  // `arguments` has what stands for each of the block's: an Element, or an outer value.
  Values Capture(Values results, absl::FunctionRef<Value(size_t)> arguments) {
    Rewire(builder_.state(), block_.id, results, [&](Value used) {
      if (InstructionOf(used).block == block_.id) used = arguments(InstructionOf(used).number);
      return IsVisibleIn(block_.id, InstructionOf(used)) ? used : Element(passed_.Capture(used));
    });
    return results;
  }

  Value MakeTuple(ValueSpan parts) {
    const Builder::Inside inside(builder_, block_);
    return Tuple(builder_, parts);
  }

  void Seal(std::string_view role, Value tuple, Value root) {
    ModuleData& module = builder_.state().module;
    module.instructions[parameter_.id()].type = &tuple.full_type();
    module.computation(block_.id).parameters = {parameter_.id()};
    module.computation(block_.id).role = role;
    builder_.state().Seal(block_.id, root);
  }

 private:
  Builder& builder_;
  const Block& block_;
  Passed& passed_;
  Value parameter_;
  Values elements_;
};

bool HasEffects(Builder& builder, const Block& block) {
  return !builder.state().module.computation(block.id).effects.empty();
}

// A block's result, with at least these axes dynamic.
Value WithDynamicAxes(const Block& block, Value result, uint64_t axes) {
  const Builder::Inside inside(result.builder(), block);
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (HasAxis(axes, axis) && !result.is_dynamic(axis))
      result = SetDimensionSize(result, DimensionSize(result, axis), axis);
  }
  return result;
}

// A counter's start, and each operation with a constant that a trip applies to it. Counters that
// agree in these are always equal, as are the lengths of the many lists that a gradient keeps.
using Recipe = std::pair<InstructionId, std::vector<std::pair<Opcode, InstructionId>>>;

std::optional<Recipe> CounterRecipe(Value initial, Value before, Value after) {
  constexpr size_t kMostSteps = 4;
  if (initial.rank() != 0) return std::nullopt;
  Recipe recipe(initial.id(), {});
  for (; after != before; after = OperandOf(after)) {
    const Opcode opcode = InstructionOf(after).opcode;
    const bool counts =
        opcode == Opcode::kAdd || opcode == Opcode::kSubtract || opcode == Opcode::kMax;
    if (!counts || SharedLiteral(OperandOf(after, 1)) == nullptr ||
        recipe.second.size() == kMostSteps) {
      return std::nullopt;
    }
    recipe.second.emplace_back(opcode, OperandOf(after, 1).id());
  }
  return recipe;
}

}  // namespace

void State::Seal(ComputationId id, Value root) {
  Computation& computation = module.computation(id);
  computation.root = root.id();
  computation.order = Needed(*this, id, {root});
  for (const InstructionId member : computation.order) {
    const Instruction& instruction = module.instructions[member];
    if (!IsVisibleIn(id, instruction) || instruction.opcode == Opcode::kPlaceholder) {
      const Origin& made = module.origins[instruction.origin];
      Fail(Cause::kInternal, "a value of {}{} ({}) is used where it does not exist", made.scope,
           made.node, made.op);
    }
    const auto called = instruction.attributes->called;
    if (!called.empty()) computation.callees.append_range(called);
  }
}

Block Builder::NewBlock(ValueSpan like) {
  Block block{.id = static_cast<ComputationId>(state_->module.computations.size())};
  state_->module.computations.emplace_back();
  const Inside inside(*this, block);
  for (const Value model : like) {
    const Details details{.type = &model.full_type(),
                          .number = static_cast<int32_t>(block.arguments.size())};
    block.arguments.push_back(state_->Append(Opcode::kArgument, {}, details));
  }
  return block;
}

Builder::Inside::Inside(Builder& builder, const Block& block)
    : builder_(builder), outer_(std::exchange(builder.state().block, block.id)) {}

Builder::Inside::~Inside() { builder_.state().block = outer_; }

ComputationId Builder::ScalarFunction(absl::Span<const DType> parameters,
                                      absl::FunctionRef<Values(ValueSpan)> body) {
  Block block = NewBlock();
  const Inside inside(*this, block);
  Computation& computation = state_->module.computation(block.id);
  computation.role = "scalars";
  for (const DType type : parameters) {
    const Details details{.type = &ArrayType(type, {}),
                          .number = static_cast<int32_t>(block.arguments.size())};
    block.arguments.push_back(state_->Append(Opcode::kParameter, {}, details));
    computation.parameters.push_back(block.arguments.back().id());
  }
  Values results = body(block.arguments);
  Rewire(*state_, block.id, results, [&](Value outer) {
    const Tensor* known = Evaluate(outer);
    Require(known != nullptr, Cause::kNotConstant,
            "a combiner or comparator uses a value that is not known at compile time");
    return SharedConstant(*this, *known);
  });
  state_->Seal(block.id, results.size() == 1 ? results[0] : Tuple(*this, results));
  return block.id;
}

ComputationId Builder::ScalarFunction(Combiner combiner, DType type) {
  const std::pair key(combiner, StorageType(type));
  if (const auto found = state_->combiners.find(key); found != state_->combiners.end())
    return found->second;
  const ComputationId id = ScalarFunction(
      {type, type}, [&](ValueSpan pair) { return Values{Combine(combiner, pair[0], pair[1])}; });
  state_->combiners.emplace(key, id);
  return id;
}

Values While(Builder& builder, ValueSpan initial, const Block& condition, const Block& body) {
  Require(condition.results.size() == 1 && body.results.size() == initial.size() &&
              body.arguments.size() == initial.size() &&
              condition.arguments.size() == initial.size(),
          "a loop's condition and body do not fit its {} values", initial.size());
  constexpr size_t kUnchanged = ~size_t{0};
  std::vector<size_t> slots(initial.size(), kUnchanged);
  Passed passed;
  Values next;
  absl::flat_hash_map<Recipe, size_t> counters;
  for (size_t i = 0; i < initial.size(); ++i) {
    if (body.results[i] == body.arguments[i] || body.results[i] == initial[i]) continue;
    slots[i] = passed.values.size();
    if (auto recipe = CounterRecipe(initial[i], body.arguments[i], body.results[i])) {
      const auto [twin, is_new] = counters.try_emplace(*std::move(recipe), slots[i]);
      slots[i] = twin->second;
      if (!is_new) continue;
    }
    const Type& type = initial[i].full_type();
    next.push_back(WithDynamicAxes(body, body.results[i], type.dynamic_axes));
    Require(&next.back().full_type() == &type,
            next.back().is_dynamic() ? Cause::kDynamicShape : Cause::kInvalid,
            "value {} of a loop starts as {}, and the body makes it {}", i, type,
            next.back().full_type());
    passed.values.push_back(initial[i]);
  }
  Values results(initial.begin(), initial.end());
  if (next.empty() && !HasEffects(builder, condition) && !HasEffects(builder, body)) return results;

  const auto capture = [&](Closure& closure, const Values& values) {
    return closure.Capture(values, [&](size_t i) {
      return slots[i] == kUnchanged ? initial[i] : closure.Element(slots[i]);
    });
  };
  Closure test(builder, condition, passed);
  Closure step(builder, body, passed);
  const Value goes_on = capture(test, condition.results)[0];
  next = capture(step, next);
  while (next.size() < passed.values.size()) next.push_back(step.Element(next.size()));
  const Value start = Tuple(builder, passed.values);
  test.Seal("condition", start, goes_on);
  step.Seal("body", start, step.MakeTuple(next));

  State& state = builder.state();
  const Value loop =
      state.Emit(Opcode::kWhile, {start},
                 {.attributes = state.Keep(state.Common({}, {body.id, condition.id}))});
  Values finals(next.size());  // Twins stay one value, for the loops that start from them.
  for (size_t i = 0; i < results.size(); ++i) {
    if (slots[i] == kUnchanged) continue;
    if (!finals[slots[i]]) finals[slots[i]] = GetTupleElement(loop, static_cast<int64_t>(slots[i]));
    results[i] = finals[slots[i]];
  }
  return results;
}

Values While(ValueSpan initial, absl::FunctionRef<Value(ValueSpan)> condition,
             absl::FunctionRef<Values(ValueSpan)> body) {
  if (initial.empty()) return {};
  Builder& builder = initial[0].builder();
  Block test = builder.NewBlock(initial);
  Block step = builder.NewBlock(initial);
  {
    const Builder::Inside inside(builder, test);
    test.results = {condition(test.arguments)};
  }
  {
    const Builder::Inside inside(builder, step);
    step.results = body(step.arguments);
  }
  return While(builder, initial, test, step);
}

Values For(Term count, ValueSpan initial, absl::FunctionRef<Values(Value, ValueSpan)> body) {
  Builder& builder = initial.at(0).builder();
  Values state(initial.begin(), initial.end());
  const Value zero = builder.Scalar(DType::kI32, 0);
  if (count.is_integer) {
    Require(count.integer <= INT32_MAX, Cause::kLimit, "a loop of {} steps is too long",
            count.integer);
    if (count.integer <= 0) return state;
    if (count.integer == 1) return body(zero, initial);
  }
  const Value limit = builder.Scalar(DType::kI32, count);
  state.insert(state.begin(), zero);
  state = While(
      state, [&](ValueSpan now) { return Lt(now[0], limit); },
      [&](ValueSpan now) {
        Values next = body(now[0], now.subspan(1));
        next.insert(next.begin(), now[0] + 1);
        return next;
      });
  state.erase(state.begin());
  return state;
}

Values Conditional(Value selector, absl::Span<const Block> branches) {
  Builder& builder = selector.builder();
  Require(!branches.empty(), "a conditional has no branches");
  Values results = branches[0].results;
  for (const Block& branch : branches) {
    Require(branch.results.size() == results.size() && branch.arguments.empty(),
            "one branch gives {} values, and another {}", results.size(), branch.results.size());
  }

  // A value that all branches pass on from outside needs no conditional.
  std::vector<size_t> chosen;
  std::vector<Values> outputs(branches.size());
  for (size_t i = 0; i < results.size(); ++i) {
    bool differs = InstructionOf(results[i]).block == branches[0].id;
    uint64_t dynamic_axes = 0;
    for (const Block& branch : branches) {
      differs |= branch.results[i] != results[i];
      dynamic_axes |= branch.results[i].full_type().dynamic_axes;
    }
    if (!differs) continue;
    chosen.push_back(i);
    for (size_t b = 0; b < branches.size(); ++b) {
      outputs[b].push_back(WithDynamicAxes(branches[b], branches[b].results[i], dynamic_axes));
      Require(&outputs[b].back().full_type() == &outputs[0].back().full_type(),
              "result {} is {} in one branch, and {} in another", i, outputs[0].back().full_type(),
              outputs[b].back().full_type());
    }
  }
  if (chosen.empty() && std::ranges::none_of(branches, [&](const Block& branch) {
        return HasEffects(builder, branch);
      })) {
    return results;
  }

  Values operands = {selector};
  std::vector<ComputationId> called;
  for (size_t b = 0; b < branches.size(); ++b) {
    Passed passed;
    Closure closure(builder, branches[b], passed);
    const Value root =
        closure.MakeTuple(closure.Capture(outputs[b], [](size_t) { return Value(); }));
    operands.push_back(Tuple(builder, passed.values));
    closure.Seal("branch", operands.back(), root);
    called.push_back(branches[b].id);
  }
  State& state = builder.state();
  const Value choice = state.Emit(Opcode::kConditional, operands,
                                  {.attributes = state.Keep(state.Common({}, called))});
  for (int64_t k = 0; k < std::ssize(chosen); ++k) results[chosen[k]] = GetTupleElement(choice, k);
  return results;
}

}  // namespace trestle::hlo

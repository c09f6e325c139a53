// Decides what is known of each value. The elements of a small array are followed one by one, each
// as `scale * symbol + offset`, where a symbol is a number that only running can tell.
#include "trestle/hlo/evaluate.h"

#include <algorithm>
#include <deque>

#include "hlo/fold_arrays.h"
#include "hlo/state.h"
#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle::hlo {
namespace {

using enum Opcode;

// Arrays as short as a shape are followed element by element. So are small ones of integers, up to
// a total for each builder. Others are known whole or not at all.
constexpr int64_t kShortElements = 16;
constexpr int64_t kSmallElements = 512;
constexpr int64_t kFollowingBudget = int64_t{1} << 20;
// Elements that one builder's evaluator computes in all, beyond those of small arrays.
constexpr int64_t kElementBudget = int64_t{1} << 26;
// Instructions that one loop or conditional may run, with all that is inside it.
constexpr int64_t kStepBudget = 20'000;

// What is known of one value. Nothing, by default.
struct Fact {
  Tensor values;  // For an element that is not known, the offset.
  Tensor terms;   // For each element an index of a Multiple; without a type if all are known.
  std::vector<Fact> parts;

  bool is_followed() const { return values.type() != DType::kInvalid; }
  bool is_known() const { return is_followed() && terms.type() == DType::kInvalid; }
  int64_t term(int64_t index) const { return is_known() ? 0 : terms.Int(index); }
};
using FactSpan = absl::Span<const Fact* const>;

// The first Multiple is zero: the term of a known element.
struct Multiple {
  int64_t symbol = 0;
  uint64_t scale = 0;

  bool operator==(const Multiple&) const = default;
};

bool MayBeFollowed(const Type& type) {
  return IsArray(type) && type.dynamic_axes == 0 &&
         type.size <= (kBits.contains(type.element) ? kSmallElements : kShortElements);
}

bool IsPassedOn(Opcode opcode) {
  return opcode == kTuple || opcode == kGetTupleElement || opcode == kOptimizationBarrier;
}

bool IsOneElement(const Tensor& tensor) { return tensor.is_splat() || tensor.size() == 1; }

// The operand that a select or a conditional comes down to, or zero.
size_t ChosenOperand(const Instruction& it, const Fact& selector) {
  if (!selector.is_known() || !IsOneElement(selector.values)) return 0;
  const int64_t choice = selector.values.Int();
  if (selector.values.type() == DType::kBool) return choice != 0 ? 1 : 2;
  return choice >= 0 && choice < it.operand_count - 1 ? choice + 1 : it.operand_count - 1;
}

// Whether anything can be told of the result when only some elements of this operand are known.
bool FollowsElements(const Instruction& it, size_t operand) {
  if (!MayBeFollowed(*it.type)) return false;
  if (it.info().nature == Nature::kMovement) return IsMoved(it, operand);
  return it.info().nature == Nature::kElementwise || (it.opcode == kReduce && operand == 0) ||
         (it.opcode == kScatter && operand != 1);
}

}  // namespace

class Evaluator {
 public:
  explicit Evaluator(const ModuleData& module) : module_(module) {}

  const Fact& FactOf(InstructionId root) {
    if (const Fact* fact = Find(root)) return *fact;
    std::vector<Visit> stack = {{root}};
    std::vector<const Fact*> operands;
    while (!stack.empty()) {
      if (const std::optional<InstructionId> needed = NextNeeded(stack.back())) {
        stack.push_back({*needed});
        continue;
      }
      const InstructionId id = stack.back().id;
      const Instruction& it = module_.instructions[id];
      stack.pop_back();
      operands.clear();
      for (const InstructionId operand : it.operands()) {
        const Fact* fact = Find(operand);
        operands.push_back(fact != nullptr ? fact : &nothing_);
      }
      steps_left_ = kStepBudget;
      found_[id] = &facts_.emplace_back(Compute(it, operands));
    }
    return *Find(root);
  }

  bool HaveSameTerm(const Fact& a, const Fact& b, int64_t index) const {
    return multiples_[a.term(index)] == multiples_[b.term(index)];
  }

 private:
  struct Visit {
    InstructionId id;
    size_t next = 0;
  };

  const Fact* Find(InstructionId id) const {
    const auto found = found_.find(id);
    return found == found_.end() ? nullptr : found->second;
  }

  // An operand to evaluate first, unless it is plain by now that no other would help. Those that
  // depend on something opaque come first, so that large constants beside them stay unfolded.
  std::optional<InstructionId> NextNeeded(Visit& visit) const {
    const Instruction& it = module_.instructions[visit.id];
    const auto operands = it.operands();
    const auto unless_found = [&](InstructionId id) {
      return Find(id) == nullptr ? std::optional(id) : std::nullopt;
    };
    if (it.info().nature >= Nature::kOpaque) return std::nullopt;
    if (it.opcode == kSelect || it.opcode == kConditional) {
      if (Find(operands[0]) == nullptr) return operands[0];
      if (const size_t chosen = ChosenOperand(it, *Find(operands[0])))
        return unless_found(operands[chosen]);
    }
    if (it.varying != 0 && !MayBeFollowed(*it.type) && !IsPassedOn(it.opcode)) return std::nullopt;
    for (; visit.next < 2 * operands.size(); ++visit.next) {
      const size_t position = visit.next % operands.size();
      const bool is_first_round = visit.next < operands.size();
      if ((module_.instructions[operands[position]].varying != 0) != is_first_round) continue;
      const Fact* fact = Find(operands[position]);
      if (fact == nullptr) return operands[position];
      if (!IsPassedOn(it.opcode) && it.opcode != kWhile && !IsUsable(it, position, *fact)) break;
    }
    return std::nullopt;
  }

  static bool IsUsable(const Instruction& it, size_t operand, const Fact& fact) {
    return fact.is_known() || (fact.is_followed() && FollowsElements(it, operand));
  }

  Fact Compute(const Instruction& it, FactSpan operands) {
    if (IsArray(*it.type) && it.type->size == 0)
      return {Tensor(it.type->element, it.type->shape.dims())};
    Fact fact = it.type->dynamic_axes == 0 ? Derive(it, operands) : Fact();
    if (fact.is_known() || !MayBeFollowed(*it.type)) return fact;
    if (it.type->size > kShortElements) {
      following_left_ -= it.type->size;
      if (following_left_ < 0) return {};
    }
    if (fact.is_followed()) return fact;
    fact.values = Tensor(it.type->element, it.type->shape.dims());
    fact.terms = Tensor(DType::kI64, it.type->shape.dims());
    for (int64_t i = 0; i < it.type->size; ++i) fact.terms.SetInt(i, NewSymbol());
    return fact;
  }

  Fact Derive(const Instruction& it, FactSpan operands) {
    if (it.info().nature >= Nature::kOpaque) return {};
    switch (it.opcode) {
      case kConstant:
        return {*it.as<LiteralAttributes>().literal};
      case kOptimizationBarrier:
        return *operands[0];
      case kGetTupleElement:
        return operands[0]->parts.empty() ? Fact() : operands[0]->parts[it.number];
      case kTuple: {
        Fact tuple;
        for (const Fact* part : operands) tuple.parts.push_back(*part);
        return tuple;
      }
      case kWhile:
        return Loop(it, *operands[0]);
      case kConditional: {
        const size_t chosen = ChosenOperand(it, *operands[0]);
        return chosen == 0 ? Fact() : Run(it.attributes->called[chosen - 1], *operands[chosen]);
      }
      case kSelect:
        if (const size_t chosen = ChosenOperand(it, *operands[0])) return *operands[chosen];
        break;
      default:
        break;
    }
    std::vector<const Tensor*> values;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!IsUsable(it, i, *operands[i])) return {};
      values.push_back(&operands[i]->values);
    }
    Fact fact = Fold(it, values);
    if (fact.is_followed() && !std::ranges::all_of(operands, &Fact::is_known))
      Follow(it, operands, values, fact);
    return fact;
  }

  Fact Fold(const Instruction& it, TensorSpan values) {
    const Nature nature = it.info().nature;
    const bool stays_splat =
        nature == Nature::kElementwise
            ? std::ranges::all_of(values, &Tensor::is_splat)
            : nature == Nature::kMovement && !IsMoved(it, 1) && IsOneElement(*values[0]);
    if (!stays_splat && it.opcode != kReshape && !Afford(*it.type)) return {};
    if (nature == Nature::kElementwise) return {FoldElementwise(it, values)};
    if (nature == Nature::kMovement) return {FoldMovement(it, values)};
    int64_t budget = elements_left_ + (kSmallElements * kSmallElements);
    std::vector<Tensor> results = FoldComputed(module_, it, values, budget);
    elements_left_ = std::clamp<int64_t>(budget, 0, elements_left_);
    Fact tuple;
    for (Tensor& result : results) tuple.parts.push_back({std::move(result)});
    return IsArray(*it.type) && !results.empty() ? tuple.parts[0] : tuple;
  }

  bool Afford(const Type& type) {
    if (!IsArray(type))
      return std::ranges::all_of(type.parts, [&](const Type* part) { return Afford(*part); });
    if (type.size <= kSmallElements) return true;
    if (type.size > elements_left_ || type.size * ByteWidth(type.element) > kMaxFoldedBytes)
      return false;
    elements_left_ -= type.size;
    return true;
  }

  // Adds the terms to a fact whose values were folded from the operands' offsets.
  void Follow(const Instruction& it, FactSpan operands, TensorSpan values, Fact& fact) {
    if (it.info().nature == Nature::kMovement) {
      fact.terms = MovedTerms(it, operands);
    } else {
      fact.terms = Tensor(DType::kI64, fact.values.dims());
      if (it.info().nature == Nature::kElementwise) {
        for (int64_t i = 0; i < fact.values.size(); ++i)
          fact.terms.SetInt(i, ElementTerm(it, operands, i, fact.values));
      } else {
        CombineTerms(it, operands, values, fact.terms);
      }
    }
    if (fact.terms.bytes().find_first_not_of('\0') == std::string_view::npos) fact.terms = Tensor();
  }

  static Tensor MovedTerms(const Instruction& it, FactSpan operands) {
    std::deque<Tensor> zeros;
    std::vector<const Tensor*> terms;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Fact& operand = *operands[i];
      if (!operand.is_known()) {
        terms.push_back(&operand.terms);
      } else if (IsMoved(it, i)) {
        terms.push_back(&zeros.emplace_back(Tensor(DType::kI64, {}).Splat(operand.values.dims())));
      } else {
        terms.push_back(&operand.values);
      }
    }
    return FoldMovement(it, terms);
  }

  void CombineTerms(const Instruction& it, FactSpan operands, TensorSpan values, Tensor& terms) {
    const bool scatters = it.opcode == kScatter;
    const Computation& combine = module_.computation(it.attributes->called[0]);
    const bool replaces = combine.root == combine.parameters[1];
    for (int64_t i = 0; scatters && i < terms.size(); ++i) terms.SetInt(i, operands[0]->term(i));
    ForEachCombined(it, values, [&](int64_t from, int64_t to) {
      const int64_t term = operands[scatters ? 2 : 0]->term(from);
      if (replaces) {
        terms.SetInt(to, term);
      } else if (term != 0 || terms.Int(to) != 0) {
        terms.SetInt(to, NewSymbol());
      }
    });
  }

  // A new symbol stands for whatever the element is, less its offset, so any offset will do.
  int64_t ElementTerm(const Instruction& it, FactSpan operands, int64_t i, const Tensor& values) {
    const Fact& a = *operands.front();
    const Fact& b = *operands.back();
    if (std::ranges::all_of(operands, [&](const Fact* operand) { return operand->term(i) == 0; }))
      return 0;
    if (it.opcode == kSelect && a.term(i) == 0)
      return operands[a.values.Int(i) != 0 ? 1 : 2]->term(i);
    const DType type = a.values.type();
    const Fact* known = a.term(i) == 0 ? &a : &b;
    if (type == DType::kBool && (it.opcode == kAnd || it.opcode == kOr) && known->term(i) == 0 &&
        (known->values.Int(i) != 0) == (it.opcode == kOr)) {
      return 0;
    }
    if (!IsInteger(type)) return NewSymbol();
    const Multiple x = multiples_[a.term(i)];
    const Multiple y = multiples_[b.term(i)];
    const int64_t symbol = std::max(x.symbol, y.symbol);
    const bool one_symbol = x.symbol == y.symbol || known->term(i) == 0;
    switch (it.opcode) {
      case kAdd:
        return one_symbol ? TermOf(symbol, x.scale + y.scale) : NewSymbol();
      case kSubtract:
        return one_symbol ? TermOf(symbol, x.scale - y.scale) : NewSymbol();
      case kNegate:
        return TermOf(symbol, -x.scale);
      case kMultiply:
        return known->term(i) == 0 ? TermOf(symbol, (x.scale + y.scale) * known->values.Int(i))
                                   : NewSymbol();
      case kConvert: {
        // Index arithmetic is taken not to overflow an int32 before it is widened.
        constexpr TypeSet kIndices = {DType::kI32, DType::kI64};
        return kIndices.contains(type) && kIndices.contains(values.type()) ? a.term(i)
                                                                           : NewSymbol();
      }
      default:
        return NewSymbol();
    }
  }

  int64_t TermOf(int64_t symbol, uint64_t scale) {
    if (scale == 0) return 0;
    multiples_.push_back({symbol, scale});
    return std::ssize(multiples_) - 1;
  }
  int64_t NewSymbol() { return TermOf(std::ssize(multiples_), 1); }

  // Recurses only as deep as blocks nest.
  Fact Run(ComputationId id, const Fact& argument) {
    const Computation& computation = module_.computation(id);
    steps_left_ -= std::ssize(computation.order);
    if (steps_left_ < 0) return {};
    absl::flat_hash_map<InstructionId, const Fact*> local;
    std::deque<Fact> facts;
    std::vector<const Fact*> operands;
    for (const InstructionId member : computation.order) {
      const Instruction& it = module_.instructions[member];
      operands.clear();
      for (const InstructionId operand : it.operands()) operands.push_back(local[operand]);
      local[member] =
          it.opcode == kParameter ? &argument : &facts.emplace_back(Compute(it, operands));
    }
    return *local[computation.root];
  }

  Fact Loop(const Instruction& it, Fact state) {
    if (state.parts.empty() || !std::ranges::all_of(state.parts, &Fact::is_known)) return {};
    while (true) {
      const Fact goes_on = Run(it.attributes->called[1], state);
      if (!goes_on.is_known()) return {};
      if (goes_on.values.Int() == 0) return state;
      state = Run(it.attributes->called[0], state);
    }
  }

  const ModuleData& module_;
  const Fact nothing_;
  std::deque<Fact> facts_;
  absl::flat_hash_map<InstructionId, const Fact*> found_;
  std::vector<Multiple> multiples_{1};
  int64_t elements_left_ = kElementBudget;
  int64_t following_left_ = kFollowingBudget;
  int64_t steps_left_ = 0;
};

namespace {

Evaluator& EvaluatorOf(Value value) {
  Builder::State& state = StateOf(value);
  if (state.evaluator == nullptr) state.evaluator = std::make_shared<Evaluator>(state.module);
  return *state.evaluator;
}

const Fact& FactOf(Value value) { return EvaluatorOf(value).FactOf(value.id()); }

std::vector<std::optional<int64_t>> UnknownElements(Value value) {
  Require(value.size() <= kMaxFoldedBytes / 16, Cause::kLimit,
          "{} is too large for a list of sizes or positions", value.full_type());
  return std::vector<std::optional<int64_t>>(value.size());
}

}  // namespace

const Tensor* Evaluate(Value value) {
  if (const Tensor* literal = SharedLiteral(value)) return literal;
  const Fact& fact = FactOf(value);
  return fact.is_known() ? &fact.values : nullptr;
}

std::vector<std::optional<int64_t>> EvaluateElements(Value value) {
  auto elements = UnknownElements(value);
  const Fact& fact = FactOf(value);
  for (int64_t i = 0; fact.is_followed() && i < value.size(); ++i) {
    if (fact.term(i) == 0) elements[i] = fact.values.Int(i);
  }
  return elements;
}

std::vector<std::optional<int64_t>> EvaluateDifferences(Value a, Value b) {
  auto differences = UnknownElements(a);
  const Fact& x = FactOf(a);
  const Fact& y = FactOf(b);
  if (!x.is_followed() || !y.is_followed() || a.size() != b.size()) return differences;
  for (int64_t i = 0; i < a.size(); ++i) {
    int64_t difference = 0;
    if (EvaluatorOf(a).HaveSameTerm(x, y, i) &&
        !__builtin_sub_overflow(x.values.Int(i), y.values.Int(i), &difference)) {
      differences[i] = difference;
    }
  }
  return differences;
}

Values WhyUnknown(Value value) {
  Values chain;
  const Builder::State& state = StateOf(value);
  const auto is_unknown = [&](InstructionId id) {
    return state.module.instructions[id].varying != 0 && Evaluate(state.ValueOf(id)) == nullptr;
  };
  if (Evaluate(value) != nullptr) return chain;
  while (true) {
    chain.push_back(value);
    const Instruction& it = InstructionOf(value);
    if (it.info().nature >= Nature::kOpaque) return chain;
    auto operands = it.operands();
    if (it.opcode == kSelect) {
      if (const size_t chosen = ChosenOperand(it, FactOf(OperandOf(value))))
        operands = operands.subspan(chosen, 1);
    }
    auto* cause = std::ranges::find_if(operands, is_unknown);
    if (cause == operands.end()) {
      cause = std::ranges::find_if(operands, [&](InstructionId id) {
        return IsArray(state.module.type(id)) && Evaluate(state.ValueOf(id)) == nullptr;
      });
    }
    if (cause == operands.end()) return chain;
    value = state.ValueOf(*cause);
  }
}

}  // namespace trestle::hlo

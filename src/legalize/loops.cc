// While. What a loop has to carry, and in which layout, is found by trying: the body is lowered
// under a guess, and again under a wider one if it returns something that the guess had no room
// for. Whatever is not carried stays visible inside as it is outside, and so may be a constant.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "analysis/lowerer.h"
#include "base/attribute_names.h"
#include "legalize/carry.h"
#include "legalize/legalizer.h"
#include "legalize/trips.h"
#include "ops/state/lists.h"
#include "trestle/hlo/instructions.h"

namespace trestle {
namespace {

using Kind = Operand::Kind;

constexpr int kMostAttempts = 16;

// One of the loop's variables, or the state of a resource.
struct Slot {
  Operand resource;  // Unset for a variable.
  Operand initial;
  bool carried = false;
  bool length_carried = false;  // Many lists keep their length, which then stays a constant.
  bool sized_here = false;      // A growing list, given the capacity that the trips need.
  bool outgrown = false;        // A list that has been given more room once.
  Operand before;               // At the start and at the end of the body, in the last attempt.
  Operand after;
};

// The host mirrors such a body, so its channels must exist even if it never runs.
bool HasHostTransfers(const Function& function) {
  for (const NodeId node : function.body.nodes()) {
    if (function.body[node].find_attr(kTokenInputsAttr) != nullptr) return true;
  }
  return false;
}

class Loop {
 public:
  Loop(Legalizer& run, const Site& site, const Function& condition, const Function& body,
       const Operands& arguments)
      : run_(run), loop_{run, site, condition, body}, arguments_(arguments) {
    Require(body.arguments.size() == arguments.size() && body.results.size() == arguments.size(),
            "its body {} must take and return its {} variables", body.name, arguments.size());
    Require(condition.results.size() == 1, "its condition {} must have one result", condition.name);
    const std::vector<bool> passed =
        Lowerer{.ops = &run.options.ops, .stock = false}.PassedThrough(body);
    for (size_t i = 0; i < arguments.size(); ++i) {
      slots_.push_back(NewSlot({}, arguments[i]));
      slots_.back().carried = !passed[i];
    }
    for (const Operand& argument : arguments) {
      if (argument.kind() == Kind::kResource && run.resources.writable(argument)) SlotOf(argument);
    }
    if (run.uses_token.contains(&body)) {
      SlotOf(Resources::Token()).initial =
          Accommodate(run, run.resources[Resources::Token()], run.builder.NewToken(), "the token");
    }
  }

  Operands Lower() {
    if (loop_.Test(arguments_) == 0 && !HasHostTransfers(loop_.body)) {
      return loop_.Unrolled(arguments_, 0);
    }
    const Failures::Mark start = run_.failures.mark();
    const size_t num_unchecked = run_.unchecked.size();
    const auto roll_back = [&] {
      run_.failures.RollBack(start);
      run_.unchecked.resize(num_unchecked);
    };
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      roll_back();
      const Failures::Mark mark = run_.failures.mark();
      TryBody();
      std::optional<Error> misfit;
      try {
        if (Widen()) continue;
      } catch (const Error& error) {
        if (run_.exhausted) throw;
        misfit = error;
      }
      if (misfit || (HasFailed(mark) && run_.failures.LackedConstantSince(mark))) {
        if (!misfit && StopCarryingInvariants()) continue;
        // Once the first test has been emitted, unrolling would repeat its side effects.
        if (const auto trips = tests_in_body_ ? std::nullopt : loop_.TripsToUnroll(arguments_)) {
          roll_back();
          return loop_.Unrolled(arguments_, *trips);
        }
        if (misfit) throw Error(*misfit);
      }
      if (TryCondition()) return Finish();
    }
    Fail(Cause::kDynamicShape, "the shapes of its variables keep changing");
  }

 private:
  Slot NewSlot(const Operand& resource, const Operand& initial) const {
    // A list that starts empty is there to be pushed to.
    const bool empty = initial.kind() == Kind::kList && run_.ListOf(initial).vacant;
    return {.resource = resource, .initial = initial, .carried = true, .length_carried = empty};
  }

  Slot& SlotOf(const Operand& resource) {
    const auto [place, is_new] = resource_slots_.try_emplace(resource.index(), slots_.size());
    if (is_new) {
      slots_.push_back(NewSlot(resource, run_.resources[resource]));
    }
    return slots_[place->second];
  }

  Operand Unknown(const Operand& like) {
    hlo::Values parts;
    Flatten(run_, like, parts);
    for (hlo::Value& part : parts) part = run_.builder.Unknown(part.full_type());
    hlo::ValueSpan rest = parts;
    return Unflatten(run_, like, rest);
  }

  Operand WithLength(const Operand& list, hlo::Value length) {
    List changed = run_.ListOf(list);
    changed.length = length;
    return run_.MakeList(changed);
  }

  hlo::Values Carried(Operand Slot::* which) const {
    hlo::Values values;
    for (const Slot& slot : slots_) {
      if (slot.carried) Flatten(run_, slot.*which, values);
    }
    return values;
  }

  // Sets each slot's `before` from the carried values, and the resources likewise.
  Operands Unpack(hlo::ValueSpan values) {
    Operands variables;
    for (Slot& slot : slots_) {
      slot.before = slot.carried ? Unflatten(run_, slot.initial, values) : slot.initial;
      if (slot.carried && slot.before.kind() == Kind::kList && !slot.length_carried) {
        slot.before = WithLength(slot.before, run_.ListOf(slot.initial).length);
      }
      if (slot.resource == Operand()) {
        variables.push_back(slot.before);
      } else {
        run_.resources.Set(slot.resource, slot.before);
      }
    }
    return variables;
  }

  void TryBody() {
    run_.builder.SetOrigin(loop_.site.origin);
    body_block_ = run_.builder.NewBlock(Carried(&Slot::initial));
    const hlo::Builder::Inside inside(run_.builder, body_block_);
    const auto changes = run_.resources.Undoing([&] {
      const Operands results = loop_.Body(Unpack(body_block_.arguments));
      for (size_t i = 0; i < results.size(); ++i) slots_[i].after = results[i];
      if (tests_in_body_) run_.resources.Set(slots_[test_slot_].resource, loop_.Condition(results));
    });
    for (const auto& [resource, state] : changes) {
      const bool is_new = !resource_slots_.contains(resource.index());
      Slot& slot = SlotOf(resource);
      if (is_new) {
        slot.carried = slot.length_carried = false;
        slot.before = slot.initial;
      }
      slot.after = state;
      if (resource == Resources::Token()) run_.uses_token.insert(&loop_.body);
    }
  }

  // False if the condition turns out to change something, which an HLO condition cannot. It then
  // runs before the loop and at the end of each trip, and its result is carried.
  bool TryCondition() {
    condition_block_ = run_.builder.NewBlock(Carried(&Slot::initial));
    bool pure = true;
    {
      const hlo::Builder::Inside inside(run_.builder, condition_block_);
      const std::vector<Slot> saved = slots_;
      run_.resources.Undoing([&] {
        const Operands variables = Unpack(condition_block_.arguments);
        if (tests_in_body_) {
          test_ = slots_[test_slot_].before;
        } else {
          pure = run_.resources.Undoing([&] { test_ = loop_.Condition(variables); }).empty();
        }
      });
      slots_ = saved;
    }
    if (pure) return true;
    const Operand first_test = run_.resources.Add(loop_.Condition(arguments_));
    for (Slot& slot : slots_) {
      if (slot.resource == Operand()) continue;
      slot.initial = Accommodate(run_, run_.resources[slot.resource], slot.initial, "a variable");
    }
    tests_in_body_ = true;
    test_slot_ = slots_.size();
    SlotOf(first_test);
    return false;
  }

  bool HasFailed(Failures::Mark mark) const {
    return run_.failures.CountedSince(mark) || std::ranges::any_of(slots_, [](const Slot& slot) {
             return Failures::Failed(slot.after);
           });
  }

  // For values that come back unchanged by way of calls or inner loops.
  bool StopCarryingInvariants() {
    bool any = false;
    for (Slot& slot : slots_) {
      if (slot.carried && slot.before.kind() == Kind::kArray && slot.after == slot.before) {
        slot.carried = false;
        any = true;
      }
    }
    return any;
  }

  static bool Changes(const Slot& slot) {
    return slot.after != slot.before && !Failures::Failed(slot.after) &&
           !Failures::Failed(slot.initial);
  }

  static bool HoldsLists(const Slot& slot) {
    return slot.before.kind() == Kind::kList && slot.after.kind() == Kind::kList;
  }

  // Returns whether the body changed something that it was shown as unchanging.
  bool CarryWhatChanges() {
    bool any = false;
    for (Slot& slot : slots_) {
      if (!Changes(slot)) continue;
      any |= !std::exchange(slot.carried, true);
      if (HoldsLists(slot) && run_.ListOf(slot.after).length != run_.ListOf(slot.before).length) {
        any |= !std::exchange(slot.length_carried, true);
      }
    }
    return any;
  }

  // Makes room for what the body returned. Returns whether the body must be lowered again.
  bool Widen() {
    const bool misled = CarryWhatChanges();
    bool widened = misled;
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      if (!Changes(slot)) continue;
      if (HoldsLists(slot) && !run_.ListOf(slot.initial).fixed &&
          run_.ListOf(slot.after).capacity > run_.ListOf(slot.initial).capacity) {
        if (misled) continue;  // The growth seen may be that of the first trip alone.
        SizeForAllTrips(slot);
        widened = true;
      }
      const Operand wider =
          Accommodate(run_, slot.initial, slot.after,
                      i < arguments_.size() ? Format("loop variable {}", i) : "a variable");
      widened |= !SameLayout(run_, wider, slot.initial);
      slot.initial = wider;
    }
    return widened;
  }

  void SizeForAllTrips(Slot& slot) {
    List list = run_.ListOf(slot.initial);
    List grown = run_.ListOf(slot.after);
    const std::optional<Trips> trips = CountTrips();
    if (!trips) {
      // A list that is replaced by a longer one does not grow again.
      if (!std::exchange(slot.outgrown, true)) return;
      throw Error(Diagnostic{
          .cause = Cause::kDynamicShape,
          .message =
              "a list grows on each trip, and the number of trips is not known at compile time",
          .remedy = "give the loop a maximum_iterations, or the list a maximum size"});
    }
    list = ops::Resized(
        list, AddSizes(list.capacity, MultiplySizes(trips->most, grown.capacity - list.capacity)));
    list.fixed = grown.fixed = slot.sized_here = true;
    slot.initial = run_.MakeList(list);
    slot.after = run_.MakeList(grown);
  }

  // Knows only the counters and what never changes.
  std::optional<Trips> CountTrips() {
    AnyTrip state;
    for (const Slot& slot : slots_) {
      if (slot.resource != Operand()) {
        state.resources.emplace_back(slot.resource, Unknown(slot.initial));
        continue;
      }
      if (slot.after == slot.before) {
        state.variables.push_back(slot.initial);
        continue;
      }
      if (auto counter =
              Counter::Of(slot.initial.value(), slot.before.value(), slot.after.value())) {
        state.counters.emplace_back(state.variables.size(), *counter);
      }
      state.variables.push_back(Unknown(slot.initial));
    }
    return loop_.Count(std::move(state));
  }

  // A list's length after the loop is a constant if the trips can be counted.
  Operand FinalList(const Slot& slot, const Operand& result, const std::optional<Counter>& length) {
    List list = run_.ListOf(result);
    if (slot.sized_here) list.fixed = false;
    if (!slot.length_carried) list.length = run_.ListOf(slot.initial).length;
    if (length && final_trips_ && final_trips_->exact) list.length = length->At(final_trips_->most);
    return run_.MakeList(list);
  }

  Operands Finish() {
    run_.failures.Count(test_);
    std::vector<std::optional<Counter>> lengths(slots_.size());
    Operands failures(slots_.size());
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      if (Failures::Failed(slot.after) || Failures::Failed(slot.initial)) {
        failures[i] = run_.failures.Add({}, {slot.initial, slot.after});
        // Later trips would have read it, so whatever else is carried may depend on it.
        if (slot.after != slot.before) run_.failures.Count(failures[i]);
        slot.after = slot.before;
      } else if (slot.length_carried && slot.after.kind() == Kind::kList) {
        lengths[i] = Counter::Of(run_.ListOf(slot.initial).length, run_.ListOf(slot.before).length,
                                 run_.ListOf(slot.after).length);
      }
    }
    if (std::ranges::any_of(lengths, &std::optional<Counter>::has_value)) {
      final_trips_ = CountTrips();
    }
    {
      const hlo::Builder::Inside inside(run_.builder, body_block_);
      for (Slot& slot : slots_) {
        if (slot.carried) slot.after = Accommodate(run_, slot.after, slot.initial, "a variable");
      }
    }
    body_block_.results = Carried(&Slot::after);
    condition_block_.results = {test_.value() ? test_.value()
                                              : run_.builder.Scalar(DType::kBool, 0)};
    const hlo::Values outputs =
        hlo::While(run_.builder, Carried(&Slot::initial), condition_block_, body_block_);

    Operands results;
    hlo::ValueSpan rest = outputs;
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Slot& slot = slots_[i];
      Operand result = slot.carried ? Unflatten(run_, slot.initial, rest) : slot.initial;
      if (result.kind() == Kind::kList) result = FinalList(slot, result, lengths[i]);
      if (Failures::Failed(failures[i])) result = failures[i];
      if (slot.resource == Operand()) {
        results.push_back(result);
      } else {
        run_.resources.Set(slot.resource, result);
      }
    }
    return results;
  }

  Legalizer& run_;
  LoopFunctions loop_;
  const Operands& arguments_;
  std::vector<Slot> slots_;  // The variables first.
  std::map<uint32_t, size_t> resource_slots_;
  hlo::Block body_block_;
  hlo::Block condition_block_;
  Operand test_;
  bool tests_in_body_ = false;
  size_t test_slot_ = 0;
  std::optional<Trips> final_trips_;
};

}  // namespace

Operands LowerLoop(Legalizer& run, const Site& site, const Function& condition,
                   const Function& body, const Operands& arguments) {
  return Loop(run, site, condition, body, arguments).Lower();
}

}  // namespace trestle

#include "legalize/trips.h"

#include "ops/control/call.h"
#include "ops/state/lists.h"
#include "trestle/hlo/evaluate.h"
#include "trestle/hlo/instructions.h"

namespace trestle {
namespace {

constexpr int64_t kMostCountedTrips = 100'000;
constexpr int64_t kMostUnrolledTrips = 1024;

// Gives the number that `lower` finds, and throws away all else that it does.
template <typename Lower>
std::optional<int64_t> DryRun(Legalizer& run, const Lower& lower) {
  const Failures::Mark mark = run.failures.mark();
  const size_t num_unchecked = run.unchecked.size();
  const hlo::Block scratch = run.builder.NewBlock();
  const hlo::Builder::Inside inside(run.builder, scratch);
  std::optional<int64_t> found;
  run.resources.Undoing([&] { found = lower(); });
  run.failures.RollBack(mark);
  run.unchecked.resize(num_unchecked);
  return found;
}

std::optional<int64_t> Known(const Operand& test) {
  return test.value() ? ops::KnownInt(test.value()) : std::nullopt;
}

}  // namespace

std::optional<Counter> Counter::Of(hlo::Value initial, hlo::Value before, hlo::Value after) {
  if (!initial || !before || !after || !IsInteger(initial.type()) || initial.rank() != 0 ||
      &after.full_type() != &before.full_type()) {
    return std::nullopt;
  }
  const std::optional<int64_t> start = ops::KnownInt(initial);
  const std::optional<int64_t> step = hlo::EvaluateDifferences(after, before).at(0);
  return start && step ? std::optional(Counter{initial, *start, *step}) : std::nullopt;
}

hlo::Value Counter::At(int64_t trip) const {
  return hlo::ScalarLike(like, static_cast<uint64_t>(start) +
                                   (static_cast<uint64_t>(step) * static_cast<uint64_t>(trip)));
}

Operand LoopFunctions::Condition(const Operands& variables) const {
  const Operand result = run.Call(condition, variables, site.inner_scope).front();
  run.builder.SetOrigin(site.origin);
  if (Failures::Failed(result)) return result;
  Require(result.kind() == Operand::Kind::kArray, "its condition {} must give a tensor",
          condition.name);
  return ops::Truth(result.value());
}

Operands LoopFunctions::Body(const Operands& variables) const {
  Operands results = run.Call(body, variables, site.inner_scope);
  run.builder.SetOrigin(site.origin);
  return results;
}

Operands LoopFunctions::Unrolled(Operands variables, int64_t trips) const {
  for (int64_t trip = 0;; ++trip) {
    Condition(variables);  // For its side effects.
    if (trip == trips) return variables;
    variables = Body(variables);
  }
}

std::optional<int64_t> LoopFunctions::Test(const Operands& variables,
                                           absl::Span<const Resources::Change> resources) const {
  return DryRun(run, [&] {
    for (const auto& [resource, state] : resources) run.resources.Set(resource, state);
    return Known(Condition(variables));
  });
}

std::optional<Trips> LoopFunctions::Count(AnyTrip state) const {
  const auto test = [&](int64_t trip) {
    for (const auto& [index, counter] : state.counters) state.variables[index] = counter.At(trip);
    return Test(state.variables, state.resources);
  };
  // A far trip that is not known to stop the loop saves trying all those before it.
  if (state.counters.empty() || (!test(0) && test(kMostCountedTrips) != 0)) return std::nullopt;
  bool exact = true;
  for (int64_t trip = 0; trip <= kMostCountedTrips; ++trip) {
    const std::optional<int64_t> runs = test(trip);
    if (runs == 0) return Trips{trip, exact};
    exact = exact && runs.has_value();
  }
  return std::nullopt;
}

std::optional<int64_t> LoopFunctions::TripsToUnroll(Operands variables) const {
  const int64_t reserve = run.budget() / 2;  // Unrolling costs as much again.
  const Failures::Mark mark = run.failures.mark();
  return DryRun(run, [&]() -> std::optional<int64_t> {
    for (int64_t trip = 0; trip <= kMostUnrolledTrips && run.budget() > reserve; ++trip) {
      const std::optional<int64_t> runs = Known(Condition(variables));
      // An obstacle that counts ends the run, so the trips after it do not matter.
      if (runs == 0 || run.failures.CountedSince(mark)) return trip;
      if (!runs) break;
      variables = Body(variables);
    }
    return std::nullopt;
  });
}

}  // namespace trestle

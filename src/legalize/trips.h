// What a loop's condition tells at compile time: whether the loop runs, and how often.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "legalize/legalizer.h"

namespace trestle {

// start + step * trip, for an integer that the body moves by a constant.
struct Counter {
  // `before` and `after` are the values at the start and at the end of the body.
  static std::optional<Counter> Of(hlo::Value initial, hlo::Value before, hlo::Value after);
  hlo::Value At(int64_t trip) const;

  hlo::Value like;
  int64_t start;
  int64_t step;
};

// What holds at the start of every trip.
struct AnyTrip {
  Operands variables;
  std::vector<std::pair<size_t, Counter>> counters;  // Each stands for one of the variables.
  std::vector<Resources::Change> resources;
};

struct Trips {
  int64_t most;
  bool exact;
};

struct LoopFunctions {
  Operand Condition(const Operands& variables) const;
  Operands Body(const Operands& variables) const;
  // Spells out the trips, so that each may have shapes and constants of its own.
  Operands Unrolled(Operands variables, int64_t trips) const;

  // The rest leave no trace.
  // The condition's value, if it is known.
  std::optional<int64_t> Test(const Operands& variables,
                              absl::Span<const Resources::Change> resources = {}) const;
  // Tests the condition trip by trip, without the body. No shape may change from trip to trip.
  std::optional<Trips> Count(AnyTrip state) const;
  // Runs the loop, if it is short and its condition is known on every trip.
  std::optional<int64_t> TripsToUnroll(Operands variables) const;

  Legalizer& run;
  const Site& site;
  const Function& condition;
  const Function& body;
};

}  // namespace trestle

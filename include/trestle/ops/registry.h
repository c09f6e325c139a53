#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trestle/base/error.h"
#include "trestle/ops/spec.h"

namespace trestle {

// The ops that a run knows: the built-in ones, and those added. Any number of threads may read it.
class OpRegistry {
 public:
  // Adds an op, or replaces a built-in one. The text of `spec.name` must outlive the registry.
  // The op's signature reaches the graph through ReadOptions::op_list.
  void Add(const OpSpec& spec) { added_.insert_or_assign(spec.name, spec); }
  // From now on only these are lowered. Shape rules stay in force for all.
  void RestrictToTiers(std::set<Tier> tiers) { tiers_ = std::move(tiers); }
  void RestrictToOps(std::set<std::string, std::less<>> names) { allowed_ = std::move(names); }

  // Null for an op without a row.
  const OpSpec* Find(std::string_view op) const;
  // The same, but a call whose op is the function's name gets the row of LegacyCall.
  const OpSpec* Find(const Form& form) const;
  // Sorted by name.
  std::vector<const OpSpec*> All() const;

  // Why a node of this form cannot be lowered for the target, whatever its inputs' shapes and
  // values: no kernel, ruled out, or an element type. Does not look into functions.
  std::optional<Diagnostic> WhyNotLowered(const Form& form, Target target) const;

 private:
  std::map<std::string_view, OpSpec> added_;
  std::optional<std::set<Tier>> tiers_;
  std::optional<std::set<std::string, std::less<>>> allowed_;
};

std::string_view ToString(Tier tier);

}  // namespace trestle

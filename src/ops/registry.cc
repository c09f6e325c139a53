#include "trestle/ops/registry.h"

#include <algorithm>
#include <array>

#include "base/string_map.h"
#include "ops/families.h"

namespace trestle {
namespace {

const StringMap<const OpSpec*>& BuiltIn() {
  static const StringMap<const OpSpec*> rows = [] {
    StringMap<const OpSpec*> all(1024);
    for (const auto family : ops::Families()) {
      for (const OpSpec& row : family()) {
        Require(all.emplace(row.name, &row).second, Cause::kInternal, "op {} has two rows",
                row.name);
      }
    }
    return all;
  }();
  return rows;
}

std::optional<Diagnostic> WhyNotTheseTypes(const Form& form, const OpSpec& spec, Target target) {
  const TypeSet on_target = TypesOn(target) | kHandles;
  const Attr* main_type = form.find_attr("T");
  if (main_type == nullptr) main_type = form.find_attr("dtype");
  if (main_type != nullptr && main_type->kind() == Attr::Kind::kType && !main_type->is_list() &&
      on_target.contains(main_type->type()) && !spec.types.contains(main_type->type())) {
    return Diagnostic{.cause = Cause::kType,
                      .message = Format("it has no lowering for {}", main_type->type()),
                      .remedy = Format("cast to one of {}", spec.types & TypesOn(target))};
  }

  // A function's arguments and results may be strings that only a check would print.
  if (form.has_callees) return std::nullopt;
  const auto refuse = [&](std::string_view side, size_t index, DType type) {
    return Diagnostic{
        .cause = Cause::kType,
        .message = Format("{} {} is {}, which {} does not have", side, index, type, target),
        .remedy = "run it on the host, or feed its result"};
  };
  const auto num_inputs = static_cast<int>(form.input_types.size());
  for (int i = 0; i < num_inputs; ++i) {
    if (!on_target.contains(form.input_types[i]) && !spec.ignored_inputs.contains(i, num_inputs)) {
      return refuse("input", i, form.input_types[i]);
    }
  }
  for (size_t i = 0; i < form.output_types.size(); ++i) {
    if (!on_target.contains(form.output_types[i])) return refuse("output", i, form.output_types[i]);
  }
  return std::nullopt;
}

}  // namespace

std::string_view ToString(Tier tier) {
  constexpr std::array<std::string_view, 3> kNames = {"base", "fallback", "preferred"};
  return kNames[static_cast<int>(tier)];
}

const OpSpec* OpRegistry::Find(std::string_view op) const {
  if (const auto added = added_.find(op); added != added_.end()) return &added->second;
  const auto found = BuiltIn().find(op);
  return found == BuiltIn().end() ? nullptr : found->second;
}

const OpSpec* OpRegistry::Find(const Form& form) const {
  return Find(form.is_call ? "LegacyCall" : form.op);
}

std::vector<const OpSpec*> OpRegistry::All() const {
  std::vector<const OpSpec*> rows;
  for (const auto& [name, row] : added_) rows.push_back(&row);
  for (const auto& [name, row] : BuiltIn()) {
    if (!added_.contains(name)) rows.push_back(row);
  }
  std::ranges::sort(rows, {}, &OpSpec::name);
  return rows;
}

std::optional<Diagnostic> OpRegistry::WhyNotLowered(const Form& form, Target target) const {
  if (form.signature == nullptr) {
    return Diagnostic{.cause = Cause::kNoKernel,
                      .message = "the op is neither one of TensorFlow's nor a library function",
                      .remedy = "feed its result, or add its signature and a lowering"};
  }
  const OpSpec* spec = Find(form);
  if (spec == nullptr || spec->lower == nullptr) {
    return Diagnostic{.cause = Cause::kNoKernel,
                      .message = Format("the op has no lowering for {}", target),
                      .remedy = "run it on the host, or feed its result"};
  }
  if (tiers_ && !tiers_->contains(spec->tier)) {
    return Diagnostic{.cause = Cause::kNoKernel,
                      .message = Format("the op's tier, {}, is ruled out", spec->tier)};
  }
  if (allowed_ && !allowed_->contains(spec->name)) {
    return Diagnostic{.cause = Cause::kNoKernel, .message = "the op is not on the allowlist"};
  }
  if (!form.problem.empty()) return Diagnostic{.message = std::string(form.problem)};
  return WhyNotTheseTypes(form, *spec, target);
}

}  // namespace trestle

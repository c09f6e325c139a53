#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "trestle/graph/graph.h"
#include "trestle/ops/registry.h"

namespace trestle::cli {
namespace {

// What the op's attribute T (or dtype) may be, by its row and its signature together.
std::string TypesText(const OpSpec& row, const Signature* signature) {
  if (signature == nullptr) return "any";
  const auto rules = signature->attrs;
  const auto* rule = std::ranges::find(rules, "T", &Signature::AttrRule::name);
  if (rule == rules.end()) rule = std::ranges::find(rules, "dtype", &Signature::AttrRule::name);
  if (rule == rules.end()) return "";
  TypeSet types = row.types & TypesOn(Target::kCpu);
  if (rule->allowed != nullptr) {
    TypeSet allowed;
    for (const DType type : rule->allowed->types()) allowed = allowed | TypeSet{type};
    types = types & allowed;
  }
  if (types == TypesOn(Target::kCpu)) return "any";

  constexpr std::pair<std::string_view, TypeSet> kGroups[] = {
      {"floats", kFloats},
      {"float8s", kFloat8s},
      {"complexes", kComplexes},
      {"integers", kIntegers - TypeSet{DType::kI4, DType::kU4}},
      {"quantized", kQuantized & TypesOn(Target::kCpu)}};
  std::string text;
  for (const auto& [name, group] : kGroups) {
    if ((types & group) != group) continue;
    text += Format("{}, ", name);
    types = types - group;
  }
  return types.empty() ? text.substr(0, text.size() - 2) : text + ToString(types);
}

std::string ConstantsText(const OpSpec& row, const Signature* signature) {
  std::string text;
  if (signature == nullptr) return text;
  // Taking each list to have one tensor gives the positions that InputSet counts in.
  const auto count = static_cast<int>(signature->inputs.size());
  for (int i = 0; i < count; ++i) {
    if (!row.constant_inputs.contains(i, count)) continue;
    text.append(text.empty() ? "" : ", ").append(signature->inputs[i].name);
  }
  return text;
}

void PrintOps(bool markdown) {
  const auto print = [&](std::string_view op, std::string_view tier, std::string_view constants,
                         std::string_view types) {
    if (markdown) return fmt::print("| {} | {} | {} | {} |\n", op, tier, constants, types);
    fmt::print("{:<42} {:<10} {:<34} {}\n", op, tier, constants.empty() ? "-" : constants,
               types.empty() ? "-" : types);
  };
  print("Op", "Tier", "Constant inputs", "Types");
  if (markdown) fmt::print("|---|---|---|---|\n");
  Graph graph;
  const OpRegistry registry;
  for (const OpSpec* row : registry.All()) {
    if (row->lower == nullptr) continue;
    const Signature* signature = graph.MakeForm(row->name, Attrs()).signature;
    print(markdown ? Format("`{}`", row->name) : std::string(row->name), ToString(row->tier),
          ConstantsText(*row, signature), TypesText(*row, signature));
  }
}

}  // namespace

Command OpsCommand() {
  const auto markdown = std::make_shared<bool>(false);
  return {"ops",
          "List the ops that have a lowering",
          {{"--markdown", markdown.get(), "As a Markdown table"}},
          [markdown] { PrintOps(*markdown); }};
}

}  // namespace trestle::cli

// If and Case. The resources that any branch writes become further results of every branch.
#include <algorithm>
#include <map>

#include "legalize/carry.h"
#include "legalize/legalizer.h"
#include "ops/state/lists.h"
#include "trestle/hlo/instructions.h"

namespace trestle {
namespace {

using Kind = Operand::Kind;

struct Arm {
  hlo::Block block;
  Operands results;
  std::vector<Resources::Change> changes;
};

size_t TakenBranch(hlo::Value selector, int64_t value, size_t count) {
  if (selector.type() == DType::kBool) return value != 0 ? 0 : 1;
  return value >= 0 && static_cast<size_t>(value) < count ? value : count - 1;
}

// Appends the final state of each written resource to every arm's results, and returns those.
Operands AppendStates(Legalizer& run, std::vector<Arm>& arms) {
  std::map<uint32_t, size_t> places;
  for (const Arm& arm : arms) {
    for (const auto& [resource, state] : arm.changes) places.emplace(resource.index(), 0);
  }
  Operands written;
  for (auto& [index, place] : places) {
    place = arms.front().results.size() + written.size();
    written.emplace_back(Kind::kResource, index);
  }
  for (Arm& arm : arms) {
    for (const Operand& resource : written) arm.results.push_back(run.resources[resource]);
    for (const auto& [resource, state] : arm.changes) arm.results[places[resource.index()]] = state;
  }
  return written;
}

// One place in the results of all arms.
struct Place {
  Operand operand;  // The result itself, or only its layout if it is carried.
  bool carried = false;
  hlo::Value common_length;  // Of lists that all have the same.
};

Place Join(Legalizer& run, std::vector<Arm>& arms, size_t place, const std::string& what) {
  Operands column;
  for (const Arm& arm : arms) column.push_back(arm.results[place]);
  if (std::ranges::any_of(column, Failures::Failed)) return {run.failures.Add({}, column)};
  // What all arms return must come from outside them, or be a constant.
  if (std::ranges::count(column, column.front()) == std::ssize(column)) return {column.front()};

  Place joined{.carried = true};
  for (const Operand& result : column)
    joined.operand = Accommodate(run, joined.operand, result, what);
  Require(joined.operand.kind() != Kind::kResource || !run.resources.expired(joined.operand),
          Cause::kUnsupported, "{} is a resource that was made inside a branch", what);
  std::vector<hlo::Value> lengths;
  for (Arm& arm : arms) {
    const hlo::Builder::Inside inside(run.builder, arm.block);
    const Operand result = Accommodate(run, arm.results[place], joined.operand, what);
    Flatten(run, result, arm.block.results);
    if (result.kind() == Kind::kList) lengths.push_back(run.ListOf(result).length);
  }
  if (!lengths.empty() && std::ranges::count(lengths, lengths.front()) == std::ssize(lengths)) {
    joined.common_length = lengths.front();
  }
  return joined;
}

}  // namespace

Operands LowerBranches(Legalizer& run, const Site& site, hlo::Value selector,
                       absl::Span<const Function* const> branches, const Operands& arguments) {
  if (branches.size() == 1) return run.Call(*branches.front(), arguments, site.inner_scope);
  if (const std::optional<int64_t> known = ops::KnownInt(selector)) {
    return run.Call(*branches[TakenBranch(selector, *known, branches.size())], arguments,
                    site.inner_scope);
  }

  std::vector<Arm> arms;
  for (const Function* branch : branches) {
    Require(branch->results.size() == branches.front()->results.size(),
            "its branches {} and {} differ in their number of results", branches.front()->name,
            branch->name);
    Arm& arm = arms.emplace_back(Arm{run.builder.NewBlock()});
    const hlo::Builder::Inside inside(run.builder, arm.block);
    arm.changes = run.resources.Undoing(
        [&] { arm.results = run.Call(*branch, arguments, site.inner_scope); });
  }
  run.builder.SetOrigin(site.origin);

  const size_t num_results = branches.front()->results.size();
  const Operands written = AppendStates(run, arms);
  std::vector<Place> joined;
  for (size_t place = 0; place < num_results + written.size(); ++place) {
    joined.push_back(
        Join(run, arms, place, place < num_results ? Format("result {}", place) : "a variable"));
  }
  std::vector<hlo::Block> blocks;
  for (Arm& arm : arms) blocks.push_back(std::move(arm.block));
  const hlo::Values outputs = hlo::Conditional(selector, blocks);

  Operands results;
  hlo::ValueSpan rest = outputs;
  for (const Place& each : joined) {
    results.push_back(each.carried ? Unflatten(run, each.operand, rest) : each.operand);
    if (!each.common_length) continue;
    List list = run.ListOf(results.back());
    list.length = each.common_length;
    results.back() = run.MakeList(list);
  }
  for (size_t i = 0; i < written.size(); ++i)
    run.resources.Set(written[i], results[num_results + i]);
  results.resize(num_results);
  return results;
}

}  // namespace trestle

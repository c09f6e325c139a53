#include "legalize/resources.h"

#include <algorithm>

namespace trestle {

Operand Resources::Add(const Operand& state, Access access, std::string_view name) {
  resources_.push_back({.state = state, .name = name, .depth = depth_, .access = access});
  return {Operand::Kind::kResource, static_cast<uint32_t>(resources_.size() - 1)};
}

Operand Resources::Named(const Operand& state, const Operand& owner, std::string_view name) {
  for (auto& [shared, variable] : std::exchange(to_share_, {})) {
    named_.emplace(std::pair(0, std::move(shared)), variable);
  }
  const bool owned = owner.kind() == Operand::Kind::kResource;
  const auto [entry, is_new] = named_.try_emplace({owner.index(), std::string(name)});
  if (is_new) {
    entry->second = Add(state, owned ? Access::kFree : Access::kUnlisted, entry->first.second);
    resources_.back().depth = owned ? at(owner).depth : 0;
  }
  return entry->second;
}

void Resources::Share(const Operand& variable, std::string name) {
  to_share_.emplace_back(std::move(name), variable);
}

const Resources::Resource& Resources::at(const Operand& resource) const {
  Require(resource.kind() == Operand::Kind::kResource, "a resource is needed here");
  return resources_[resource.index()];
}

const Operand& Resources::operator[](const Operand& resource) const { return at(resource).state; }

const Operand& Resources::Load(const Operand& resource) const {
  const Resource& source = at(resource);
  if (source.access == Access::kUnlisted) {
    throw Error(Diagnostic{
        .message =
            Format("it reads the variable {}, which is not among the variables", source.name),
        .remedy = "list its VarHandleOp among the variables, so that its value is passed in"});
  }
  return source.state;
}

bool Resources::IsSet(const Operand& resource) const {
  if (Load(resource).kind() == Operand::Kind::kMissing) return false;
  if (!at(resource).may_be_blank) return true;
  throw Error(Diagnostic{
      .cause = Cause::kUnsupported,
      .message = "the variable is first assigned inside a branch or a loop, so only running could "
                 "tell whether it has been",
      .remedy = "assign it beforehand, or keep a flag of your own"});
}

void Resources::Store(const Operand& resource, const Operand& state) {
  const Resource& target = at(resource);
  if (target.access != Access::kFree) {
    const bool listed = target.access == Access::kReadOnly;
    throw Error(Diagnostic{
        .message = Format("it writes the variable {}, which is {}, so the new value would be lost",
                          target.name, listed ? "read-only" : "not among the variables"),
        .remedy =
            listed ? "do not mark it read-only" : "list its VarHandleOp among the variables"});
  }
  resources_[resource.index()].written = true;
  resources_[resource.index()].may_be_blank &= depth_ > target.depth;
  Set(resource, state);
}

void Resources::Set(const Operand& resource, const Operand& state) {
  if (depth_ > 0) journal_.emplace_back(resource, at(resource).state);
  resources_[resource.index()].state = state;
}

std::vector<Resources::Change> Resources::Undo(size_t start) {
  --depth_;
  // Going backwards, a resource is first met with its final state.
  std::vector<Change> changes;
  for (; journal_.size() > start; journal_.pop_back()) {
    const auto& [resource, earlier] = journal_.back();
    Resource& undone = resources_[resource.index()];
    const Operand later = std::exchange(undone.state, earlier);
    undone.may_be_blank |= earlier.kind() == Operand::Kind::kMissing && later != earlier;
    if (!expired(resource)) changes.emplace_back(resource, later);
  }
  const auto index = [](const Change& change) { return change.first.index(); };
  std::ranges::stable_sort(changes, {}, index);
  changes.erase(std::ranges::unique(changes, {}, index).begin(), changes.end());
  return changes;
}

}  // namespace trestle

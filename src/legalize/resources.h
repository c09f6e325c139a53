#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trestle/ops/op.h"

namespace trestle {

// The mutable state of a run: what each variable, TensorArray and stack holds at the point that
// lowering has reached. Inside a branch or a loop body, changes are recorded so as to be undone.
class Resources {
 public:
  enum class Access : uint8_t {
    kFree,
    kReadOnly,
    kUnlisted,  // A shared variable that is not among the module's parameters and results.
  };
  // Holds the token of the host transfers, which control flow carries like any other state.
  static Operand Token() { return {Operand::Kind::kResource, 0}; }

  // `name` is for messages, and must outlive the table.
  Operand Add(const Operand& state, Access access = Access::kFree, std::string_view name = {});
  // The one for (owner, name), which starts with `state`.
  Operand Named(const Operand& state, const Operand& owner, std::string_view name);
  // Makes Named find a variable that was added.
  void Share(const Operand& variable, std::string name);

  const Operand& operator[](const Operand& resource) const;
  // Fails for an unlisted variable, of which not even its being set is known.
  const Operand& Load(const Operand& resource) const;
  // Fails if that depends on a branch or on a loop's trips.
  bool IsSet(const Operand& resource) const;
  // Fails if the resource may not be written.
  void Store(const Operand& resource, const Operand& state);
  void Set(const Operand& resource, const Operand& state);
  bool writable(const Operand& resource) const { return at(resource).access == Access::kFree; }
  bool written(const Operand& resource) const { return at(resource).written; }

  // A resource and its state.
  using Change = std::pair<Operand, Operand>;
  // Runs `lower`, undoes its changes, and returns those to resources that were not its own.
  template <typename Lower>
  std::vector<Change> Undoing(const Lower& lower) {
    const size_t start = journal_.size();
    ++depth_;
    try {
      lower();
    } catch (...) {
      Undo(start);
      throw;
    }
    return Undo(start);
  }
  // Whether lowering is inside a branch or a loop.
  bool nested() const { return depth_ > 0; }
  // Whether the resource was made inside a branch or a loop that has been left.
  bool expired(const Operand& resource) const { return at(resource).depth > depth_; }

 private:
  struct Resource {
    Operand state;
    std::string_view name;
    int depth = 0;
    Access access = Access::kFree;
    bool written = false;
    bool may_be_blank = false;  // It has been set only inside branches or loops.
  };

  const Resource& at(const Operand& resource) const;
  std::vector<Change> Undo(size_t start);

  std::vector<Resource> resources_ = std::vector<Resource>(1);
  std::map<std::pair<uint32_t, std::string>, Operand> named_;
  std::vector<std::pair<std::string, Operand>> to_share_;  // Seldom looked up, so indexed late.
  std::vector<Change> journal_;
  int depth_ = 0;
};

}  // namespace trestle

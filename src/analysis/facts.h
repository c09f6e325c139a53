// What shape inference knows of one tensor, and how two such facts combine.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_set.h"
#include "absl/hash/hash.h"
#include "trestle/ops/op.h"

namespace trestle::analysis {

// A list that leaves its elements' shape open may hold several shapes, so what has been put into it
// is evidence, and not a promise that later items must keep.
enum class Contents : uint8_t {
  kDeclared,  // Also for anything that is not a list.
  kEmpty,
  kObserved,
};

struct Fact {
  const ShapeFact* known = nullptr;
  Contents contents = Contents::kDeclared;
  Shape declared;  // Of a list's elements, unless kDeclared: `known` has it then.

  const Shape& shape() const { return known->shape; }
  // What a variable or a list would itself give as the shape of its contents.
  Shape DeclaredContents() const;
  bool operator==(const Fact&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Fact& fact) {
    return H::combine(std::move(state), fact.known, fact.contents, fact.declared);
  }
};

using Facts = absl::InlinedVector<const Fact*, 4>;

// Keeps one object for each distinct fact, so that facts compare by address.
class FactPool {
 public:
  FactPool() : unknown_(Of(ShapeFact())) {}

  const Fact* unknown() const { return unknown_; }
  const Fact* Of(const ShapeFact& known, Contents contents = Contents::kDeclared,
                 const Shape& declared = {});

  // What is known when either may hold.
  const Fact* Either(const Fact* a, const Fact* b);
  // `fact`, with what `more` adds. Fails if they contradict each other.
  const Fact* Both(const Fact* fact, const ShapeFact& more);

  // A list just made, with nothing in it.
  const Fact* EmptyList(const ShapeFact& list);
  // A list, after it has taken in an item.
  const Fact* WithItem(const Fact* list, const Shape& item);

 private:
  struct Hash {
    size_t operator()(const ShapeFact& fact) const;
  };
  absl::node_hash_set<ShapeFact, Hash> known_;
  absl::node_hash_set<Fact> facts_;
  const Fact* unknown_;
};

}  // namespace trestle::analysis

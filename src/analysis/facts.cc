#include "analysis/facts.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace trestle::analysis {

Shape Fact::DeclaredContents() const {
  if (known->held.empty()) return {};
  return contents == Contents::kDeclared ? known->held[0].shape : declared;
}

size_t FactPool::Hash::operator()(const ShapeFact& fact) const {
  size_t hash = absl::HashOf(fact.shape);
  for (const Held& held : fact.held) hash = absl::HashOf(hash, held.type, held.shape);
  return hash;
}

const Fact* FactPool::Of(const ShapeFact& known, Contents contents, const Shape& declared) {
  Fact fact{.known = &*known_.insert(known).first};
  if (contents != Contents::kDeclared && known.held.size() == 1) {
    fact.contents = contents;
    fact.declared = declared;
  }
  return &*facts_.insert(std::move(fact)).first;
}

const Fact* FactPool::Either(const Fact* a, const Fact* b) {
  if (a == b) return a;
  ShapeFact known(Relax(a->shape(), b->shape()));
  const std::vector<Held>& first = a->known->held;
  const std::vector<Held>& second = b->known->held;
  if (!std::ranges::equal(first, second, {}, &Held::type, &Held::type)) return Of(known);
  for (size_t i = 0; i < first.size(); ++i) {
    known.held.push_back({first[i].type, Relax(first[i].shape, second[i].shape)});
  }
  if (a->contents == Contents::kDeclared && b->contents == Contents::kDeclared) return Of(known);

  const bool a_empty = a->contents == Contents::kEmpty;
  const bool b_empty = b->contents == Contents::kEmpty;
  // An empty list says nothing against the other's items, unless it was declared otherwise.
  if (a_empty != b_empty && Compatible(first[0].shape, second[0].shape)) {
    known.held = a_empty ? second : first;
  }
  return Of(known, a_empty && b_empty ? Contents::kEmpty : Contents::kObserved,
            Relax(a->DeclaredContents(), b->DeclaredContents()));
}

const Fact* FactPool::Both(const Fact* fact, const ShapeFact& more) {
  ShapeFact known = *fact->known;
  known.shape = Merge(known.shape, more.shape);
  if (known.held.empty()) known.held = more.held;
  if (known.held.size() == more.held.size()) {
    for (size_t i = 0; i < more.held.size(); ++i) {
      known.held[i].shape = Merge(known.held[i].shape, more.held[i].shape);
    }
  }
  return Of(known, fact->contents, fact->declared);
}

const Fact* FactPool::EmptyList(const ShapeFact& list) {
  if (list.held.size() != 1 || list.held[0].shape.is_static()) return Of(list);
  return Of(list, Contents::kEmpty, list.held[0].shape);
}

const Fact* FactPool::WithItem(const Fact* list, const Shape& item) {
  if (list->contents == Contents::kDeclared) return list;
  ShapeFact known = *list->known;
  Shape& element = known.held[0].shape;
  const Shape stored = Merge(list->declared, item);
  element = list->contents == Contents::kEmpty ? stored : Relax(element, stored);
  return Of(known, Contents::kObserved, list->declared);
}

}  // namespace trestle::analysis

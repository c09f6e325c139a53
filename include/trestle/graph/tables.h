// Side tables: what one pass knows about each node, tensor or form, kept outside the graph.
#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "trestle/graph/graph.h"

namespace trestle {

// A T for each node that the graph had when the table was made or last grown.
template <typename T>
class NodeTable {
 public:
  NodeTable() = default;
  explicit NodeTable(const Graph& graph, const T& initial = T())
      : items_(graph.node_limit(), Item{initial}) {}

  T& operator[](NodeId id) { return items_[Index(id)].value; }
  const T& operator[](NodeId id) const { return items_[Index(id)].value; }
  bool covers(NodeId id) const { return Index(id) < items_.size(); }
  void Grow(const Graph& graph, const T& initial = T()) {
    items_.resize(graph.node_limit(), Item{initial});
  }

 private:
  struct Item {  // Keeps bool clear of std::vector<bool>.
    T value;
  };
  std::vector<Item> items_;
};

using NodeSet = NodeTable<bool>;

// Where each node's outputs start when all are numbered in a row, and lastly their total.
std::vector<uint32_t> PortOffsets(const Graph& graph);

// A T for each output of each node that the graph had when the table was made. An opaque node
// has as many outputs as its uses show.
template <typename T>
class PortTable {
 public:
  PortTable() = default;
  explicit PortTable(const Graph& graph, const T& initial = T()) : first_(PortOffsets(graph)) {
    items_.resize(first_.back(), initial);
  }

  T& operator[](Port port) { return items_[first_[Index(port.node)] + port.index]; }
  const T& operator[](Port port) const { return items_[first_[Index(port.node)] + port.index]; }
  absl::Span<T> operator[](NodeId node) {
    return {items_.data() + first_[Index(node)], count(node)};
  }
  absl::Span<const T> operator[](NodeId node) const {
    return {items_.data() + first_[Index(node)], count(node)};
  }
  bool covers(Port port) const {
    return Index(port.node) + size_t{1} < first_.size() && port.index >= 0 &&
           static_cast<size_t>(port.index) < count(port.node);
  }

 private:
  static_assert(!std::is_same_v<T, bool>, "std::vector<bool> has no spans; use uint8_t");
  size_t count(NodeId node) const { return first_[Index(node) + 1] - first_[Index(node)]; }
  std::vector<uint32_t> first_;
  std::vector<T> items_;
};

// A hash table from a form's id to a number. An id is its own hash, so forms that were made one
// after another, and are mostly met in that order, lie side by side.
class FormPlaces {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  uint32_t Find(uint32_t id) const { return slots_[Probe(id)].place; }
  void Add(uint32_t id, uint32_t place);

 private:
  struct Slot {
    uint32_t id = 0;
    uint32_t place = kAbsent;
  };

  size_t Probe(uint32_t id) const {
    const size_t mask = slots_.size() - 1;
    size_t at = id & mask;
    // Steps of one would walk the length of a run of ids.
    while (slots_[at].id != id && slots_[at].place != kAbsent) {
      at = (at + (((id * uint64_t{0x9E3779B97F4A7C15}) >> 32) | 1)) & mask;
    }
    return at;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  size_t used_ = 0;
};

// Remembers one answer for each form. Its size follows the forms that it is asked about, not those
// of the whole graph. A reference lasts until the next call.
template <typename T>
class FormTable {
 public:
  template <typename Compute>
  const T& Get(const Form& form, Compute&& compute) {
    uint32_t place = places_.Find(form.id);
    if (place == FormPlaces::kAbsent) [[unlikely]] {
      Item item{std::forward<Compute>(compute)(form)};
      place = static_cast<uint32_t>(answers_.size());
      answers_.push_back(std::move(item));
      places_.Add(form.id, place);
    }
    return answers_[place].value;
  }

 private:
  struct Item {
    T value;
  };
  FormPlaces places_;
  std::vector<Item> answers_;
};

}  // namespace trestle

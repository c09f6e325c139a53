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

// Remembers one answer for each form. A reference lasts until the next call.
template <typename T>
class FormTable {
 public:
  template <typename Compute>
  const T& Get(const Form& form, Compute&& compute) {
    if (form.id >= slots_.size()) slots_.resize((form.id * size_t{2}) + 64, kEmpty);
    if (slots_[form.id] == kEmpty) {
      T answer = std::forward<Compute>(compute)(form);
      slots_[form.id] = static_cast<uint32_t>(answers_.size());
      answers_.push_back({std::move(answer)});
    }
    return answers_[slots_[form.id]].value;
  }

 private:
  struct Item {
    T value;
  };
  static constexpr uint32_t kEmpty = UINT32_MAX;
  std::vector<uint32_t> slots_;
  std::vector<Item> answers_;
};

}  // namespace trestle

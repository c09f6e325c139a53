#include "graph/graph_tables.h"

#include <bit>
#include <string>
#include <utility>

#include "base/pages.h"

namespace trestle {

void Graph::Tables::ReserveNames(size_t count) {
  if (count * 3 < names.size() * 2) return;
  const std::vector<NameSlot> old = std::exchange(names, {});
  const size_t mask = std::bit_ceil((count * 3 / 2) + 2) - 1;
  ReserveHuge(names, mask + 1);
  names.resize(mask + 1);
  for (const NameSlot slot : old) {
    if (slot.node == kNoNode) continue;
    size_t at = slot.hash & mask;
    while (names[at].node != kNoNode) at = (at + 1) & mask;
    names[at] = slot;
  }
}

size_t Graph::Tables::Probe(const Graph& graph, std::string_view name, uint32_t hash) const {
  const size_t mask = names.size() - 1;
  size_t at = hash & mask;
  while (names[at].node != kNoNode &&
         (names[at].hash != hash || graph[names[at].node].name() != name)) {
    at = (at + 1) & mask;
  }
  return at;
}

bool Graph::Tables::Claim(const Graph& graph, std::string_view name, uint32_t hash, NodeId node) {
  ReserveNames(names_used + 1);
  NameSlot& slot = names[Probe(graph, name, hash)];
  if (slot.node == kNoNode) {
    ++names_used;
  } else if (!graph[slot.node].removed()) {
    return false;
  }
  slot = {hash, node};
  return true;
}

std::string_view Graph::Tables::ClaimUnique(Graph& graph, std::string_view name, NodeId node) {
  if (Claim(graph, name, Hash(name), node)) return name;
  int& suffix = last_suffixes[name];
  for (;;) {
    const std::string unique = Format("{}_{}", name, ++suffix);
    if (Claim(graph, unique, Hash(unique), node)) return graph.Keep(unique);
  }
}

NodeExtra& GraphWire::MutableExtra(Graph& graph, NodeId node) {
  uint32_t& index = graph.nodes_[Index(node)].extra_;
  if (index == 0) {
    index = static_cast<uint32_t>(graph.tables_->extras.size());
    graph.tables_->extras.emplace_back();
  }
  return graph.tables_->extras[index];
}

}  // namespace trestle

// The parts of a Graph that its public header leaves out.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "trestle/graph/graph.h"

namespace trestle {

// What a node carries through a rewrite without Trestle looking at it.
struct NodeExtra {
  std::string_view fields;  // Of its NodeDef; of its ArgDef for an argument or a result.
  // In a function an output is named, as in "product:0". Without a signature there is no telling
  // its number, so such outputs are numbered here as they turn up.
  std::vector<std::string_view> output_names;
};

struct Graph::Tables {
  // Open addressing over node ids: a third the size of a map with the names in it, and copied
  // without hashing. The slot of a removed or renamed node stays, and no longer matches.
  struct NameSlot {
    uint32_t hash = 0;
    NodeId node = kNoNode;
  };
  std::vector<NameSlot> names = std::vector<NameSlot>(8);
  size_t names_used = 0;
  StringMap<int> last_suffixes;

  std::vector<NodeExtra> extras = std::vector<NodeExtra>(1);  // Most nodes share the empty first.
  std::vector<bool> spells_zero;                              // By edge: written "x:0", not "x".

  static uint32_t Hash(std::string_view name) { return static_cast<uint32_t>(StringHash()(name)); }
  void ReserveNames(size_t count);
  // The slot that has `name`, else the one that it should get.
  size_t Probe(const Graph& graph, std::string_view name, uint32_t hash) const;
  // False if the name is taken.
  bool Claim(const Graph& graph, std::string_view name, uint32_t hash, NodeId node);
  std::string_view ClaimUnique(Graph& graph, std::string_view name, NodeId node);
};

// The door through which the reader and the writer reach a graph's tables.
class GraphWire {
 public:
  static Context& context(const Graph& graph) { return *graph.context_; }
  // The name's hash. Its slot starts on its way into the cache, which takes a while.
  static uint32_t ExpectName(const Graph& graph, std::string_view name) {
    const uint32_t hash = Graph::Tables::Hash(name);
    __builtin_prefetch(&graph.tables_->names[hash & (graph.tables_->names.size() - 1)]);
    return hash;
  }
  static NodeId FindName(const Graph& graph, std::string_view name, uint32_t hash) {
    return graph.tables_->names[graph.tables_->Probe(graph, name, hash)].node;
  }
  // `name` outlives the graph, which finds the node by it only after ClaimName.
  static NodeId AppendNode(Graph& graph, std::string_view name, const Form& form, int num_inputs) {
    return graph.Append(name, form, num_inputs);
  }
  // False if it is taken.
  static bool ClaimName(Graph& graph, NodeId node, uint32_t hash) {
    return graph.tables_->Claim(graph, graph[node].name(), hash, node);
  }
  static EdgeId InputEdge(const Graph& graph, NodeId node, int index) {
    return EdgeId{graph[node].first_input_ + index};
  }
  static const NodeExtra& extra(const Graph& graph, NodeId node) {
    return graph.tables_->extras[graph[node].extra_];
  }
  static NodeExtra& MutableExtra(Graph& graph, NodeId node);
  static std::vector<bool>& spells_zero(const Graph& graph) { return graph.tables_->spells_zero; }
  static void Clear(Graph& body) { body = Graph(body.context_, body.function_name_); }
};

}  // namespace trestle

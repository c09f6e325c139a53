#pragma once

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/context.h"
#include "trestle/graph/graph.h"

namespace trestle {

// Finds the form of a NodeDef by its bytes, so that most nodes' attributes are never parsed.
class FormCache {
 public:
  struct Key {
    std::string_view op;
    std::string_view device;
    std::string_view attr_fields;  // From the first `attr` field to the end of the last.

    bool operator==(const Key&) const = default;
  };

  // With `bindings`, attributes that are placeholders take those values.
  explicit FormCache(Attrs bindings = {}) : bindings_(bindings) {}
  // Every `graph` must share one library.
  const Form& Get(Graph& graph, const Key& key);

 private:
  struct Hash {
    size_t operator()(const Key& key) const;
  };

  const Form& Decode(Graph& graph, const Key& key);
  const Attr& Bind(Graph& graph, const Attr& attr);

  Attrs bindings_;
  absl::flat_hash_map<Key, const Form*, Hash> forms_;
};

// Adds NodeDefs, in any order, to a graph or to a function's body.
class BodyReader {
 public:
  BodyReader(Graph& graph, FormCache& forms) : graph_(graph), forms_(forms) {}

  // Fails if the name is taken.
  NodeId AddArgument(std::string_view name, const Form& form);
  void ReadNode(std::string_view node_def);
  // Lets a function's nodes call these arguments "list:0", "list:1" and so on.
  void NameArguments(std::string_view name, std::vector<NodeId> arguments);
  // Connects the edge to the tensor that `source` names, now or in Finish.
  void Connect(EdgeId edge, std::string_view source);
  void Finish();

 private:
  struct Pending {
    EdgeId edge;
    std::string_view source;
  };

  NodeId AddNode(std::string_view name, uint32_t hash, const Form& form, int num_inputs);
  NodeId FindNode(std::string_view name, EdgeId use) const;
  bool TryConnect(EdgeId edge, std::string_view source);
  Port FindInFunction(std::string_view source, EdgeId use);
  int OutputNumber(NodeId node, std::string_view output, int position, std::string_view spelling);

  Graph& graph_;
  FormCache& forms_;
  std::vector<std::string_view> inputs_;
  std::vector<Pending> pending_;
  StringMap<std::vector<NodeId>> argument_lists_;
  StringMap<int> opaque_outputs_;
  absl::flat_hash_map<const Signature*, StringMap<int>> result_numbers_;
};

}  // namespace trestle

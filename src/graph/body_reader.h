#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "graph/context.h"
#include "graph/tensor_name.h"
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

// The fields of a NodeDef. One object serves for many nodes, and keeps its memory.
struct NodeFields {
  void Read(std::string_view node_def);

  std::string_view name;
  FormCache::Key form;
  std::vector<std::string_view> inputs;
  int num_data_inputs = 0;
  std::string others;
};

// Adds NodeDefs, in any order, to a graph or to a function's body.
class BodyReader {
 public:
  // `text` gets the names, and lives as long as the graph. The Context is left alone.
  BodyReader(Graph& graph, Arena& text) : graph_(graph), text_(text) {}

  NodeId AddArgument(std::string_view name, const Form& form);
  // At the top level, edges do not depend on forms, so the form may be replaced before Finish.
  void AddNode(const NodeFields& fields, const Form& form);
  // Lets a function's nodes call these arguments "list:0", "list:1" and so on.
  void NameArguments(std::string_view name, std::vector<NodeId> arguments);
  // Connects the edge to the tensor that `source` names, by Finish at the latest.
  void Connect(EdgeId edge, std::string_view source);
  // Makes the nodes so far known by name, and connects all that can be. Fails if a name is taken.
  void CatchUp();
  // The same, and fails for inputs that are still missing.
  void Finish();

 private:
  // Names are entered and looked up a batch at a time, so that their waits for memory overlap.
  static constexpr size_t kBatch = 32;
  struct Input {
    EdgeId edge;
    std::string_view source;
    SplitName tensor;
    std::optional<std::string_view> output;  // Only in a function.
    uint32_t hash = 0;                       // Of the node's name.
  };

  bool in_function() const { return !graph_.function_name().empty(); }
  void QueueName(NodeId node);
  void RunBatch();
  bool TryConnect(const Input& input);
  int OutputNumber(NodeId node, std::string_view output, int position, std::string_view spelling);

  Graph& graph_;
  Arena& text_;
  absl::InlinedVector<std::pair<NodeId, uint32_t>, kBatch> names_;
  absl::InlinedVector<Input, kBatch> inputs_;
  std::vector<std::pair<EdgeId, std::string_view>> early_;  // Their sources were not there yet.
  StringMap<std::vector<NodeId>> argument_lists_;
  StringMap<int> opaque_outputs_;
  absl::flat_hash_map<const Signature*, StringMap<int>> result_numbers_;
};

}  // namespace trestle

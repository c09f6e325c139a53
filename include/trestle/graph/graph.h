// The graph IR: nodes and edges in dense tables, addressed by 32-bit ids.
//
// Adding, removing and rewiring an edge take constant time. Ids are never reused, and every walk
// has a fixed order. Any number of threads may read a graph that none is changing; a copy is
// independent of its original. Names, attributes and forms stay valid for as long as the graph,
// or a copy of it, lives. References to a Node or an Edge last only until the next addition.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "trestle/base/error.h"
#include "trestle/graph/attr.h"
#include "trestle/graph/signature.h"

namespace trestle {

enum class NodeId : uint32_t {};
enum class EdgeId : uint32_t {};
inline constexpr NodeId kNoNode{UINT32_MAX};
inline constexpr EdgeId kNoEdge{UINT32_MAX};
// The output and input number of a control edge.
inline constexpr int kControl = -1;

constexpr uint32_t Index(NodeId id) { return static_cast<uint32_t>(id); }
constexpr uint32_t Index(EdgeId id) { return static_cast<uint32_t>(id); }

// One output of a node: a tensor.
struct Port {
  NodeId node = kNoNode;
  int32_t index = 0;

  explicit operator bool() const { return node != kNoNode; }
  bool operator==(const Port&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, Port port) {
    return H::combine(std::move(state), port.node, port.index);
  }
};

struct Edge {
  EdgeId id;
  NodeId from;  // kNoNode for an input that is not connected.
  NodeId to;
  int32_t output;
  int32_t input;

  bool is_control() const { return input == kControl; }
  Port source() const { return {from, output}; }
};

class Node {
 public:
  std::string_view name() const { return {name_, name_size_}; }
  const Form& form() const { return *form_; }
  std::string_view op() const { return form_->op; }
  std::string_view device() const { return form_->device; }

  // These two fall back on the signature's default. `attr` throws if there is no such attribute.
  const Attr* find_attr(std::string_view key) const { return form_->find_attr(key); }
  const Attr& attr(std::string_view key) const { return form_->attr(key); }

  int num_inputs() const { return static_cast<int>(num_inputs_); }  // Control inputs aside.
  int num_outputs() const { return static_cast<int>(form_->output_types.size()); }
  // kInvalid where the form does not say.
  DType output_type(int index) const {
    return index >= 0 && index < num_outputs() ? form_->output_types[index] : DType::kInvalid;
  }
  bool removed() const { return removed_; }

 private:
  friend class Graph;
  friend class GraphWire;
  const char* name_ = nullptr;
  const Form* form_ = nullptr;
  uint32_t name_size_ = 0;
  uint32_t first_input_ = 0;  // Data inputs are adjacent in the edge table.
  uint32_t num_inputs_ = 0;
  EdgeId first_control_ = kNoEdge;
  EdgeId first_use_ = kNoEdge;
  uint32_t extra_ = 0;
  bool removed_ = false;
};

class Context;
struct Function;

// A GraphDef, or the body of one of its functions. The bodies share the library, and the store of
// names and forms, of the graph that holds them; so a Form or an Attr from one may go into another.
class Graph {
  struct Links {
    EdgeId previous = kNoEdge;  // The first one's is the last.
    EdgeId next = kNoEdge;
  };
  struct EdgeSlot {
    NodeId from;
    NodeId to;
    int32_t output;
    int32_t input;
    Links uses;
    Links controls;
  };

 public:
  // An empty graph with an empty library.
  Graph();
  // Copies the flat tables and the library, and shares the bytes behind them. A function's body
  // is copied with CopyFunction.
  Graph(const Graph& other);
  Graph& operator=(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  // ---- Reading.

  const Node& operator[](NodeId id) const { return nodes_[Index(id)]; }
  Edge operator[](EdgeId id) const {
    const EdgeSlot& slot = edges_[Index(id)];
    return {id, slot.from, slot.to, slot.output, slot.input};
  }
  // Without the removed ones.
  size_t num_nodes() const { return nodes_.size() - num_removed_; }
  // One more than the largest NodeId so far.
  size_t node_limit() const { return nodes_.size(); }
  // kNoNode if there is none.
  NodeId Find(std::string_view name) const;
  // Takes "node" or "node:1". Throws if there is no such tensor, and suggests the nearest names.
  Port FindTensor(std::string_view name) const;
  // "node", or "node:1".
  std::string TensorName(Port port) const;

  Port input(NodeId node, int index) const {
    const EdgeSlot& slot = edges_[(*this)[node].first_input_ + index];
    return {slot.from, slot.output};
  }
  DType type(Port port) const { return (*this)[port.node].output_type(port.index); }

  // The ranges below are for range-based `for`. During the loop, the current item may be removed
  // or rewired, and nodes and edges may be added.
  class NodeRange;
  class EdgeRange;
  // The nodes that exist when the loop starts, in id order.
  NodeRange nodes() const;
  EdgeRange data_inputs(NodeId node) const;
  EdgeRange control_inputs(NodeId node) const;
  // Data inputs, then control inputs.
  EdgeRange inputs(NodeId node) const;
  // Data and control edges that leave the node, oldest first.
  EdgeRange uses(NodeId node) const;

  // ---- Changing nodes.

  // Adds a node called `name`, or `name_1`, `name_2`... if that is taken. An input may be an empty
  // Port, to be connected later with SetInput.
  NodeId AddNode(std::string_view name, const Form& form, absl::Span<const Port> inputs = {});
  NodeId AddNode(std::string_view name, std::string_view op, absl::Span<const Port> inputs,
                 std::initializer_list<NamedValue> attrs = {}, std::string_view device = {});
  // Adds a node with the name (made unique), form and debug info of `node` in `source`, which is
  // this graph or shares its library. Its inputs are not connected.
  NodeId CopyNode(const Graph& source, NodeId node);
  NodeId CopyNode(const Graph& source, NodeId node, std::string_view name);
  // Removes its edges too. Data inputs that it fed are left unconnected.
  void RemoveNode(NodeId node);
  void Rename(NodeId node, std::string_view name);  // Made unique, as by AddNode.
  void Reserve(size_t nodes, size_t edges);

  void SetForm(NodeId node, const Form& form) { nodes_[Index(node)].form_ = &form; }
  void SetDevice(NodeId node, std::string_view device);
  void SetAttr(NodeId node, std::string_view key, const AttrValue& value);
  // The quick way for many nodes: make the attribute once, with MakeAttr.
  void SetAttr(NodeId node, const Attr& attr);
  void RemoveAttr(NodeId node, std::string_view key);

  const Attr& MakeAttr(std::string_view key, const AttrValue& value);
  const Form& MakeForm(std::string_view op, Attrs attrs, std::string_view device = {});
  const Form& MakeForm(std::string_view op, std::initializer_list<NamedValue> attrs,
                       std::string_view device = {});
  // A copy of `text` that lives as long as the graph.
  std::string_view Keep(std::string_view text);

  // ---- Changing edges.

  void SetInput(NodeId node, int index, Port source);
  // Replaces all data inputs; their number may change.
  void SetInputs(NodeId node, absl::Span<const Port> sources);
  // Does not look for an equal edge first; RemoveRepeatedControlInputs does, for all at once.
  EdgeId AddControlEdge(NodeId from, NodeId to);
  void RemoveRepeatedControlInputs(NodeId node);
  // A data edge leaves its input unconnected.
  void RemoveEdge(EdgeId edge);
  // Gives an edge of either kind another source. A control edge ignores `source.index`.
  void MoveSource(EdgeId edge, Port source);
  // Moves every use of `from`'s output i to `outputs[i]`, and its control uses to `control`.
  void ReplaceUses(NodeId from, absl::Span<const Port> outputs, NodeId control);

  // ---- The library, which a graph and the bodies of its functions share.

  // Null if there is none. A Function keeps its address until it is removed.
  const Function* FindFunction(std::string_view name) const;
  // Throws if there is none, or if its body could not be read.
  const Function& GetFunction(std::string_view name) const;
  // The same, in order to change it. A function that was never edited is written back verbatim.
  Function& EditFunction(std::string_view name);
  // Adds an empty function, or a copy of one. A name that is taken gets a suffix.
  Function& AddFunction(std::string_view name);
  Function& CopyFunction(const Function& original, std::string_view name);
  void RemoveFunction(std::string_view name);
  // In the order of the file, then of addition.
  std::vector<const Function*> functions() const;
  // The function that the library names as the gradient of `function`; empty if none.
  std::string_view GradientOf(std::string_view function) const;

  // The name of the function that this is the body of; empty at the top level.
  std::string_view function_name() const { return function_name_; }
  // VersionDef.producer.
  int producer_version() const;
  // Keeps names, attributes and borrowed tensors valid after the graph is gone.
  std::shared_ptr<const void> storage() const;

  // A diagnostic that names the node, its op and its function.
  Diagnostic Blame(NodeId node, Cause cause, std::string message) const;
  // Names them in each of the error's diagnostics that names no node yet.
  Error& Blame(NodeId node, Error& error) const;

 private:
  friend class Context;
  friend class GraphWire;
  struct Tables;

  explicit Graph(Context* context, std::string_view function_name);
  void CopyTables(const Graph& other);
  NodeId Append(std::string_view kept_name, const Form& form, int num_inputs);
  NodeId CopyNodeAs(const Graph& source, NodeId node, std::string_view kept_name);
  void AllocateInputs(NodeId node, int count);
  void Link(EdgeId& first, EdgeId edge, Links EdgeSlot::* links);
  void Unlink(EdgeId& first, EdgeId edge, Links EdgeSlot::* links);

  std::vector<Node> nodes_;
  std::vector<EdgeSlot> edges_;
  size_t num_removed_ = 0;
  std::unique_ptr<Tables> tables_;
  std::unique_ptr<Context> owned_context_;  // Null in a function's body.
  Context* context_ = nullptr;
  std::string_view function_name_;
};

// A library function. Its body has an `_Arg` node for each argument and a `_Retval` node for each
// result. An `_Arg` has the argument's name and attributes, and its type as `T`.
struct Function {
  struct Result {
    std::string_view name;
    NodeId node;
  };

  std::string_view name;
  Graph body;
  std::vector<NodeId> arguments;
  std::vector<Result> results;
  std::vector<Result> control_results;  // Nodes that must run whenever the function does.
  std::vector<const Attr*> attrs;
  bool stateful = false;

  // Each makes the name a valid and unique one: lower case, digits and underscores.
  Port AddArgument(std::string_view argument_name, DType type);
  NodeId AddResult(std::string_view result_name, Port value, DType type);
  void AddControlResult(NodeId node);

  // The tensor that result `index` returns.
  Port result(size_t index) const { return body.input(results[index].node, 0); }
  DType argument_type(size_t index) const { return body[arguments[index]].output_type(0); }
  DType result_type(size_t index) const { return body[results[index].node].attr("T").type(); }
};

class Graph::NodeRange {
 public:
  struct End {};
  NodeRange begin() const { return *this; }
  static End end() { return {}; }
  bool operator!=(End /*end*/) {
    while (at_ < limit_ && graph_->nodes_[at_].removed()) ++at_;
    return at_ < limit_;
  }
  NodeId operator*() const { return NodeId{at_}; }
  void operator++() { ++at_; }

 private:
  friend class Graph;
  explicit NodeRange(const Graph* graph)
      : graph_(graph), limit_(static_cast<uint32_t>(graph->nodes_.size())) {}
  const Graph* graph_;
  uint32_t at_ = 0;
  uint32_t limit_;
};

// Adjacent edges first, then a linked list.
class Graph::EdgeRange {
 public:
  struct End {};
  EdgeRange begin() const { return *this; }
  static End end() { return {}; }
  bool empty() const { return at_ == limit_ && linked_ == kNoEdge; }
  bool operator!=(End /*end*/) const { return !empty(); }
  Edge operator*() const { return (*graph_)[at_ < limit_ ? EdgeId{at_} : linked_]; }
  void operator++() {
    if (at_ < limit_) {
      ++at_;
    } else {
      MoveTo(next_);
    }
  }

 private:
  friend class Graph;
  EdgeRange(const Graph* graph, uint32_t first, uint32_t count, EdgeId linked,
            Links EdgeSlot::* links)
      : graph_(graph), links_(links), at_(first), limit_(first + count) {
    MoveTo(linked);
  }
  void MoveTo(EdgeId edge) {
    linked_ = edge;
    if (edge != kNoEdge) next_ = (graph_->edges_[Index(edge)].*links_).next;
  }
  const Graph* graph_;
  Links EdgeSlot::* links_;
  uint32_t at_;
  uint32_t limit_;
  EdgeId linked_ = kNoEdge;
  EdgeId next_ = kNoEdge;
};

inline Graph::NodeRange Graph::nodes() const { return NodeRange(this); }
inline Graph::EdgeRange Graph::data_inputs(NodeId node) const {
  const Node& n = (*this)[node];
  return {this, n.first_input_, n.num_inputs_, kNoEdge, &EdgeSlot::controls};
}
inline Graph::EdgeRange Graph::control_inputs(NodeId node) const {
  return {this, 0, 0, (*this)[node].first_control_, &EdgeSlot::controls};
}
inline Graph::EdgeRange Graph::inputs(NodeId node) const {
  const Node& n = (*this)[node];
  return {this, n.first_input_, n.num_inputs_, n.first_control_, &EdgeSlot::controls};
}
inline Graph::EdgeRange Graph::uses(NodeId node) const {
  return {this, 0, 0, (*this)[node].first_use_, &EdgeSlot::uses};
}

}  // namespace trestle

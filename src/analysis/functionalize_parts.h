// What the conversions of V1 loops and of V1 conditionals share.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle::analysis {

// One graph that is being converted. Only its outermost loops and conditionals are: those inside
// them end up in `new_functions`, and have their turn there.
struct Conversion {
  Graph& graph;
  std::string_view marker;
  std::vector<Function*>& new_functions;
  int64_t& budget;  // How many more nodes may be copied.
  // The stateful nodes that some function has a copy of.
  NodeSet copied;

  bool Selects(NodeId node) const {
    return marker.empty() || FindAttr(graph[node].form().attrs, marker) != nullptr;
  }
  [[noreturn]] void Refuse(NodeId node, Cause cause, std::string message) const {
    throw Error(graph.Blame(node, cause, std::move(message)));
  }
  // Gives the node another op, on the same device and in the same cluster.
  void Become(NodeId node, std::string_view op, DType type = DType::kInvalid) const;
  // A new node, on the device and in the cluster of `like`.
  NodeId AddBeside(NodeId like, std::string_view suffix, std::string_view op,
                   absl::Span<const Port> inputs, std::initializer_list<NamedValue> attrs) const;
};

void ConvertLoops(Conversion& conversion);
void ConvertConditionals(Conversion& conversion);

// Whether the node is the V1 op `name`, or its variant for reference variables.
bool IsOp(const Node& node, std::string_view name);

// Copies parts of a graph into functions that all take the same arguments.
class Outliner {
 public:
  enum class Side : uint8_t {
    kInside,
    kGate,   // Passes its first input in from outside: an Enter, or a conditional's Switch.
    kBound,  // Its outputs are given to Bind.
    kOutside,
  };
  struct Part {
    std::string name;
    std::vector<Port> results;
    std::vector<NodeId> control_results;
    std::vector<NodeId> nodes;                   // Filled by Collect.
    absl::flat_hash_map<NodeId, NodeId> copies;  // Filled by Build.
  };

  // `locate` gives the tensor, or for kControl the node, that now stands for one outside.
  Outliner(Conversion& conversion, std::function<Side(NodeId)> side_of,
           std::function<Port(Port)> locate = std::identity())
      : conversion_(conversion),
        graph_(conversion.graph),
        side_of_(std::move(side_of)),
        locate_(std::move(locate)) {}

  // An argument that starts as what `gate` passes in.
  int AddArgument(NodeId gate);
  void Bind(Port port, int argument) { argument_of_[port] = argument; }
  void WaitFor(NodeId node) { waits_.push_back(node); }

  // Finds what the part's results depend on, and adds arguments for what comes from outside.
  void Collect(Part& part);
  // After all parts are collected.
  Function& Build(Part& part, absl::Span<const DType> result_types);
  // Makes `node`, which runs the functions, wait for whatever their nodes waited for.
  void AddWaits(NodeId node);

  const std::vector<Port>& arguments() const { return arguments_; }
  const std::vector<DType>& types() const { return types_; }
  const std::vector<NodeId>& gates() const { return gates_; }
  bool stateful() const { return stateful_; }

 private:
  void Capture(Port port, DType wanted);
  void Claim(NodeId node);

  Conversion& conversion_;
  Graph& graph_;
  std::function<Side(NodeId)> side_of_;
  std::function<Port(Port)> locate_;
  std::vector<Port> arguments_;
  std::vector<DType> types_;
  std::vector<NodeId> gates_;
  std::vector<NodeId> waits_;
  absl::flat_hash_map<Port, int> argument_of_;
  bool stateful_ = false;
};

}  // namespace trestle::analysis

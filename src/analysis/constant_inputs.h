// Which values a lowering needs at compile time, and whether they change from step to step.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/lowerer.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle {

// Sees through calls, branches and loops. It remembers what it learns about each function.
class ConstantInputs {
 public:
  explicit ConstantInputs(const Lowerer& lowerer) : lowerer_(lowerer) {}

  // For each argument, whether its value reaches an input that must be a constant. The
  // function itself may change afterwards, but not those that it calls.
  std::vector<bool> DemandedArguments(const Function& function);

  // The nodes that need as a constant, themselves or in their functions, a value that depends on
  // more than constants and shapes. Compiling one would mean compiling at each step. `order` is
  // topological, and the outputs of the nodes in `varying` vary whatever their ops are.
  NodeSet Unsettled(const Graph& graph, absl::Span<const NodeId> order, const NodeSet& varying);

 private:
  using Flags = std::vector<bool>;
  using Key = std::pair<std::string_view, Flags>;
  enum class Flow : uint8_t { kPure, kVaries, kForwards, kCall, kBranch, kLoop };
  struct Rule {
    Flow flow = Flow::kVaries;
    std::vector<int> constant_inputs;
    Flags reads_value;                    // For each input.
    std::vector<const Function*> bodies;  // For a loop: the condition, then the body.
    Flags invariant;                      // For each variable of a loop.
  };
  struct Variation {
    Flags results;
    bool unsettled = true;
  };

  Rule MakeRule(const Graph& graph, const Form& form) const;
  const Rule& RuleOf(const Graph& graph, NodeId node);
  Flags Demand(const Function& function, const Flags& results);
  Flags DemandThroughBodies(const Rule& rule, const Flags& outputs);
  bool Spread(const Graph& graph, NodeId node, PortTable<uint8_t>& varies);
  Variation Vary(const Function& function, const Flags& arguments);
  Variation VaryThroughBodies(const Rule& rule, Flags inputs, size_t num_outputs);

  Lowerer lowerer_;
  FormTable<Rule> rules_;
  std::map<Key, Flags> demands_;
  std::map<Key, Variation> variations_;
  int depth_ = 0;
};

}  // namespace trestle

// One run of the legalizer. frame.cc lowers the nodes of one body; branches.cc and loops.cc join
// bodies.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "legalize/failures.h"
#include "legalize/resources.h"
#include "trestle/compile.h"
#include "trestle/graph/tables.h"
#include "trestle/hlo/builder.h"

namespace trestle {

using Operands = std::vector<Operand>;

// The nodes of a body that are to be lowered, in order, and where their outputs go.
struct Plan {
  Plan(const Graph& body, const NodeSet& needed);

  const Graph* graph;
  std::vector<NodeId> order;
  std::vector<uint32_t> offsets;

  bool covers(Port port) const { return position(port) < offsets[Index(port.node) + 1]; }
  size_t position(Port port) const { return offsets[Index(port.node)] + port.index; }
};

// What holds for every node of one form.
struct Dispatch {
  const OpSpec* spec = nullptr;
  std::shared_ptr<const Diagnostic> refusal;
};

struct Legalizer {
  Legalizer(const Graph& library, const CompileOptions& run_options, std::string_view module_name);

  const Dispatch& DispatchOf(const Form& form);
  // Lowers the plan's nodes. `values` has an entry for each output; those that are set stay.
  void LowerNodes(const Plan& plan, Operands& values, std::string_view scope);
  Operands Call(const Function& function, absl::Span<const Operand> arguments,
                std::string_view scope);
  // The obstacles that a form's functions have whatever they are given. For a node that is skipped.
  std::vector<Diagnostic> ObstaclesInside(const Form& form);

  // How many more nodes the calls may expand to.
  int64_t budget() const { return budget_; }

  const List& ListOf(const Operand& list) const;
  Operand MakeList(const List& list);

  const Graph& graph;
  const CompileOptions& options;
  hlo::Builder builder;
  Failures failures;
  Resources resources;
  std::vector<std::string> unchecked;
  // Loop bodies that are known to make host transfers.
  std::set<const Function*> uses_token;
  // Set when a limit is passed that no other node could stay within.
  bool exhausted = false;

 private:
  void Spend(int64_t nodes);

  FormTable<Dispatch> dispatch_;
  std::map<const Function*, Plan> plans_;
  std::set<const Function*> scanned_;
  std::deque<List> lists_;
  int64_t budget_;
  int depth_ = 0;
};

// Where control flow was met: for its instructions' labels and those of its bodies.
struct Site {
  hlo::Builder::Origin origin;
  std::string_view inner_scope;
};

Operands LowerBranches(Legalizer& run, const Site& site, hlo::Value selector,
                       absl::Span<const Function* const> branches, const Operands& arguments);
Operands LowerLoop(Legalizer& run, const Site& site, const Function& condition,
                   const Function& body, const Operands& arguments);

}  // namespace trestle

// Readies the clusters that a graph asks for, and the graph around them, for encapsulation.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"

namespace trestle {

class MarkedClusters {
 public:
  // The attribute that Run gives to the members of each cluster that is compiled whole.
  static constexpr std::string_view kWholeAttr = "_trestle_cluster";

  // `functions` has callees before their callers.
  explicit MarkedClusters(absl::Span<const Function* const> functions);

  // Gives kWholeAttr to each call that must be compiled, and to the members of marked clusters.
  // A cluster that holds host ops, or leads to some, is to be split around them instead: its calls
  // are inlined and its members get kCompileAttr. With `inline_all`, so are the other calls.
  // Nodes in `left_alone` lose their marks. Returns whether any node has kWholeAttr.
  bool Run(Graph& graph, bool inline_all, absl::Span<const NodeId> left_alone);

 private:
  struct Summary {
    int64_t expanded_nodes = 0;
    bool has_host_ops = false;
    int depth = 0;  // Of the calls inside each other.
  };

  // Of the functions that the form names. Too large to inline if one is recursive.
  Summary SummaryOfCallees(const Form& form) const;
  bool LeadsToHost(const Form& form) const;
  void Split(Graph& graph, NodeId node, std::string_view cluster) const;
  bool TryToInline(Graph& graph, NodeId call, bool inline_all, bool v1_control_flow,
                   std::vector<NodeId>& pending);

  absl::flat_hash_map<std::string_view, Summary> summaries_;
  int64_t inlined_nodes_ = 0;
};

}  // namespace trestle

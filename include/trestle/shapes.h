// Static shape inference, with unknown ranks and sizes.
#pragma once

#include <memory>
#include <vector>

#include "trestle/graph/graph.h"
#include "trestle/ops/op.h"
#include "trestle/ops/registry.h"

namespace trestle {

// What is known of every tensor of one graph or function body. It describes the nodes that the
// graph had when it was made. Not for use from several threads at once.
class ShapeAnalysis {
 public:
  // What the caller knows of a tensor: a feed, or an argument of a function.
  struct Given {
    Port port;
    ShapeFact fact;
    const Tensor* value = nullptr;
  };

  // The graph and the registry must outlive the analysis. Throws an Error that lists every
  // contradiction, each with its node and both shapes.
  ShapeAnalysis(const Graph& graph, const OpRegistry& ops, absl::Span<const Given> given = {});
  ShapeAnalysis(ShapeAnalysis&& other) noexcept;
  ShapeAnalysis& operator=(ShapeAnalysis&& other) noexcept;
  ShapeAnalysis(const ShapeAnalysis&) = delete;
  ShapeAnalysis& operator=(const ShapeAnalysis&) = delete;
  ~ShapeAnalysis();

  // Equal facts are one object, which lives as long as the analysis.
  const ShapeFact& operator[](Port port) const;

  // The next two read the graph, so what they are asked about must be as it was.
  // The tensor's value, or null unless all of it is known before the graph runs.
  const Tensor* known(Port port);
  // The facts inside `function`, when `caller` (a call, If, Case or While) runs it.
  ShapeAnalysis Inside(NodeId caller, const Function& function);

 private:
  struct State;
  explicit ShapeAnalysis(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace trestle

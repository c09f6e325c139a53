// The derivative of each op, as a formula over further nodes.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "trestle/graph/graph.h"

namespace trestle {

// A tensor of a graph that is being extended. Null by default.
class Flow {
 public:
  Flow() = default;
  Flow(Graph& graph, Port port) : graph_(&graph), port_(port) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Port port() const { return port_; }
  DType type() const { return graph_->type(port_); }
  Flow output(int index) const { return {*graph_, {port_.node, index}}; }

  // A node of `op` on this tensor and `others`. Its type attributes are taken from its inputs.
  Flow Apply(std::string_view op, std::initializer_list<Flow> others = {},
             std::initializer_list<NamedValue> attrs = {}) const;
  // A scalar of this tensor's type, or of another.
  Flow Number(double value) const { return Number(value, type()); }
  Flow Number(double value, DType type) const;

  friend Flow operator+(Flow a, Flow b) { return a.Apply("AddV2", {b}); }
  friend Flow operator-(Flow a, Flow b) { return a.Apply("Sub", {b}); }
  friend Flow operator*(Flow a, Flow b) { return a.Apply("Mul", {b}); }
  friend Flow operator/(Flow a, Flow b) { return a.Apply("RealDiv", {b}); }
  friend Flow operator-(Flow x) { return x.Apply("Neg"); }

 private:
  Graph* graph_ = nullptr;
  Port port_;
};

// Given a weight for each output of the node, gives one for its first inputs; null for an input
// that the outputs do not vary with. Throws for an op without a rule.
std::vector<Flow> InputWeights(Graph& graph, NodeId node, const std::vector<Flow>& weights);

}  // namespace trestle

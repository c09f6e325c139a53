// The derivative of each op, as a formula over further nodes.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "trestle/graph/graph.h"

namespace trestle {

// A tensor of a graph that is being extended. Null by default.
class Term {
 public:
  Term() = default;
  Term(Graph& graph, Port port) : graph_(&graph), port_(port) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Port port() const { return port_; }
  DType type() const { return graph_->type(port_); }
  Term output(int index) const { return {*graph_, {port_.node, index}}; }

  // A node of `op` on this tensor and `others`. Its type attributes are taken from its inputs.
  Term Apply(std::string_view op, std::initializer_list<Term> others = {},
             std::initializer_list<NamedValue> attrs = {}) const;
  // A scalar of this tensor's type, or of another.
  Term Number(double value) const { return Number(value, type()); }
  Term Number(double value, DType type) const;

  friend Term operator+(Term a, Term b) { return a.Apply("AddV2", {b}); }
  friend Term operator-(Term a, Term b) { return a.Apply("Sub", {b}); }
  friend Term operator*(Term a, Term b) { return a.Apply("Mul", {b}); }
  friend Term operator/(Term a, Term b) { return a.Apply("RealDiv", {b}); }
  friend Term operator-(Term x) { return x.Apply("Neg"); }

 private:
  Graph* graph_ = nullptr;
  Port port_;
};

// Given a weight for each output of the node, gives one for its first inputs; null for an input
// that the outputs do not vary with. Throws for an op without a rule.
std::vector<Term> InputWeights(Graph& graph, NodeId node, const std::vector<Term>& weights);

}  // namespace trestle

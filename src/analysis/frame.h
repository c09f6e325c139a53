// The state of shape inference: a Frame for the graph and for each distinct way in which a function
// is called, and one Inference for what they share.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "analysis/facts.h"
#include "trestle/graph/tables.h"
#include "trestle/hlo/builder.h"
#include "trestle/shapes.h"

namespace trestle::analysis {

class Inference;

// What is known of a value, in terms that mean the same in every frame.
struct Constant {
  const Tensor* whole = nullptr;
  Op::Elements elements;  // Empty unless only some are known.
};

// What a caller says of a tensor.
struct Input {
  const Fact* fact = nullptr;
  Constant constant;
};

class Frame {
 public:
  using Inputs = absl::flat_hash_map<Port, Input>;

  Frame(Inference& inference, const Graph& graph, Inputs given);

  // Finds every fact. Contradictions are left in problems().
  void Run(absl::Span<const NodeId> order);

  Inference& inference() const { return inference_; }
  const Graph& graph() const { return graph_; }
  const Fact* fact(Port port) const;
  const std::vector<Diagnostic>& problems() const { return problems_; }

  // The tensor in the scratch module, where what is not known is opaque. Null if its shape is not
  // static, or if it is too large to matter to any shape.
  hlo::Value ValueOf(Port port);
  const Tensor* Known(Port port);
  // What is worth telling another frame about the tensor's value.
  Constant Export(Port port);
  // The size of an axis that is not known; the same value each time.
  hlo::Value UnknownSize(Port port, int axis);

 private:
  class RuleContext;

  // A node's rule, and what else its op calls for.
  enum class Role : uint8_t {
    kPlain,
    kArgument,
    kPlaceholder,
    kMerge,
    kNewList,
    kListOfRows,
    kStore,
    kStoreRows,
    kElementShape
  };
  struct Row {
    const OpSpec* spec = nullptr;
    Role role = Role::kPlain;
    bool is_literal = false;
  };
  friend class Inference;

  void Visit(NodeId node);
  void Infer(NodeId node, const Row& row, absl::Span<const Fact*> outputs);
  void ApplyRule(NodeId node, const Row& row, absl::Span<const Fact*> outputs);
  const Fact* Result(RuleContext& context, const Row& row, int output, const ShapeFact& known);
  const Fact* MergedInputs(NodeId merge);
  bool RelaxLoops(bool give_up);
  bool IsLiteral(Port port);

  // Those inputs whose values make up the value of `port`; nothing if it is opaque.
  std::optional<std::vector<Port>> Ingredients(Port port);
  bool CanHaveValue(Port port);
  void Lower(Port port);
  // What is known of the value without lowering its node: from a caller, a callee or a handle.
  Constant FromOutside(Port port);
  Constant MeasuredSizes(Port port) const;
  hlo::Value Import(const Constant& constant, Port port);
  hlo::Value Opaque(Port port);

  Inference& inference_;
  const Graph& graph_;
  Inputs given_;
  PortTable<const Fact*> facts_;
  std::vector<Diagnostic> problems_;
  absl::flat_hash_set<std::string> reported_;
  // For each V1 loop variable, what its back edges have brought so far.
  std::vector<NodeId> loop_merges_;
  absl::flat_hash_map<NodeId, const Fact*> carried_;

  // The frame, and its tensors, that a node's outputs come from; only where there is just one.
  struct Forwarded {
    Frame* frame = nullptr;
    std::vector<Port> results;
  };
  absl::flat_hash_map<NodeId, Forwarded> forwarded_;
  absl::flat_hash_map<Port, hlo::Value> values_;
  absl::flat_hash_map<std::pair<Port, int>, hlo::Value> unknown_sizes_;
};

class Inference {
 public:
  explicit Inference(const OpRegistry& ops) : ops_(ops) {}

  Frame& Analyze(const Graph& graph, Frame::Inputs given, absl::Span<const NodeId> order);
  // The function's frame for these arguments. Null if it calls itself, or past the limits.
  Frame* Call(const Function& function, absl::Span<const Input> arguments);
  // The same, whatever the limits.
  Frame& Enter(const Function& function, absl::Span<const Input> arguments);

  // The inputs of a node from `first` on, as arguments.
  static std::vector<Input> Arguments(Frame& frame, NodeId node, int first);
  // What stays true of the node's inputs, however often `body` is applied to them.
  std::vector<Input> LoopArguments(Frame& frame, NodeId node, const Function& body);
  // For each argument, whether the body returns it as it is, in the same place.
  std::vector<bool> PassedThrough(const Function& loop_body) const;

  FactPool& facts() { return facts_; }
  hlo::Builder& scratch() { return scratch_; }
  Frame::Row RowOf(const Form& form);
  const Tensor* Keep(const Tensor& tensor) { return &tensors_.emplace_back(tensor); }

 private:
  friend class Frame;

  const OpRegistry& ops_;
  FactPool facts_;
  hlo::Builder scratch_{"shapes"};
  std::deque<Frame> frames_;
  std::deque<Tensor> tensors_;
  FormTable<Frame::Row> rows_;

  // What a rule said of a form, its inputs' facts, and the forms of its literal operands.
  using Question = absl::InlinedVector<const void*, 8>;
  absl::flat_hash_map<Question, Facts> answers_;
  absl::flat_hash_map<const Form*, hlo::Value> literals_;

  absl::flat_hash_map<std::string, Frame*> calls_;
  absl::node_hash_map<const Function*, std::vector<NodeId>> orders_;
  absl::flat_hash_set<const Function*> active_;
  int64_t expanded_nodes_ = 0;
};

// The part of Op that is the same for a shape rule and for a lowering.
template <typename Base>
class NodeInFrame : public Base {
 public:
  ShapeFact fact(int input) override { return *frame_.fact(port(input))->known; }
  const Tensor* known(int input) override { return frame_.Known(Ask(input)); }
  std::optional<Op::Elements> known_elements(int input) override;
  std::optional<Op::Elements> known_differences(int a, int b) override;

  Port port(int input) const { return frame_.graph().input(node_, this->Position(input)); }

 protected:
  NodeInFrame(Frame& frame, NodeId node) : frame_(frame), node_(node) {
    this->form_ = &frame.graph()[node].form();
    for (const Edge edge : frame.graph().data_inputs(node)) {
      this->shapes_.push_back(&frame.fact(edge.source())->shape());
    }
  }
  // The tensor behind an input whose value is wanted.
  virtual Port Ask(int input) { return port(input); }

  Frame& frame_;
  NodeId node_;
};

extern template class NodeInFrame<Op>;
extern template class NodeInFrame<Lowering>;

// How often facts are relaxed around a loop before all that still changes is given up. A change
// moves on by one loop variable in each round, so without a bound the time would be quadratic.
inline constexpr int kMaxLoopRounds = 32;

}  // namespace trestle::analysis

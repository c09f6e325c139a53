#include "trestle/shapes.h"

#include <utility>

#include "analysis/frame.h"
#include "trestle/graph/walk.h"

namespace trestle {

using analysis::Frame;
using analysis::Inference;

struct ShapeAnalysis::State {
  std::shared_ptr<Inference> inference;
  Frame* frame;
};

ShapeAnalysis::ShapeAnalysis(const Graph& graph, const OpRegistry& ops,
                             absl::Span<const Given> given) {
  auto inference = std::make_shared<Inference>(ops);
  Frame::Inputs inputs;
  for (const auto& [port, fact, value] : given) {
    analysis::Input& input = inputs[port];
    input.fact = inference->facts().Of(fact);
    if (value == nullptr) continue;
    input.fact = inference->facts().Both(input.fact, value->dims());
    input.constant.whole = inference->Keep(*value);
  }
  Frame& frame = inference->Analyze(graph, std::move(inputs), TopologicalOrder(graph));
  if (!frame.problems().empty()) throw Error(frame.problems());
  state_ = std::make_unique<State>(State{std::move(inference), &frame});
}

ShapeAnalysis::ShapeAnalysis(std::unique_ptr<State> state) : state_(std::move(state)) {}
ShapeAnalysis::ShapeAnalysis(ShapeAnalysis&&) noexcept = default;
ShapeAnalysis& ShapeAnalysis::operator=(ShapeAnalysis&&) noexcept = default;
ShapeAnalysis::~ShapeAnalysis() = default;

const ShapeFact& ShapeAnalysis::operator[](Port port) const {
  return *state_->frame->fact(port)->known;
}

const Tensor* ShapeAnalysis::known(Port port) { return state_->frame->Known(port); }

ShapeAnalysis ShapeAnalysis::Inside(NodeId caller, const Function& function) {
  Frame& frame = *state_->frame;
  Inference& inference = *state_->inference;
  const Node& node = frame.graph()[caller];
  const std::vector<analysis::Input> arguments =
      node.op().ends_with("While") && !node.form().is_call
          ? inference.LoopArguments(frame, caller,
                                    frame.graph().GetFunction(node.attr("body").function().name))
          : Inference::Arguments(frame, caller,
                                 node.num_inputs() - static_cast<int>(function.arguments.size()));
  Frame* inner = inference.Call(function, arguments);
  if (inner == nullptr) inner = &inference.Enter(function, arguments);
  return ShapeAnalysis(std::make_unique<State>(State{state_->inference, inner}));
}

}  // namespace trestle

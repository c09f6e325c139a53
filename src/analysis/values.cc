// The values that shape rules ask for. Just the nodes that they come from are lowered, into a
// scratch module, and the HLO evaluator does the rest.
#include <algorithm>
#include <utility>

#include "analysis/frame.h"
#include "trestle/hlo/evaluate.h"
#include "trestle/hlo/instructions.h"

namespace trestle::analysis {
namespace {

// Sizes are computed from small tensors. Past these, a value is not looked for; or not passed on.
constexpr int64_t kMaxLoweredElements = 1 << 16;
constexpr int64_t kMaxExportedElements = 1 << 10;

bool HasAtMost(const Shape& shape, int64_t elements) {
  if (!shape.is_static()) return false;
  int64_t size = 1;
  for (const int64_t dim : shape.dims()) {
    if (dim > elements / size) return false;
    size *= std::max<int64_t>(dim, 1);
  }
  return true;
}

// Whether the op gives the same results whenever it gets the same operands, and can be lowered.
bool IsComputable(const Form& form, const OpSpec& spec) {
  if (spec.lower == nullptr || form.has_callees || form.op.starts_with("Placeholder") ||
      (spec.traits & (kRandom | kWritesResource | kCommunicates)) != 0 ||
      form.signature->stateful) {
    return false;
  }
  const Attr* type = form.find_attr("T");
  return type == nullptr || type->is_list() || type->kind() != Attr::Kind::kType ||
         spec.types.contains(type->type());
}

// These lowerings need a live handle, or the rank of every input.
bool IsMeasuredDirectly(std::string_view op) {
  return op == "VariableShape" || op == "TensorListElementShape" || op == "ShapeN";
}

class ScratchLowering final : public NodeInFrame<Lowering> {
 public:
  ScratchLowering(Frame& frame, NodeId node, const OpSpec& spec)
      : NodeInFrame(frame, node), spec_(spec) {
    builder_ = &frame.inference().scratch();
    for (int i = 0; i < num_inputs(); ++i) {
      operands_.push_back(ReadsValue(spec, i, num_inputs()) ? frame.ValueOf(port(i)) : Operand());
    }
    for (int i = 0; i < num_outputs(); ++i) output_shapes_.push_back(*frame.fact({node, i})->known);
  }

  static bool ReadsValue(const OpSpec& spec, int input, int count) {
    return !spec.shape_inputs.contains(input, count) && !spec.ignored_inputs.contains(input, count);
  }

  // Empty if the node needs more than is known.
  Results Run() {
    try {
      for (int i = 0; i < num_inputs(); ++i) {
        if (spec_.constant_inputs.contains(i, num_inputs()) && known(i) == nullptr) return {};
        if (spec_.shape_inputs.contains(i, num_inputs()) && !shape(i).has_rank()) return {};
      }
      return spec_.lower(*this);
    } catch (const Error&) {
      return {};
    }
  }

  Target target() const override { return Target::kCpu; }

  hlo::Value size(int input, int axis, DType type) override {
    const int64_t known_size = shape(input).dim(axis);
    if (known_size >= 0) return builder_->Scalar(type, known_size);
    return hlo::Convert(frame_.UnknownSize(port(input), axis), type);
  }

  void LeaveUnchecked() override {}

  Shapes CallShapes(absl::Span<const FunctionName>, int) override { NeedsState(); }
  Shapes LoopShapes(const FunctionName&, const FunctionName&) override { NeedsState(); }
  Operand Load(const Operand&) override { NeedsState(); }
  bool IsSet(const Operand&) override { NeedsState(); }
  void Store(const Operand&, const Operand&) override { NeedsState(); }
  Operand NewResource(const Operand&, const Operand&, std::string_view) override { NeedsState(); }
  List ListOf(const Operand&) override { NeedsState(); }
  Operand MakeList(const List&) override { NeedsState(); }
  Results Call(const FunctionName&, absl::Span<const Operand>) override { NeedsState(); }
  Results Branch(hlo::Value, absl::Span<const FunctionName>, int) override { NeedsState(); }
  Results Loop(const FunctionName&, const FunctionName&) override { NeedsState(); }
  hlo::Value token() override { NeedsState(); }
  void set_token(hlo::Value) override { NeedsState(); }

 private:
  [[noreturn]] static void NeedsState() {
    Fail(Cause::kNotConstant, "its value depends on the state of a run");
  }

  const OpSpec& spec_;
};

}  // namespace

hlo::Value Frame::Opaque(Port port) {
  hlo::Builder& builder = inference_.scratch();
  return builder.Unknown(builder.ArrayType(graph_.type(port), fact(port)->shape().dims()));
}

hlo::Value Frame::UnknownSize(Port port, int axis) {
  hlo::Builder& builder = inference_.scratch();
  hlo::Value& size = unknown_sizes_[{port, axis}];
  if (!size) size = builder.Unknown(builder.ArrayType(DType::kI64, {}));
  return size;
}

// Each unknown element is a new one: calls with equal constants share a frame, but not their
// values.
hlo::Value Frame::Import(const Constant& constant, Port port) {
  hlo::Builder& builder = inference_.scratch();
  const DType type = graph_.type(port);
  const Shape& shape = fact(port)->shape();
  if (constant.whole != nullptr && constant.whole->type() == StorageType(type) &&
      constant.whole->dims() == shape.dims()) {
    return builder.Constant(*constant.whole);
  }
  if (constant.elements.empty() || std::ssize(constant.elements) != shape.size()) {
    return Opaque(port);
  }
  hlo::Values parts;
  for (const std::optional<int64_t>& element : constant.elements) {
    parts.push_back(element ? builder.Vector(type, {*element})
                            : builder.Unknown(builder.ArrayType(type, {1})));
  }
  return hlo::Reshape(hlo::Concat(parts, 0), shape.dims());
}

Constant Frame::Export(Port port) {
  if (!port || !HasAtMost(fact(port)->shape(), kMaxExportedElements)) return {};
  const DType type = graph_.type(port);
  // Floats seldom decide a size, and looking for their values would lower most of a model.
  if (!IsInteger(type) && type != DType::kBool &&
      (graph_[port.node].num_inputs() > 0 || fact(port)->shape().rank() > 0)) {
    return {};
  }
  const hlo::Value value = ValueOf(port);
  if (!value) return {};
  if (const Tensor* whole = hlo::Evaluate(value)) return {.whole = whole};
  if (!IsInteger(type)) return {};
  Op::Elements elements = hlo::EvaluateElements(value);
  if (std::ranges::count(elements, std::optional<int64_t>()) == std::ssize(elements)) return {};
  return {.elements = std::move(elements)};
}

std::optional<std::vector<Port>> Frame::Ingredients(Port port) {
  if (given_.contains(port)) return std::nullopt;
  const Node& node = graph_[port.node];
  if (const auto found = forwarded_.find(port.node); found != forwarded_.end()) {
    const Port source = found->second.results[port.index];
    if (found->second.frame != this || !source) return std::nullopt;
    return std::vector{source};
  }
  const OpSpec* spec = inference_.RowOf(node.form()).spec;
  if (spec == nullptr || node.op().starts_with("Placeholder")) return std::nullopt;
  if (spec->has(kForwards)) return std::vector{graph_.input(port.node, port.index)};
  if (node.op() == "Switch") return std::vector{graph_.input(port.node, 0)};
  if (IsMeasuredDirectly(node.op()) || !IsComputable(node.form(), *spec)) return std::nullopt;
  std::vector<Port> sources;
  for (const Edge edge : graph_.data_inputs(port.node)) {
    if (!ScratchLowering::ReadsValue(*spec, edge.input, node.num_inputs())) continue;
    if (!HasAtMost(fact(edge.source())->shape(), kMaxLoweredElements) ||
        graph_.type(edge.source()) != node.form().input_types[edge.input] ||
        !kArrayTypes.contains(graph_.type(edge.source()))) {
      return std::nullopt;
    }
    sources.push_back(edge.source());
  }
  return sources;
}

// Gives `port` a value, once all of its ingredients have one.
void Frame::Lower(Port port) {
  const Form& form = graph_[port.node].form();
  const Row row = inference_.RowOf(form);
  const auto offer = [&](Port output, hlo::Value value) {
    if (value && !value.is_dynamic() && value.shape() == fact(output)->shape() &&
        value.type() == StorageType(graph_.type(output)) && !given_.contains(output)) {
      values_.emplace(output, value);
    }
  };
  if (forwarded_.contains(port.node) || row.spec->has(kForwards) || form.op == "Switch") {
    offer(port, ValueOf(Ingredients(port)->front()));
  } else if (const auto literal = inference_.literals_.find(&form);
             literal != inference_.literals_.end()) {
    offer(port, literal->second);
  } else {
    const Results results = ScratchLowering(*this, port.node, *row.spec).Run();
    for (int i = 0; i < graph_[port.node].num_outputs(); ++i) {
      const Port output{port.node, i};
      if (std::cmp_less(i, results.size())) offer(output, results[i].value());
      // So that a node with many outputs is tried only once.
      if (CanHaveValue(output) && !given_.contains(output) && !values_.contains(output)) {
        values_.emplace(output, Opaque(output));
      }
    }
    if (row.is_literal && !results.empty()) inference_.literals_.emplace(&form, results[0].value());
  }
  if (!values_.contains(port)) values_.emplace(port, Opaque(port));
}

bool Frame::CanHaveValue(Port port) {
  return facts_.covers(port) && kArrayTypes.contains(graph_.type(port)) &&
         HasAtMost(fact(port)->shape(), IsLiteral(port) ? INT32_MAX : kMaxLoweredElements);
}

hlo::Value Frame::ValueOf(Port wanted) {
  if (const auto found = values_.find(wanted); found != values_.end()) return found->second;
  if (!CanHaveValue(wanted)) return {};
  struct Step {
    Port port;
    bool expanded = false;
  };
  std::vector<Step> stack = {{wanted}};
  absl::flat_hash_set<Port> open;
  while (!stack.empty()) {
    const auto [port, expanded] = stack.back();
    stack.pop_back();
    if (values_.contains(port) || !CanHaveValue(port)) continue;
    if (expanded) {
      Lower(port);
      continue;
    }
    // A port that is met while it is open lies on a cycle through NextIteration.
    const auto sources = open.insert(port).second ? Ingredients(port) : std::nullopt;
    if (!sources) {
      const hlo::Value value = Import(FromOutside(port), port);
      values_.emplace(port, value);
      continue;
    }
    stack.push_back({port, true});
    for (const Port source : *sources) stack.push_back({source});
  }
  return values_[wanted];
}

Constant Frame::FromOutside(Port port) {
  if (const auto given = given_.find(port); given != given_.end()) return given->second.constant;
  if (IsMeasuredDirectly(graph_[port.node].op())) return MeasuredSizes(port);
  const auto found = forwarded_.find(port.node);
  if (found == forwarded_.end() || found->second.frame == this) return {};
  return found->second.frame->Export(found->second.results[port.index]);
}

Constant Frame::MeasuredSizes(Port port) const {
  if (port.index >= graph_[port.node].num_inputs()) return {};
  const Fact* input = fact(graph_.input(port.node, port.index));
  const Shape shape =
      graph_[port.node].op() == "ShapeN" ? input->shape() : input->DeclaredContents();
  const int64_t largest = graph_.type(port) == DType::kI64 ? INT64_MAX : INT32_MAX;
  Constant sizes;
  for (const int64_t size : shape.dims()) {
    sizes.elements.push_back(size < 0 || size > largest ? std::nullopt : std::optional(size));
  }
  return sizes;
}

const Tensor* Frame::Known(Port port) {
  const hlo::Value value = ValueOf(port);
  return value ? hlo::Evaluate(value) : nullptr;
}

template <typename Base>
std::optional<Op::Elements> NodeInFrame<Base>::known_elements(int input) {
  const hlo::Value value = frame_.ValueOf(Ask(input));
  if (!value || value.size() > kMaxLoweredElements) return std::nullopt;
  return IsInteger(value.type()) ? hlo::EvaluateElements(value) : Op::Elements(value.size());
}

template <typename Base>
std::optional<Op::Elements> NodeInFrame<Base>::known_differences(int a, int b) {
  const hlo::Value first = frame_.ValueOf(Ask(a));
  const hlo::Value second = frame_.ValueOf(Ask(b));
  if (!first || !second || &first.full_type() != &second.full_type() || !IsInteger(first.type()) ||
      first.size() > kMaxLoweredElements) {
    return std::nullopt;
  }
  return hlo::EvaluateDifferences(first, second);
}

template class NodeInFrame<Op>;
template class NodeInFrame<Lowering>;

}  // namespace trestle::analysis

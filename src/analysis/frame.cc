// Applies the shape rules to the nodes of one frame.
#include "analysis/frame.h"

#include <algorithm>
#include <utility>

#include "analysis/inputs.h"
#include "base/attribute_names.h"
#include "base/memo.h"

namespace trestle::analysis {
namespace {

constexpr int kMaxRememberedInputs = 8;

bool IsBackEdge(const Graph& graph, const Edge& edge) {
  return edge.from != kNoNode && graph[edge.from].op().ends_with("NextIteration");
}

std::vector<Shape> ShapeList(const Form& form, std::string_view key) {
  const Attr* attr = FindAttr(form.attrs, key);
  const bool fits = attr != nullptr && attr->is_list() && attr->kind() == Attr::Kind::kShape;
  return fits ? attr->shapes() : std::vector<Shape>();
}

// What tracing recorded of a function's argument.
ShapeFact RecordedArgument(const Node& argument) {
  const std::vector<Shape> shapes = ShapeList(argument.form(), kOutputShapesAttr);
  if (argument.output_type(0) != DType::kResource) return shapes.empty() ? Shape() : shapes[0];
  const std::vector<Shape> held = ShapeList(argument.form(), "_handle_shapes");
  const Attr* types = argument.find_attr("_handle_dtypes");
  if (held.empty() || types == nullptr || types->types().size() != held.size()) return {};
  ShapeFact fact(Shape::Scalar());
  for (size_t i = 0; i < held.size(); ++i) fact.held.push_back({types->types()[i], held[i]});
  return fact;
}

// A body that cannot be read hides its shapes, which is no contradiction.
const Function& Callee(const Graph& graph, std::string_view name) {
  try {
    return graph.GetFunction(name);
  } catch (const Error& error) {
    if (graph.FindFunction(name) == nullptr) throw;
    Fail(Cause::kUnsupported, "{}", error.what());
  }
}

Shape ItemShape(const Shape& rows) {
  return rows.rank() > 0 ? Shape(Ints(rows.dims()).subspan(1)) : Shape();
}

void CheckArity(const Op& op, const Function& function, size_t arguments, size_t results) {
  Require(function.arguments.size() == arguments && function.results.size() == results,
          "{} has {} arguments and {} results, but this {} needs {} and {}", function.name,
          function.arguments.size(), function.results.size(), op.op_name(), arguments, results);
}

}  // namespace

class Frame::RuleContext final : public NodeInFrame<Op> {
 public:
  RuleContext(Frame& frame, NodeId node, const OpSpec& spec)
      : NodeInFrame(frame, node), spec_(spec) {}

  // Whether the rule has used nothing but what is in its Question.
  bool repeatable() const { return repeatable_; }
  // The facts behind the last answer of CallShapes or LoopShapes.
  const Facts& inner() const { return inner_; }

  Shapes CallShapes(absl::Span<const FunctionName> functions, int first_input) override {
    Inference& inference = frame_.inference();
    const std::vector<Input> arguments = Inference::Arguments(frame_, node_, first_input);
    std::vector<Diagnostic> problems;
    inner_.clear();
    bool possible = false;
    for (const FunctionName& name : functions) {
      const Function& function = Callee(frame_.graph(), name.name);
      CheckArity(*this, function, arguments.size(), num_outputs());
      Frame* callee = inference.Call(function, arguments);
      // A branch that cannot take these shapes is legal, for as long as another is taken.
      if (callee != nullptr && !callee->problems().empty()) {
        problems.append_range(callee->problems());
      } else {
        possible = true;
      }
      TakeResults(function, callee, functions.size() == 1);
    }
    if (!possible && !problems.empty()) throw Error(std::move(problems));
    return InnerShapes();
  }

  Shapes LoopShapes(const FunctionName& condition_name, const FunctionName& body_name) override {
    Inference& inference = frame_.inference();
    const Function& condition = Callee(frame_.graph(), condition_name.name);
    const Function& body = Callee(frame_.graph(), body_name.name);
    CheckArity(*this, condition, num_inputs(), 1);
    CheckArity(*this, body, num_inputs(), num_inputs());
    const std::vector<Input> state = inference.LoopArguments(frame_, node_, body);
    for (const Function* function : {&condition, &body}) {
      const Frame* callee = inference.Call(*function, state);
      if (callee != nullptr && !callee->problems().empty()) throw Error(callee->problems());
    }
    inner_.clear();
    Forwarded invariants{.frame = &frame_};
    const std::vector<bool> passed = inference.PassedThrough(body);
    for (int i = 0; i < num_inputs(); ++i) {
      inner_.push_back(state[i].fact);
      invariants.results.push_back(passed[i] ? port(i) : Port());
    }
    frame_.forwarded_[node_] = std::move(invariants);
    return InnerShapes();
  }

 private:
  Port Ask(int input) override {
    repeatable_ = repeatable_ && spec_.constant_inputs.contains(Position(input), num_inputs()) &&
                  frame_.IsLiteral(port(input));
    return port(input);
  }

  void TakeResults(const Function& function, Frame* callee, bool certain) {
    FactPool& pool = frame_.inference().facts();
    const bool first = inner_.empty();
    Forwarded forwarded{.frame = callee};
    for (size_t i = 0; i < function.results.size(); ++i) {
      const Fact* result = callee == nullptr ? pool.unknown() : callee->fact(function.result(i));
      if (first) inner_.push_back(result);
      inner_[i] = pool.Either(inner_[i], result);
      forwarded.results.push_back(function.result(i));
    }
    if (certain && callee != nullptr) frame_.forwarded_[node_] = std::move(forwarded);
  }

  Shapes InnerShapes() const {
    Shapes shapes;
    for (const Fact* fact : inner_) shapes.push_back(*fact->known);
    // Tracing may have known more, from shapes that were asserted in Python.
    const std::vector<Shape> recorded = ShapeList(form(), "output_shapes");
    for (size_t i = 0; i < recorded.size() && recorded.size() == shapes.size(); ++i) {
      Shape& shape = shapes[i].shape;
      if (Compatible(shape, recorded[i])) shape = Merge(shape, recorded[i]);
    }
    return shapes;
  }

  const OpSpec& spec_;
  Facts inner_;
  bool repeatable_ = true;
};

Frame::Frame(Inference& inference, const Graph& graph, Inputs given)
    : inference_(inference),
      graph_(graph),
      given_(std::move(given)),
      facts_(graph, inference.facts().unknown()) {}

const Fact* Frame::fact(Port port) const {
  return facts_.covers(port) ? facts_[port] : inference_.facts().unknown();
}

void Frame::Run(absl::Span<const NodeId> order) {
  // Each round assumes of a V1 loop's variables what the rounds before it have seen.
  for (int round = 0;; ++round) {
    for (const NodeId node : order) Visit(node);
    if (!RelaxLoops(round >= kMaxLoopRounds)) return;
    problems_.clear();
    reported_.clear();
    loop_merges_.clear();
    forwarded_.clear();
    values_.clear();
    unknown_sizes_.clear();
  }
}

bool Frame::RelaxLoops(bool give_up) {
  FactPool& pool = inference_.facts();
  bool changed = false;
  for (const NodeId merge : loop_merges_) {
    const Fact* assumed = fact({merge, 0});
    const Fact* seen = assumed;
    for (const Edge edge : graph_.data_inputs(merge)) seen = pool.Either(seen, fact(edge.source()));
    changed |= seen != assumed && !given_.contains(Port{merge, 0});
    carried_[merge] = give_up ? pool.unknown() : seen;
  }
  return changed;
}

const Fact* Frame::MergedInputs(NodeId merge) {
  FactPool& pool = inference_.facts();
  const auto carried = carried_.find(merge);
  const Fact* merged = carried == carried_.end() ? nullptr : carried->second;
  bool closes_loop = false;
  for (const Edge edge : graph_.data_inputs(merge)) {
    if (IsBackEdge(graph_, edge)) {
      closes_loop = true;
    } else {
      const Fact* input = fact(edge.source());
      merged = merged == nullptr ? input : pool.Either(merged, input);
    }
  }
  if (closes_loop) loop_merges_.push_back(merge);
  return merged == nullptr ? pool.unknown() : merged;
}

void Frame::Visit(NodeId node) {
  const absl::Span<const Fact*> outputs = facts_[node];
  const Row row = inference_.RowOf(graph_[node].form());
  try {
    Infer(node, row, outputs);
    if (given_.empty() || row.role == Role::kArgument) return;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto given = given_.find(Port{node, static_cast<int>(i)});
      if (given == given_.end()) continue;
      outputs[i] = inference_.facts().Both(outputs[i], *given->second.fact->known);
    }
  } catch (Error& error) {
    std::ranges::fill(outputs, inference_.facts().unknown());
    graph_.Blame(node, error);
    for (const Diagnostic& diagnostic : error.diagnostics()) {
      // Any other cause is an obstacle to lowering, and the node may still run on the host.
      if (diagnostic.cause != Cause::kInvalid && diagnostic.cause != Cause::kInternal) continue;
      // What is wrong in a function comes up again at each of its callers.
      if (reported_.insert(ToString(diagnostic)).second) problems_.push_back(diagnostic);
    }
  }
}

void Frame::Infer(NodeId id, const Row& row, absl::Span<const Fact*> outputs) {
  FactPool& pool = inference_.facts();
  const Node& node = graph_[id];
  if (row.role == Role::kArgument) {
    const ShapeFact recorded = RecordedArgument(node);
    const auto given = given_.find(Port{id, 0});
    const Fact* fact = given == given_.end() ? pool.unknown() : given->second.fact;
    // The caller's word counts for more than a note from tracing.
    const bool adds = Compatible(fact->shape(), recorded.shape) && fact->known->held.empty();
    outputs[0] = adds ? pool.Both(fact, recorded) : fact;
  } else if (row.role == Role::kMerge) {
    outputs[0] = MergedInputs(id);
    outputs[1] = pool.Of(Shape::Scalar());
  } else if (row.role == Role::kPlaceholder && HasVagueShape(graph_, node) &&
             // A graph without a version is more likely written by hand than old.
             (graph_.producer_version() > 0 || given_.contains(Port{id}))) {
    outputs[0] = pool.unknown();
  } else if (row.role == Role::kElementShape && node.num_inputs() == 1) {
    const Shape element = fact(graph_.input(id, 0))->DeclaredContents();
    outputs[0] = element.has_rank() ? pool.Of(Dims{element.rank()}) : pool.unknown();
  } else if (row.spec != nullptr) {
    Require(std::cmp_equal(node.num_inputs(), node.form().input_types.size()),
            "it has {} inputs, but needs {}", node.num_inputs(), node.form().input_types.size());
    ApplyRule(id, row, outputs);
  } else {
    const std::vector<Shape> recorded = ShapeList(node.form(), kOutputShapesAttr);
    for (size_t i = 0; i < std::min(recorded.size(), outputs.size()); ++i) {
      outputs[i] = pool.Of(recorded[i]);
    }
  }
}

bool Frame::IsLiteral(Port port) {
  return port && inference_.RowOf(graph_[port.node].form()).is_literal && !given_.contains(port);
}

void Frame::ApplyRule(NodeId id, const Row& row, absl::Span<const Fact*> outputs) {
  const Node& node = graph_[id];
  const bool remembered = node.num_inputs() <= kMaxRememberedInputs && !node.form().has_callees;
  Inference::Question question;
  if (remembered) {
    question.push_back(&node.form());
    for (const Edge edge : graph_.data_inputs(id)) {
      question.push_back(fact(edge.source()));
      if (row.spec->constant_inputs.contains(edge.input, node.num_inputs())) {
        question.push_back(IsLiteral(edge.source()) ? &graph_[edge.from].form() : nullptr);
      }
    }
    if (const auto answer = inference_.answers_.find(question);
        answer != inference_.answers_.end()) {
      std::ranges::copy(answer->second, outputs.begin());
      return;
    }
  }

  if (row.role == Role::kStore || row.role == Role::kStoreRows) {
    // The rule would hold the item to the shape of those before it.
    const Fact* list = fact(graph_.input(id, 0));
    if (list->contents != Contents::kDeclared) {
      outputs[0] = inference_.facts().WithItem(
          list, row.role == Role::kStore ? fact(graph_.input(id, node.num_inputs() - 1))->shape()
                                         : ItemShape(fact(graph_.input(id, 1))->shape()));
      return;
    }
  }
  RuleContext context(*this, id, *row.spec);
  const Shapes shapes = row.spec->shape(context);
  for (int i = 0; i < node.num_outputs(); ++i) {
    outputs[i] = std::cmp_less(i, shapes.size()) ? Result(context, row, i, shapes[i])
                                                 : inference_.facts().unknown();
  }
  if (remembered && context.repeatable()) {
    WithRoom(inference_.answers_)
        .emplace(std::move(question), Facts(outputs.begin(), outputs.begin() + node.num_outputs()));
  }
}

// Rules see only ShapeFacts, so what is known of a list's contents is carried past them here.
const Fact* Frame::Result(RuleContext& context, const Row& row, int output,
                          const ShapeFact& known) {
  FactPool& pool = inference_.facts();
  if (context.output_type(output) != DType::kVariant) return pool.Of(known);
  if (row.role == Role::kNewList) return pool.EmptyList(known);
  if (row.role == Role::kListOfRows)
    return pool.WithItem(pool.EmptyList(known), ItemShape(context.shape(0)));
  const Fact* source = nullptr;
  if (std::cmp_less(output, context.inner().size())) {
    source = context.inner()[output];
  } else if (row.spec->has(kForwards) && output < context.num_inputs()) {
    source = fact(context.port(output));
  } else if (context.op_name().ends_with("Switch")) {
    source = fact(context.port(0));
  }
  if (source != nullptr) return pool.Of(known, source->contents, source->declared);
  const Fact* first = context.num_inputs() > 0 ? fact(context.port(0)) : pool.unknown();
  if (first->contents == Contents::kDeclared) return pool.Of(known);
  return pool.Of(known, Contents::kObserved, first->declared);
}

Frame::Row Inference::RowOf(const Form& of) {
  using enum Frame::Role;
  return rows_.Get(of, [&](const Form& form) {
    Frame::Row row;
    if (!form.typed()) return row;
    row.spec = ops_.Find(form);
    if (row.spec != nullptr && row.spec->shape == nullptr) row.spec = nullptr;
    const std::string_view op = form.op;
    row.is_literal = op == "Const";
    if (op == "Placeholder") row.role = kPlaceholder;
    if (op == "_Arg") row.role = kArgument;
    if (op == "Merge" || op == "RefMerge") row.role = kMerge;
    if (op == "EmptyTensorList" || op == "TensorListReserve") row.role = kNewList;
    if (op == "TensorListPushBack" || op == "TensorListSetItem") row.role = kStore;
    if (op == "TensorListFromTensor" || op == "TensorListScatter" || op == "TensorListScatterV2")
      row.role = kListOfRows;
    if (op == "TensorListScatterIntoExistingList") row.role = kStoreRows;
    if (op == "TensorListElementShape") row.role = kElementShape;
    return row;
  });
}

}  // namespace trestle::analysis

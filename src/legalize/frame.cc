// Lowers the nodes of one graph, or of one call of a function: dispatch, the checks before and
// after a row's lowering, and the context that the row is handed.
#include <algorithm>
#include <string>
#include <utility>

#include "legalize/legalizer.h"
#include "trestle/base/limits.h"
#include "trestle/graph/inspect.h"
#include "trestle/hlo/evaluate.h"
#include "trestle/hlo/instructions.h"

namespace trestle {
namespace {

using Kind = Operand::Kind;

// Notes that name the nodes behind `steps`, of which the last has an `unknown` value or size.
std::vector<std::string> ChainToCause(hlo::ValueSpan steps, std::string_view unknown) {
  constexpr size_t kShown = 8;
  std::vector<std::string> chain;
  for (const hlo::Value step : steps) {
    const hlo::Builder::Origin origin = step.builder().OriginOf(step);
    if (origin.node.empty()) continue;
    std::string note = Format("it depends on {}{} ({})", origin.scope, origin.node, origin.op);
    if (chain.empty() || chain.back() != note) chain.push_back(std::move(note));
  }
  if (chain.size() > kShown) {
    const size_t hidden = chain.size() - kShown + 1;
    chain.erase(chain.begin() + (kShown / 2), chain.end() - (kShown / 2));
    chain[kShown / 2] = Format("and on {} more nodes", hidden);
  }
  if (!chain.empty()) chain.back() += Format(", whose {} is known only at run time", unknown);
  return chain;
}

class Frame final : public Lowering {
 public:
  Frame(Legalizer& run, const Plan& plan, Operands& values, std::string_view scope)
      : run_(run), plan_(plan), graph_(*plan.graph), values_(values), scope_(scope) {
    builder_ = &run.builder;
  }

  void LowerNode(NodeId node) {
    node_ = node;
    form_ = &graph_[node].form();
    operands_.clear();
    last_unknown_ = {};
    for (const Edge edge : graph_.data_inputs(node)) {
      operands_.push_back(edge.from == kNoNode ? Operand()
                                               : values_[plan_.position(edge.source())]);
    }
    const Dispatch& dispatch = run_.DispatchOf(*form_);
    spec_ = dispatch.spec;
    if (dispatch.refusal && !IsForwardedFailure()) return Skip({*dispatch.refusal});
    try {
      VerifyNode(graph_, node);
      if (spec_->has(kForwards) && operands_.size() == form_->output_types.size()) {
        return SetOutputs(operands_);
      }
      if (LacksOperand()) return Skip({});
      SetOutputs(Apply());
    } catch (Error& error) {
      if (!run_.exhausted) return Skip(Explained(error.diagnostics()));
      graph_.Blame(node, error);
      throw;
    }
  }

  ShapeFact fact(int input) override {
    Operand held = operand(input);
    if (held.kind() == Kind::kArray) return shape(input);
    if (held.kind() == Kind::kResource) held = run_.resources[held];
    if (held.kind() == Kind::kArray) {
      return ShapeFact::Handle({{held.value().type(), held.value().shape()}});
    }
    if (held.kind() == Kind::kMissing) return shape(input);
    const List& list = run_.ListOf(held);
    return ShapeFact::Handle({{list.type, list.element}});
  }

  const Tensor* known(int input) override {
    if (operand(input).kind() != Kind::kArray) return nullptr;
    const Tensor* value = hlo::Evaluate(operand(input).value());
    if (value == nullptr) last_unknown_ = operand(input).value();
    return value;
  }
  std::optional<Elements> known_elements(int input) override {
    return hlo::EvaluateElements(this->input(input));
  }
  std::optional<Elements> known_differences(int a, int b) override {
    return hlo::EvaluateDifferences(input(a), input(b));
  }
  // Lowering the bodies will tell.
  Shapes CallShapes(absl::Span<const FunctionName> /*functions*/, int /*first*/) override {
    return {};
  }
  Shapes LoopShapes(const FunctionName& /*condition*/, const FunctionName& /*body*/) override {
    return {};
  }

  Target target() const override { return run_.options.target; }
  hlo::Value size(int input, int axis, DType type) override {
    if (operand(input).kind() == Kind::kArray && operand(input).value().is_dynamic(axis)) {
      return hlo::Convert(hlo::DimensionSize(operand(input).value(), axis), type);
    }
    return builder().Scalar(type, shape(input).dim(axis));
  }

  Operand Load(const Operand& resource) override { return run_.resources.Load(resource); }
  bool IsSet(const Operand& resource) override { return run_.resources.IsSet(resource); }
  void Store(const Operand& resource, const Operand& state) override {
    run_.resources.Store(resource, state);
  }
  Operand NewResource(const Operand& state, const Operand& owner, std::string_view name) override {
    return name.empty() ? run_.resources.Add(state) : run_.resources.Named(state, owner, name);
  }
  List ListOf(const Operand& list) override { return run_.ListOf(list); }
  Operand MakeList(const List& list) override { return run_.MakeList(list); }

  Results Call(const FunctionName& function, absl::Span<const Operand> arguments) override {
    const Site site = Here();
    Operands results = run_.Call(graph_.GetFunction(function.name), arguments, site.inner_scope);
    builder().SetOrigin(site.origin);
    // A row that builds on a function, as a reducer does, has no use for a missing result.
    if (!spec_->has(kControlFlow) && std::ranges::any_of(results, Failures::Failed)) {
      for (const Operand& result : results) run_.failures.Count(result);
      Fail("its function {} cannot be lowered", function.name);
    }
    return results;
  }
  Results Branch(hlo::Value selector, absl::Span<const FunctionName> branches,
                 int first_input) override {
    std::vector<const Function*> functions;
    for (const FunctionName& branch : branches)
      functions.push_back(&graph_.GetFunction(branch.name));
    return LowerBranches(run_, Here(), selector, functions,
                         Operands(operands_.begin() + first_input, operands_.end()));
  }
  Results Loop(const FunctionName& condition, const FunctionName& body) override {
    return LowerLoop(run_, Here(), graph_.GetFunction(condition.name),
                     graph_.GetFunction(body.name), Operands(operands_.begin(), operands_.end()));
  }

  hlo::Value token() override {
    const Operand& last = run_.resources[Resources::Token()];
    return last.kind() == Kind::kArray ? last.value() : builder().NewToken();
  }
  void set_token(hlo::Value token) override { run_.resources.Set(Resources::Token(), token); }
  void LeaveUnchecked() override {
    run_.unchecked.push_back(Format("{}{}", scope_, graph_[node_].name()));
  }
  void FailsIfRun(std::string_view message) override {
    if (run_.resources.nested()) return LeaveUnchecked();
    run_.failures.Count(
        run_.failures.Add({graph_.Blame(node_, Cause::kInvalid, std::string(message))}));
  }

 private:
  hlo::Builder::Origin origin() const { return {scope_, graph_[node_].name(), form_->op}; }
  Site Here() { return {origin(), builder().Keep(Format("{}{}/", scope_, graph_[node_].name()))}; }

  // An Identity of a string is no obstacle of its own.
  bool IsForwardedFailure() const {
    return spec_ != nullptr && spec_->has(kForwards) && form_->typed() &&
           std::ranges::any_of(operands_, Failures::Failed);
  }

  bool LacksOperand() {
    // Control flow hands its operands on, missing or not, so that its bodies are still looked at.
    const int count = num_inputs();
    int needed = count;
    if (spec_->has(kControlFlow)) {
      needed = form_->is_call ? 0 : count - form_->count(form_->signature->inputs.back());
    }
    for (int i = 0; i < needed; ++i) {
      const Operand& given = operands_[i];
      if (given.kind() == Kind::kArray || spec_->ignored_inputs.contains(i, count)) continue;
      const Operand& state = given.kind() == Kind::kResource ? run_.resources[given] : given;
      if (Failures::Failed(state)) {
        operands_.push_back(state);
        return true;
      }
    }
    return false;
  }

  void PrepareInputs() {
    static const Shape kScalar = Shape::Scalar();
    shapes_.clear();
    const int count = num_inputs();
    for (int i = 0; i < count; ++i) {
      const hlo::Value value = operands_[i].value();
      shapes_.push_back(value ? &value.shape() : &kScalar);
      if (value && value.is_dynamic() && !spec_->has(kDynamicSizes)) RefuseDynamic(i);
    }
    if (spec_->constant_inputs.empty()) return;
    for (int i = 0; i < count; ++i) {
      // Of an input in both sets, a bound may do. The lowering decides that.
      if (spec_->constant_inputs.contains(i, count) && !spec_->offset_inputs.contains(i, count)) {
        constant(i);
      }
    }
  }

  [[noreturn]] void RefuseDynamic(int index) {
    constexpr size_t kLongest = 1000;  // Keeps many refusals after one long chain linear.
    hlo::Values steps = {input(index)};
    for (Port at = graph_.input(node_, index); at && steps.size() < kLongest;) {
      const NodeId producer = std::exchange(at, {}).node;
      for (const Edge edge : graph_.data_inputs(producer)) {
        if (edge.from == kNoNode || !plan_.covers(edge.source())) continue;
        const hlo::Value value = values_[plan_.position(edge.source())].value();
        if (!value || !value.is_dynamic()) continue;
        steps.push_back(value);
        at = edge.source();
        break;
      }
    }
    throw Error(Diagnostic{
        .cause = Cause::kDynamicShape,
        .message = Format("{} is {}, with a size that is known only at run time, which this op's "
                          "lowering cannot take",
                          InputName(index), input(index).full_type()),
        .notes = ChainToCause(steps, "size"),
        .remedy = "keep the size static, for instance by masking in place of filtering"});
  }

  // A rule that gives up for want of a constant has just asked for it.
  std::vector<Diagnostic> Explained(std::vector<Diagnostic> reasons) const {
    for (Diagnostic& reason : reasons) {
      const bool wants_value =
          reason.cause == Cause::kNotConstant || reason.cause == Cause::kDynamicShape;
      if (!wants_value || !last_unknown_ || !reason.notes.empty() || !reason.node.empty()) continue;
      reason.notes = ChainToCause(hlo::WhyUnknown(last_unknown_), "value");
      if (reason.remedy.empty()) reason.remedy = "compute it from constants and shapes alone";
    }
    return reasons;
  }

  Results Apply() {
    builder().SetOrigin(origin());
    PrepareInputs();
    if (spec_->shape != nullptr) output_shapes_ = spec_->shape(*this);
    Results results = spec_->lower(*this);
    Require(std::ssize(results) == num_outputs(), "it has {} outputs, but gives {} results",
            num_outputs(), results.size());
    for (int i = 0; i < num_outputs(); ++i) {
      const hlo::Value value = results[i].value();
      if (!value) continue;
      Require(value.type() == output_type(i) || value.type() == StorageType(output_type(i)),
              "output {} must be {}, but comes out as {}", i, output_type(i), value.type());
      Require(value.rank() <= kMaxRank, Cause::kLimit, "output {} has more than {} axes", i,
              kMaxRank);
      if (i >= std::ssize(output_shapes_) || value.is_dynamic()) continue;
      const Shape& expected = output_shapes_[i].shape;
      Require(value.shape() == expected || Compatible(value.shape(), expected),
              "output {} must have the shape {}, but comes out as {}", i, expected, value.shape());
    }
    return results;
  }

  absl::Span<Operand> outputs() {
    const uint32_t* const offsets = &plan_.offsets[Index(node_)];
    return absl::MakeSpan(values_).subspan(offsets[0], offsets[1] - offsets[0]);
  }

  void SetOutputs(absl::Span<const Operand> results) {
    const absl::Span<Operand> slots = outputs();
    for (size_t i = 0; i < results.size(); ++i) {
      if (slots[i].kind() == Kind::kMissing) slots[i] = results[i];  // A fed output stays.
    }
  }

  bool HasSideEffect() const {
    if (form_->signature == nullptr) return true;
    // Assign and its kin write through a reference, yet are not marked stateful.
    if (std::ranges::any_of(form_->signature->inputs, &Signature::Arg::is_ref)) return true;
    if (spec_ != nullptr && spec_->has(kWritesResource)) return true;
    const bool harmless = spec_ != nullptr && (spec_->has(kReadsResource) || spec_->has(kRandom));
    return !harmless && form_->signature->stateful;
  }

  // Gives up on the node, for these reasons or because operands are missing.
  void Skip(std::vector<Diagnostic> reasons) {
    const bool is_check = spec_ != nullptr && spec_->has(kCheck) && reasons.empty();
    if (is_check && num_outputs() == 0) return LeaveUnchecked();
    if (!reasons.empty()) {
      Error error(std::move(reasons));
      reasons = graph_.Blame(node_, error).diagnostics();
    }
    if (form_->has_callees)
      std::ranges::move(run_.ObstaclesInside(*form_), std::back_inserter(reasons));
    const Operand failure = run_.failures.Add(std::move(reasons), operands_);
    SetOutputs(Operands(outputs().size(), failure));
    if (is_check || !HasSideEffect()) return;
    run_.failures.Count(failure);
    for (const Operand& given : operands_) {
      // What is read later would only be reported as never written.
      if (given.kind() == Kind::kResource && run_.resources[given] == Operand()) {
        run_.resources.Set(given, failure);
      }
    }
  }

  Legalizer& run_;
  const Plan& plan_;
  const Graph& graph_;
  Operands& values_;
  std::string_view scope_;
  NodeId node_ = kNoNode;
  const OpSpec* spec_ = nullptr;
  hlo::Value last_unknown_;  // Of the inputs whose values this node has asked for.
};

}  // namespace

void Legalizer::LowerNodes(const Plan& plan, Operands& values, std::string_view scope) {
  Frame frame(*this, plan, values, scope);
  for (const NodeId node : plan.order) frame.LowerNode(node);
}

}  // namespace trestle

#include "analysis/constant_inputs.h"

#include <algorithm>
#include <ranges>

#include "trestle/base/limits.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

void Unite(std::vector<bool>& into, const std::vector<bool>& from, size_t offset = 0) {
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i]) into[offset + i] = true;
  }
}

bool Any(const std::vector<bool>& flags) { return std::ranges::contains(flags, true); }

class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(depth) {
    Require(depth_ < kMaxNesting, Cause::kLimit, "functions nest more than {} deep", kMaxNesting);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  Nesting(Nesting&&) = delete;
  Nesting& operator=(Nesting&&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

ConstantInputs::Rule ConstantInputs::MakeRule(const Graph& graph, const Form& form) const {
  const int inputs = static_cast<int>(form.input_types.size());
  const size_t outputs = form.output_types.size();
  Rule rule{.constant_inputs = lowerer_.ConstantInputs(form), .reads_value = Flags(inputs, true)};
  const OpSpec* spec = lowerer_.ops->Find(form);
  for (int i = 0; spec != nullptr && i < inputs; ++i) {
    rule.reads_value[i] =
        !spec->shape_inputs.contains(i, inputs) && !spec->ignored_inputs.contains(i, inputs);
  }
  const std::string_view op = form.op;
  if (!form.has_callees) {
    const bool draws_on_state = form.signature->stateful && Any(rule.reads_value);
    if (op == "IdentityN") {
      rule.flow = Flow::kForwards;
    } else if (inputs == 0 ? op == "Const" || op == "HostConst"
                           : !draws_on_state && !op.ends_with("Merge") &&
                                 !(spec != nullptr && spec->has(kRandom))) {
      rule.flow = Flow::kPure;
    }
    // Its selector decides only whether there is a value.
    if (op == "Switch") rule.reads_value[1] = false;
    return rule;
  }

  Flow flow = Flow::kVaries;
  std::vector<std::string_view> names;
  if (form.is_call) {
    flow = Flow::kCall;
    names = {op};
  } else if (op.ends_with("PartitionedCall")) {
    flow = Flow::kCall;
  } else if (op.ends_with("If") || op.ends_with("Case")) {
    flow = Flow::kBranch;
  } else if (op.ends_with("While")) {
    flow = Flow::kLoop;
    names = {form.attr("cond").function().name, form.attr("body").function().name};
  }
  if (names.empty()) ForEachCallee(form, [&](std::string_view name) { names.push_back(name); });
  for (const std::string_view name : names) {
    const Function* body = graph.FindFunction(name);
    const bool is_condition = flow == Flow::kLoop && rule.bodies.empty();
    if (flow == Flow::kVaries || body == nullptr ||
        std::cmp_not_equal(body->arguments.size() + (flow == Flow::kBranch ? 1 : 0), inputs) ||
        body->results.size() != (is_condition ? 1 : outputs)) {
      return rule;
    }
    rule.bodies.push_back(body);
  }
  rule.flow = flow;
  if (flow == Flow::kLoop) rule.invariant = lowerer_.PassedThrough(*rule.bodies[1]);
  return rule;
}

const ConstantInputs::Rule& ConstantInputs::RuleOf(const Graph& graph, NodeId node) {
  static const Rule kOpaque;
  const Form& form = graph[node].form();
  if (!form.typed() || std::cmp_not_equal(graph[node].num_inputs(), form.input_types.size())) {
    return kOpaque;
  }
  return rules_.Get(form, [&](const Form& /*form*/) { return MakeRule(graph, form); });
}

// ---- Backwards: which values are demanded.

std::vector<bool> ConstantInputs::DemandedArguments(const Function& function) {
  const Flags none(function.results.size());
  Flags demanded = Demand(function, none);
  demands_.erase({function.name, none});
  return demanded;
}

ConstantInputs::Flags ConstantInputs::Demand(const Function& function, const Flags& results) {
  // A recursive call finds this entry, and demands nothing.
  const auto [entry, is_new] =
      demands_.try_emplace({function.name, results}, function.arguments.size());
  if (!is_new) return entry->second;
  const Nesting nesting(depth_);
  const Graph& body = function.body;
  PortTable<uint8_t> demanded(body);
  const auto demand = [&](Port port) {
    if (demanded.covers(port) && !kHandles.contains(body.type(port))) demanded[port] = 1;
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i]) demand(function.result(i));
  }
  const std::vector<NodeId> order =
      TopologicalOrder(body, Dependencies(body, FunctionRoots(function)));
  for (const NodeId node : std::views::reverse(order)) {
    const Rule& rule = RuleOf(body, node);
    const absl::Span<const uint8_t> outputs = demanded[node];
    for (const int input : rule.constant_inputs) demand(body.input(node, input));
    if (rule.flow < Flow::kCall && !std::ranges::contains(outputs, 1)) continue;
    Flags inputs = rule.reads_value;
    if (rule.flow >= Flow::kForwards) inputs.assign(outputs.begin(), outputs.end());
    // The rule is copied, since the analysis of a body adds others.
    if (rule.flow >= Flow::kCall) inputs = DemandThroughBodies(Rule(rule), inputs);
    for (int i = 0; std::cmp_less(i, inputs.size()) && i < body[node].num_inputs(); ++i) {
      if (inputs[i]) demand(body.input(node, i));
    }
  }
  for (size_t i = 0; i < function.arguments.size(); ++i) {
    entry->second[i] = demanded[Port{function.arguments[i]}] != 0;
  }
  return entry->second;
}

ConstantInputs::Flags ConstantInputs::DemandThroughBodies(const Rule& rule, const Flags& outputs) {
  Flags inputs(rule.reads_value.size());
  if (rule.flow != Flow::kLoop) {
    const size_t first = rule.flow == Flow::kBranch ? 1 : 0;
    if (first == 1) inputs[0] = Any(outputs);
    for (const Function* body : rule.bodies) Unite(inputs, Demand(*body, outputs), first);
    return inputs;
  }
  for (const Function* body : rule.bodies)
    Unite(inputs, Demand(*body, Flags(body->results.size())));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (outputs[i] && !rule.invariant[i]) return Flags(inputs.size(), true);
    // A first value would not make a variable that changes a constant.
    inputs[i] = (inputs[i] || outputs[i]) && rule.invariant[i];
  }
  return inputs;
}

// ---- Forwards: which values vary.

NodeSet ConstantInputs::Unsettled(const Graph& graph, absl::Span<const NodeId> order,
                                  const NodeSet& varying) {
  PortTable<uint8_t> varies(graph, 1);
  NodeSet unsettled(graph, false);
  for (const NodeId node : order) {
    unsettled[node] = Spread(graph, node, varies);
    if (varying[node]) std::ranges::fill(varies[node], 1);
  }
  return unsettled;
}

// Clears the flags of the outputs that do not vary. Returns whether the node is unsettled.
bool ConstantInputs::Spread(const Graph& graph, NodeId node, PortTable<uint8_t>& varies) {
  const Rule& rule = RuleOf(graph, node);
  const auto input_varies = [&](int input) {
    const Port port = graph.input(node, input);
    return !varies.covers(port) || varies[port] != 0;
  };
  const bool unsettled = std::ranges::any_of(rule.constant_inputs, input_varies);
  const int count = graph[node].num_inputs();
  if (rule.flow == Flow::kPure) {
    int input = 0;
    while (input < count && !(rule.reads_value[input] && input_varies(input))) ++input;
    if (input == count) std::ranges::fill(varies[node], 0);
  }
  if (rule.flow < Flow::kForwards) return unsettled;

  Variation variation{.results = Flags(count), .unsettled = false};
  for (int i = 0; i < count; ++i) variation.results[i] = input_varies(i);
  if (rule.flow != Flow::kForwards) {
    variation = VaryThroughBodies(Rule(rule), variation.results, graph[node].num_outputs());
  }
  std::ranges::copy(variation.results, varies[node].begin());
  return variation.unsettled;
}

ConstantInputs::Variation ConstantInputs::Vary(const Function& function, const Flags& arguments) {
  // A recursive call finds this entry, in which everything varies.
  const auto [entry, is_new] = variations_.try_emplace(
      {function.name, arguments}, Variation{Flags(function.results.size(), true)});
  if (!is_new) return entry->second;
  const Nesting nesting(depth_);
  PortTable<uint8_t> varies(function.body, 1);
  for (size_t i = 0; i < arguments.size(); ++i) {
    varies[Port{function.arguments[i]}] = arguments[i] ? 1 : 0;
  }
  Variation variation{.unsettled = false};
  for (const NodeId node : TopologicalOrder(function.body)) {
    variation.unsettled |= Spread(function.body, node, varies);
  }
  for (size_t i = 0; i < function.results.size(); ++i) {
    const Port result = function.result(i);
    variation.results.push_back(!varies.covers(result) || varies[result] != 0);
  }
  return entry->second = variation;
}

ConstantInputs::Variation ConstantInputs::VaryThroughBodies(const Rule& rule, Flags inputs,
                                                            size_t num_outputs) {
  Variation all{.results = Flags(num_outputs, rule.flow == Flow::kBranch && inputs[0]),
                .unsettled = false};
  if (rule.flow == Flow::kBranch) inputs.erase(inputs.begin());
  if (rule.flow == Flow::kLoop) {
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i] || !rule.invariant[i];
    all.results = inputs;
  }
  for (const Function* body : rule.bodies) {
    const Variation one = Vary(*body, inputs);
    all.unsettled |= one.unsettled;
    if (rule.flow != Flow::kLoop) Unite(all.results, one.results);
  }
  return all;
}

}  // namespace trestle

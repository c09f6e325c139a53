#include "passes/outside/region.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "analysis/functionalize.h"
#include "base/attribute_names.h"
#include "passes/edit.h"
#include "passes/inline.h"
#include "passes/markers.h"
#include "trestle/base/limits.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"

namespace trestle::outside {
namespace {

bool TouchesStrings(const Form& form) {
  return std::ranges::contains(form.input_types, DType::kString) ||
         std::ranges::contains(form.output_types, DType::kString);
}

bool IsTpuOnly(std::string_view op) {
  return op.starts_with("InfeedDequeue") || op.starts_with("OutfeedEnqueue") ||
         op.starts_with("XlaSparse") || op.ends_with("TPUEmbeddingActivations") ||
         op.ends_with("TPUEmbeddingGradients") || op.ends_with("TPUEmbeddingDeduplicationData");
}

// Such a node says where a value lives, so it is more than an Identity.
bool PlacesValue(const Form& form) {
  return FindAttr(form.attrs, kShardingAttr) != nullptr ||
         (form.device.contains("TPU_REPLICATED_CORE") && !form.device.ends_with(":0"));
}

struct Callees {
  Flow::Kind kind;
  std::vector<FunctionName> functions;
};

std::optional<Callees> CalleesOf(const Form& form) {
  if (!form.has_callees || !form.typed()) return std::nullopt;
  if (const auto callee = CalleeOf(form)) return Callees{Flow::Kind::kCall, {*callee}};
  std::string_view op = form.op;
  for (const std::string_view prefix : {"Stateless", "Xla"}) {
    if (op.starts_with(prefix)) op.remove_prefix(prefix.size());
  }
  const auto function = [&](std::string_view key) { return form.attr(key).function(); };
  if (op == "If")
    return Callees{Flow::Kind::kIf, {function("then_branch"), function("else_branch")}};
  if (op == "While") return Callees{Flow::Kind::kWhile, {function("cond"), function("body")}};
  if (op != "Case") return std::nullopt;
  const auto branches = form.attr("branches").functions();
  return Callees{Flow::Kind::kCase, {branches.begin(), branches.end()}};
}

// Gives each data use of `node` the source that `replacement` names, if it names one. With
// `ordered`, the use still waits for `node`.
void Bypass(Graph& body, NodeId node, bool ordered, absl::FunctionRef<Port(int)> replacement) {
  absl::InlinedVector<NodeId, 4> consumers;
  for (const Edge use : body.uses(node)) {
    const Port source = use.is_control() ? Port() : replacement(use.output);
    if (!source) continue;
    body.MoveSource(use.id, source);
    if (ordered) consumers.push_back(use.to);
  }
  std::ranges::sort(consumers);
  consumers.erase(std::unique(consumers.begin(), consumers.end()), consumers.end());
  for (const NodeId consumer : consumers) body.AddControlEdge(node, consumer);
}

class RegionMaker {
 public:
  explicit RegionMaker(Traits& traits) : traits_(traits) {}

  Region Make(Function& function, int depth) {
    Region region{.function = &function};
    Graph& body = function.body;
    if (HasV1ControlFlow(body)) Functionalize(body);
    ListControlResults(function);
    if (depth > 0) PruneFunction(function);

    std::vector<std::pair<NodeId, int>> callers;
    std::vector<NodeId> forwarders;
    const auto classify = [&](NodeId node, int node_depth) {
      const Traits::Row row = traits_[body[node]];
      if (body[node].form().has_callees) callers.emplace_back(node, node_depth);
      if (row.only_forwards) forwarders.push_back(node);
      if (row.is_constant && row.mark != nullptr) body.RemoveAttr(node, traits_.group_attr());
    };
    for (const NodeId node : body.nodes()) classify(node, depth);
    if (!callers.empty()) ListEveryEffect(function);
    // Depth first, so that recursion reaches the limit on nesting before it has multiplied.
    for (size_t older = 0; !callers.empty();) {
      std::reverse(callers.begin() + older, callers.end());
      const auto [node, node_depth] = callers.back();
      callers.pop_back();
      older = callers.size();
      const std::optional<Callees> callees = CalleesToRewrite(body, node, node_depth);
      if (!callees) continue;
      if (callees->kind != Flow::Kind::kCall || traits_.OnHost(body[node])) {
        Adopt(region, node, *callees, node_depth);
        continue;
      }
      for (const NodeId added : Inline(body, node)) classify(added, node_depth + 1);
      classify(node, node_depth);
    }
    Dissolve(function, forwarders);
    TidyBoundary(function);
    return region;
  }

 private:
  // Rewriting a call, a branch or a loop drops the inputs that it does not use, and a side effect
  // may be needed through nothing else.
  void ListEveryEffect(Function& function) {
    const Graph& body = function.body;
    NodeSet unlisted = Dependencies(body, FunctionRoots(function));
    for (const Function::Result& result : function.control_results) unlisted[result.node] = false;
    for (const NodeId node : body.nodes()) {
      if (unlisted[node] && traits_[body[node]].has_effects &&
          body[node].op() != "ReadVariableOp") {
        function.AddControlResult(node);
      }
    }
  }

  std::optional<Callees> CalleesToRewrite(const Graph& body, NodeId node, int depth) {
    const Traits::Row row = traits_[body[node]];
    std::optional<Callees> callees = CalleesOf(body[node].form());
    const bool rewritten =
        row.mark != nullptr ? row.takes_resource : traits_.NeedsRewriting(body, body[node].form());
    if (!callees || !rewritten) return std::nullopt;
    for (const FunctionName& name : callees->functions) {
      expanded_ += std::ssize(body.GetFunction(name.name).arguments) + 1 +
                   static_cast<int64_t>(body.GetFunction(name.name).body.num_nodes());
    }
    if (depth >= kMaxNesting || expanded_ > kMaxExpandedNodes) {
      throw Error(
          body.Blame(node, Cause::kLimit,
                     "functions call themselves, or are nested or expand beyond the limit"));
    }
    return callees;
  }

  static std::vector<NodeId> Inline(Graph& body, NodeId call) {
    const std::string_view callee = CalleeOf(body[call].form())->name;
    if (HasV1ControlFlow(body.GetFunction(callee).body)) {
      Function& copy = body.CopyFunction(body.GetFunction(callee), callee);
      Functionalize(copy.body);
      body.SetForm(call, FlowForm(body, body[call].form(), Flow::Kind::kCall, {&copy}));
    }
    return InlineCall(body, call, {.v1_control_flow = false});
  }

  void Adopt(Region& region, NodeId node, const Callees& callees, int depth) {
    Graph& body = region.body();
    Flow& flow = region.flows[node];
    flow.kind = callees.kind;
    for (const FunctionName& name : callees.functions) {
      const Function& original = body.GetFunction(name.name);
      CheckFit(body, node, flow, original, flow.is_loop() && flow.bodies.empty());
      flow.bodies.push_back(
          Make(body.CopyFunction(original, Format("{}_tpu", name.name)), depth + 1));
    }
    body.SetForm(node, FlowForm(body, body[node].form(), flow.kind, flow.functions()));
    Bypass(body, node, /*ordered=*/true, [&](int output) {
      return flow.IsInvariant(output) ? body.input(node, output) : Port();
    });
  }

  static void CheckFit(const Graph& body, NodeId node, const Flow& flow, const Function& function,
                       bool is_condition) {
    VerifyNode(body, node);
    const Form& form = body[node].form();
    const std::vector<DType> results = ResultTypes(function);
    if (form.input_types.subspan(flow.first_input()) == ArgumentTypes(function) &&
        (is_condition ? results.size() == 1 : form.output_types == results)) {
      return;
    }
    throw Error(
        body.Blame(node, Cause::kInvalid, Format("its types are not those of {}", function.name)));
  }

  // Producers come first, so that each edge is moved once however long the chain.
  static void Dissolve(Function& function, absl::Span<const NodeId> forwarders) {
    Graph& body = function.body;
    NodeSet forwards(body, false);
    for (const NodeId node : forwarders) forwards[node] = true;
    absl::flat_hash_set<NodeId> kept;
    for (const Function::Result& result : function.control_results) kept.insert(result.node);
    for (const NodeId node : TopologicalOrder(body, forwards)) {
      VerifyNode(body, node);
      const bool ordered = !body.control_inputs(node).empty() || body[node].num_inputs() > 1;
      Bypass(body, node, ordered, [&](int output) {
        return output < body[node].num_inputs() ? body.input(node, output) : Port();
      });
      if (body.uses(node).empty() && !kept.contains(node)) {
        body.RemoveNode(node);
      } else {
        TurnIntoJoin(body, node);
      }
    }
  }

  Traits& traits_;
  int64_t expanded_ = 0;
};

}  // namespace

Traits::Row Traits::Describe(const Form& form) const {
  Row row{.mark = FindAttr(form.attrs, group_attr_), .spec = ops_.Find(form)};
  row.is_argument = form.op == "_Arg";
  row.is_result = form.op == "_Retval";
  if (row.is_argument || row.is_result) return row;
  row.has_effects = form.stateful();
  const bool lowered = !ops_.WhyNotLowered(form, Target::kTpu);
  row.left_to_runtime = !lowered && form.typed() && IsTpuOnly(form.op);
  row.needs_host = TouchesStrings(form) || !(lowered || row.left_to_runtime);
  row.is_constant = form.op == "Const" && !row.needs_host;
  row.is_check = IsRunTimeCheck(form.op);
  row.takes_resource = std::ranges::contains(form.input_types, DType::kResource);
  row.only_forwards =
      (form.op == "Identity" || form.op == "IdentityN" || form.op == "StopGradient") &&
      (row.mark == nullptr || row.takes_resource) && !PlacesValue(form);
  return row;
}

const Node* Traits::FindBelow(const Function& function, absl::FunctionRef<bool(const Row&)> test) {
  const auto find_in = [&](const Graph& body) -> const Node* {
    for (const NodeId node : body.nodes()) {
      if (test((*this)[body[node]])) return &body[node];
    }
    return nullptr;
  };
  if (const Node* found = find_in(function.body)) return found;
  for (const Function* callee : ReachableFunctions(function.body)) {
    if (const Node* found = find_in(callee->body)) return found;
  }
  return nullptr;
}

bool Traits::SendToHost(Graph& graph, NodeId node) {
  if (OnHost(graph[node])) return false;
  graph.SetAttr(node, group_attr_, AttrValue::String(kAutomaticGroup));
  return true;
}

const Form& Traits::Unplaced(Graph& graph, const Form& form) {
  return *unplaced_.Get(form, [&](const Form& placed) {
    return &FormWithout(graph, placed, {group_attr_, kColocationAttr}, "");
  });
}

Diagnostic Traits::WhyHost(const Form& form) const {
  return ops_.WhyNotLowered(form, Target::kTpu)
      .value_or(Diagnostic{.cause = Cause::kType, .message = "a TPU has no strings"});
}

bool Traits::NeedsRewriting(const Graph& graph, const Form& form, int depth) {
  const Row row = rows_.Get(form, [this](const Form& f) { return Describe(f); });
  if (row.mark != nullptr || row.needs_host || row.is_check || row.takes_resource ||
      form.op == "XlaSharding" || depth > kMaxNesting) {
    return true;
  }
  bool needed = false;
  ForEachCallee(form, [&](std::string_view name) {
    const Function* callee = graph.FindFunction(name);
    if (callee == nullptr) return;
    // Until it is known better, so that a function that calls itself meets the nesting limit.
    if (rewritten_.try_emplace(callee->name, true).second) {
      bool any = false;
      for (const NodeId node : callee->body.nodes()) {
        any = any || NeedsRewriting(graph, callee->body[node].form(), depth + 1);
      }
      rewritten_[callee->name] = any;
    }
    needed = needed || rewritten_[callee->name];
  });
  return needed;
}

absl::Span<Region> Flow::producers() { return absl::MakeSpan(bodies).subspan(is_loop() ? 1 : 0); }

bool Flow::IsInvariant(size_t position) const {
  if (!is_loop()) return false;
  const Function& body = *bodies[1].function;
  return position < body.results.size() && body.result(position).node == body.arguments[position];
}

std::vector<Function*> Flow::functions() const {
  std::vector<Function*> functions;
  for (const Region& region : bodies) functions.push_back(region.function);
  return functions;
}

Flow* Region::FlowAt(NodeId node) {
  if (!body()[node].form().has_callees) return nullptr;
  const auto found = flows.find(node);
  return found == flows.end() ? nullptr : &found->second;
}

Region MakeRegions(Function& function, Traits& traits) {
  return RegionMaker(traits).Make(function, 0);
}

void PruneRegion(Region& region) {
  PruneFunction(*region.function);
  std::erase_if(region.flows,
                [&](const auto& flow) { return region.body()[flow.first].removed(); });
}

void ForEachRegion(Region& root, Traits& traits, absl::FunctionRef<void(Region&)> visit) {
  visit(root);
  for (auto& [node, flow] : root.flows) {
    if (traits.OnHost(root.body()[node])) continue;
    for (Region& inner : flow.bodies) ForEachRegion(inner, traits, visit);
  }
}

bool AnyNode(Region& root, Traits& traits, absl::FunctionRef<bool(const Traits::Row&)> test) {
  bool found = false;
  ForEachRegion(root, traits, [&](const Region& region) {
    for (const NodeId node : region.body().nodes()) {
      if (found) return;
      found = test(traits[region.body()[node]]);
    }
  });
  return found;
}

void Analyze(Region& root, Traits& traits, absl::Span<const ShapeFact> arguments) {
  std::vector<ShapeAnalysis::Given> given;
  given.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    given.push_back({.port = {root.function->arguments[i]}, .fact = arguments[i]});
  }
  root.shapes.emplace(root.body(), traits.ops(), given);
  ForEachRegion(root, traits, [&](Region& region) {
    for (auto& [node, flow] : region.flows) {
      for (Region& inner : flow.bodies) inner.shapes = region.shapes->Inside(node, *inner.function);
    }
  });
}

ShapeAnalysis AnalyzeAround(Graph& graph, NodeId call, const OpRegistry& ops,
                            absl::Span<const ShapeAnalysis::Given> given) {
  if (call == kNoNode || HasV1ControlFlow(graph)) return {graph, ops, given};
  const Form& form = graph[call].form();
  const absl::Cleanup restore = [&] { graph.SetForm(call, form); };
  graph.SetForm(call, graph.MakeForm("_OpaqueCluster", Attrs()));
  return {graph, ops, given};
}

bool IsSmallInteger(DType type, const Shape& shape) {
  constexpr int64_t kMaxElements = 64;
  return (type == DType::kI32 || type == DType::kI64) && shape.is_static() &&
         shape.size() <= kMaxElements;
}

const Form& FlowForm(Graph& graph, const Form& like, Flow::Kind kind,
                     absl::Span<Function* const> functions) {
  std::vector<const Attr*> attrs;
  for (const Attr* attr : like.attrs) {
    const std::string_view key = attr->key();
    if (key.starts_with('_') && key != kOutputShapesAttr && key != "_num_original_outputs" &&
        key != "_read_only_resource_inputs" && key != "_lower_using_switch_merge") {
      attrs.push_back(attr);
    }
  }
  const auto set = [&](std::string_view key, const AttrValue& value) {
    attrs.push_back(&graph.MakeAttr(key, value));
  };
  const auto name = [&](size_t i) { return AttrValue::Function(functions[i]->name); };
  const AttrValue arguments = AttrValue::Types(ArgumentTypes(*functions[0]));
  if (kind == Flow::Kind::kWhile) {
    set("T", arguments);
    set("cond", name(0));
    set("body", name(1));
    set("parallel_iterations", AttrValue::Int(1));  // All iterations share each channel.
    return graph.MakeForm("While", attrs, like.device);
  }
  set("Tin", arguments);
  set("Tout", AttrValue::Types(ResultTypes(*functions[0])));
  if (kind == Flow::Kind::kCall) {
    set("f", name(0));
    return graph.MakeForm("StatefulPartitionedCall", attrs, like.device);
  }
  if (kind == Flow::Kind::kIf) {
    attrs.push_back(&like.attr("Tcond"));
    set("then_branch", name(0));
    set("else_branch", name(1));
    return graph.MakeForm("If", attrs, like.device);
  }
  std::vector<FunctionName> branches;
  for (const Function* function : functions) branches.push_back({function->name});
  set("branches", AttrValue::Functions(branches));
  return graph.MakeForm("Case", attrs, like.device);
}

}  // namespace trestle::outside

// The nodes that go to the host because of what they are.
#include "passes/outside/placement.h"

#include <cmath>
#include <utility>

#include "passes/edit.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"

namespace trestle::outside {
namespace {

bool Passes(const Node& check, const Tensor& value) {
  const int64_t stored = value.is_splat() ? 1 : value.size();
  for (int64_t i = 0; i < stored; ++i) {
    if (check.op() == "Assert" ? value.Int(i) == 0 : !std::isfinite(value.Float(i))) return false;
  }
  return true;
}

std::optional<size_t> KnownBranch(const Flow& flow, const Tensor* selector) {
  if (selector == nullptr || selector->rank() != 0) return std::nullopt;
  if (flow.kind == Flow::Kind::kIf) return selector->Complex() != 0.0 ? 0 : 1;
  const int64_t index = selector->Int();
  return index >= 0 && index < std::ssize(flow.bodies) ? index : flow.bodies.size() - 1;
}

void KeepBranch(Region& region, NodeId node, size_t branch) {
  Graph& body = region.body();
  Flow& flow = *region.FlowAt(node);
  Region kept = std::move(flow.bodies[branch]);
  flow.bodies.clear();
  flow.bodies.push_back(std::move(kept));
  flow.kind = Flow::Kind::kCall;
  const std::vector<Port> inputs = DataInputs(body, node);
  body.SetForm(node, FlowForm(body, body[node].form(), flow.kind, flow.functions()));
  body.SetInputs(node, absl::MakeSpan(inputs).subspan(1));
}

// Consumers take the checked value from its source, so that it need not come back from the host.
void StepAside(Graph& body, NodeId check) {
  std::vector<NodeId> consumers;
  for (const Edge use : body.uses(check)) {
    if (use.is_control()) continue;
    body.MoveSource(use.id, body.input(check, 0));
    consumers.push_back(use.to);
  }
  for (const NodeId consumer : consumers) body.AddControlEdge(check, consumer);
}

// Makes each node wait for the side effects behind its first `count` inputs, which are about to be
// dropped. NoOps stand for the nodes in between, since the device may be unable to run those.
void KeepEffectsBehind(Graph& body, Traits& traits,
                       absl::Span<const std::pair<NodeId, int>> nodes_and_counts) {
  std::vector<NodeId> sources;
  for (const auto& [node, count] : nodes_and_counts) {
    for (int i = 0; i < count; ++i) sources.push_back(body.input(node, i).node);
  }
  if (sources.empty()) return;
  const auto has_effects = [&](NodeId node) { return traits[body[node]].has_effects; };
  const NodeSet behind =
      Dependencies(body, sources, [&](const Edge& edge) { return !has_effects(edge.to); });
  NodeTable<NodeId> stand_in(body, kNoNode);
  for (const NodeId node : TopologicalOrder(body, behind)) {
    if (has_effects(node)) {
      stand_in[node] = node;
      continue;
    }
    std::vector<NodeId> effects;
    for (const Edge edge : body.inputs(node)) {
      if (stand_in[edge.from] != kNoNode) effects.push_back(stand_in[edge.from]);
    }
    if (effects.empty()) continue;
    stand_in[node] = effects.size() == 1
                         ? effects[0]
                         : AddJoin(body, Format("{}/effects", body[node].name()), effects);
  }
  for (const auto& [node, count] : nodes_and_counts) {
    for (int i = 0; i < count; ++i) {
      const NodeId effect = stand_in[body.input(node, i).node];
      if (effect != kNoNode) body.AddControlEdge(effect, node);
    }
    body.RemoveRepeatedControlInputs(node);
  }
}

// What a node outside the tree runs is not looked at one node at a time.
std::optional<Diagnostic> WhyNotOnDevice(const Graph& body, NodeId node, Traits& traits) {
  const Form& form = body[node].form();
  std::optional<Diagnostic> why;
  if (traits[body[node]].needs_host) why = traits.WhyHost(form);
  ForEachCallee(form, [&](std::string_view name) {
    if (name.empty()) return;
    const Graph& callee = body.GetFunction(name).body;
    for (const NodeId inner : callee.nodes()) {
      if (why || !traits[callee[inner]].needs_host) continue;
      why = traits.WhyHost(callee[inner].form());
      why->message =
          Format("it runs {} ({}): {}", callee[inner].name(), callee[inner].op(), why->message);
    }
  });
  return why;
}

}  // namespace

void SettleChecks(Region& root, Traits& traits, absl::Span<const ShapeFact> arguments,
                  OnMoved moved) {
  const auto is_open_check = [](const Traits::Row& row) {
    return row.is_check && row.mark == nullptr;
  };
  bool has_choices = false;
  ForEachRegion(root, traits, [&](const Region& region) {
    for (const auto& [node, flow] : region.flows) has_choices |= flow.first_input() == 1;
  });
  if (!has_choices && !AnyNode(root, traits, is_open_check)) return;

  // The analysis reads the graph, so every question comes before any change.
  Analyze(root, traits, arguments);
  absl::flat_hash_map<std::pair<const Function*, NodeId>, size_t> known_branches;
  absl::flat_hash_set<std::pair<const Function*, NodeId>> passing;
  ForEachRegion(root, traits, [&](Region& region) {
    const Graph& body = region.body();
    for (const NodeId node : body.nodes()) {
      const Flow* flow = region.FlowAt(node);
      if (flow != nullptr ? flow->first_input() == 0 : !is_open_check(traits[body[node]])) continue;
      VerifyNode(body, node);
      const Tensor* value = region.shapes->known(body.input(node, 0));
      if (flow == nullptr) {
        if (value != nullptr && Passes(body[node], *value)) passing.insert({region.function, node});
      } else if (const auto branch = KnownBranch(*flow, value)) {
        known_branches[{region.function, node}] = *branch;
      }
    }
  });
  ForEachRegion(root, traits, [&](Region& region) {
    Graph& body = region.body();
    std::vector<std::pair<NodeId, int>> dropped_inputs;
    for (const NodeId node : body.nodes()) {
      if (known_branches.contains({region.function, node})) dropped_inputs.emplace_back(node, 1);
      if (passing.contains({region.function, node})) {
        dropped_inputs.emplace_back(node, body[node].num_inputs());
      }
    }
    KeepEffectsBehind(body, traits, dropped_inputs);
    for (const NodeId node : body.nodes()) {
      const auto branch = known_branches.find({region.function, node});
      if (branch != known_branches.end()) KeepBranch(region, node, branch->second);
      if (!is_open_check(traits[body[node]])) continue;
      StepAside(body, node);
      if (passing.contains({region.function, node})) {
        body.SetInputs(node, {});
        TurnIntoJoin(body, node);
      } else {
        traits.SendToHost(body, node);
        moved(body, node, "only running can decide this check");
      }
    }
    PruneRegion(region);
  });
}

std::vector<Diagnostic> PlaceUnsupported(Region& root, Traits& traits, bool soft, OnMoved moved) {
  std::vector<Diagnostic> obstacles;
  ForEachRegion(root, traits, [&](Region& region) {
    Graph& body = region.body();
    for (const NodeId node : body.nodes()) {
      const Traits::Row row = traits[body[node]];
      if (row.mark != nullptr || (!row.needs_host && !body[node].form().has_callees) ||
          region.FlowAt(node) != nullptr) {
        continue;
      }
      const std::optional<Diagnostic> why = WhyNotOnDevice(body, node, traits);
      if (!why) continue;
      if (body[node].op() == "Const" && body[node].output_type(0) == DType::kString) {
        traits.SendToHost(body, node);  // Its consumers are what is worth telling.
      } else if (soft) {
        traits.SendToHost(body, node);
        moved(body, node, why->message);
      } else {
        obstacles.push_back(body.Blame(node, why->cause, why->message));
        obstacles.back().remedy =
            "wrap it in tf.tpu.outside_compilation, or turn on soft device placement";
      }
    }
  });
  return obstacles;
}

bool MadeOnHost(Region& region, Traits& traits, Port port) {
  if (traits.OnHost(region.body()[port.node])) return true;
  Flow* flow = region.FlowAt(port.node);
  if (flow == nullptr) return false;
  const Function& function = *flow->producers().front().function;
  return traits.OnHost(function.body[function.results[port.index].node]);
}

}  // namespace trestle::outside

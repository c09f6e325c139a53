// The nodes that go to the host because of what they touch.
#include <algorithm>
#include <utility>

#include "passes/edit.h"
#include "passes/outside/placement.h"

namespace trestle::outside {
namespace {

class Follower {
 public:
  Follower(Region& root, Traits& traits, OnMoved moved)
      : root_(root), traits_(traits), moved_(moved) {}

  PortTable<Extent> Run(absl::Span<const ShapeFact> arguments) {
    ForEachRegion(root_, traits_, [&](Region& region) { Index(region); });
    Measure(arguments);
    ForEachRegion(root_, traits_, [&](Region& region) { Seed(region); });
    while (!pending_.empty()) {
      const auto [region, port] = pending_.back();
      pending_.pop_back();
      Spread(*region, port);
    }
    KeepOnHost(root_);
    ForEachRegion(root_, traits_, [&](Region& region) { FindKnownCrossings(region); });
    ForEachRegion(root_, traits_, [&](Region& region) { Finish(region); });
    return std::move(places_[&root_].extents);
  }

 private:
  struct Place {
    Region* parent = nullptr;
    NodeId caller = kNoNode;
    absl::flat_hash_map<NodeId, size_t> positions;  // Of the _Arg and _Retval nodes.
    PortTable<Extent> extents;
    absl::flat_hash_set<Port> pinned;
    absl::flat_hash_map<Port, std::vector<Edge>> uses;
    std::vector<std::pair<Edge, Tensor>> known_crossings;
  };

  void Index(Region& region) {
    Place& place = places_[&region];
    const Function& function = *region.function;
    if (place.parent != nullptr) {
      for (size_t i = 0; i < function.arguments.size(); ++i)
        place.positions[function.arguments[i]] = i;
      for (size_t i = 0; i < function.results.size(); ++i)
        place.positions[function.results[i].node] = i;
    }
    for (auto& [node, flow] : region.flows) {
      for (Region& inner : flow.bodies) places_[&inner] = {.parent = &region, .caller = node};
    }
  }

  // Shapes that follow from the arguments' are found by trying a size for each unknown one.
  void Measure(absl::Span<const ShapeFact> arguments) {
    constexpr int64_t kTrialSize = 240;  // Most likely sizes divide it.
    std::vector<ShapeFact> trial(arguments.begin(), arguments.end());
    bool any_open = false;
    bool all_ranked = true;
    for (size_t i = 0; i < trial.size(); ++i) {
      Shape& shape = trial[i].shape;
      const NodeId argument = root_.function->arguments[i];
      if (shape.is_static() || !CanCross(root_.function->argument_type(i)) ||
          root_.body().uses(argument).empty()) {
        continue;
      }
      any_open = true;
      all_ranked &= shape.has_rank();
      Dims dims = shape.dims();
      std::ranges::replace(dims, kUnknown, kTrialSize);
      shape = dims;
    }
    const bool tried = any_open && all_ranked && TryAnalyze(trial);
    if (tried) Record(Extent::kFromData, Extent::kFromArguments);
    Analyze(root_, traits_, arguments);
    if (tried) {
      Record(std::nullopt, Extent::kStatic);
    } else {
      Record(any_open ? Extent::kFromArguments : Extent::kFromData, Extent::kStatic);
    }
  }

  bool TryAnalyze(absl::Span<const ShapeFact> arguments) {
    try {
      Analyze(root_, traits_, arguments);
      return true;
    } catch (const Error&) {
      return false;  // The trial size does not suit this graph.
    }
  }

  // Starts every tensor at `initial` if that is given, and sets the static ones to `when_static`.
  void Record(std::optional<Extent> initial, Extent when_static) {
    ForEachRegion(root_, traits_, [&](Region& region) {
      PortTable<Extent>& extents = places_[&region].extents;
      if (initial) extents = PortTable<Extent>(region.body(), *initial);
      for (const NodeId node : region.body().nodes()) {
        const absl::Span<Extent> outputs = extents[node];
        for (int i = 0; i < std::ssize(outputs); ++i) {
          if ((*region.shapes)[{node, i}].shape.is_static()) outputs[i] = when_static;
        }
      }
    });
  }

  Extent ExtentOf(const Region& region, Port port) { return places_[&region].extents[port]; }

  void Seed(Region& region) {
    const Graph& body = region.body();
    for (const NodeId node : body.nodes()) {
      const Traits::Row row = traits_[body[node]];
      if (row.mark != nullptr) {
        PinAround(region, node);
      } else if (row.is_argument && body[node].output_type(0) == DType::kString) {
        Pin(region, {node});
      }
    }
  }

  // Pins those tensors of a host node that cannot cross.
  void PinAround(Region& region, NodeId node) {
    const Graph& body = region.body();
    for (const Edge edge : body.data_inputs(node)) {
      if (!CanCross(TypeOf(body, edge))) Pin(region, edge.source());
    }
    for (const Edge use : body.uses(node)) {
      if (!use.is_control()) PinUnlessItCanCross(region, use.source(), TypeOf(body, use));
    }
  }

  void PinUnlessItCanCross(Region& region, Port port, DType type) {
    if (!CanCross(type) || ExtentOf(region, port) == Extent::kFromData) Pin(region, port);
  }

  // The tensor will exist only on the host.
  void Pin(Region& region, Port port) {
    if (places_[&region].pinned.insert(port).second) pending_.emplace_back(&region, port);
  }

  void Spread(Region& region, Port port) {
    const Graph& body = region.body();
    Place& place = places_[&region];
    if (traits_[body[port.node]].is_argument) {
      traits_.SendToHost(region.body(), port.node);
      if (place.parent != nullptr)
        PinInput(*place.parent, place.caller, place.positions[port.node]);
    } else if (region.FlowAt(port.node) != nullptr && !traits_.OnHost(body[port.node])) {
      PinOutput(region, port.node, port.index);
    } else {
      Move(region, port.node, port);
    }
    for (const Edge& use : UsesOf(place, body, port)) Follow(region, use);
  }

  // A node's uses are sorted out once, as each of very many outputs may be pinned.
  static std::vector<Edge> UsesOf(Place& place, const Graph& body, Port port) {
    if (place.uses.try_emplace({port.node, kControl}).second) {
      for (const Edge use : body.uses(port.node)) place.uses[use.source()].push_back(use);
    }
    return std::move(place.uses[port]);
  }

  void Follow(Region& region, const Edge& use) {
    const Traits::Row row = traits_[region.body()[use.to]];
    if (row.mark != nullptr) return;
    const Flow* flow = region.FlowAt(use.to);
    Place& place = places_[&region];
    if (flow != nullptr && use.input >= flow->first_input()) {
      PinInput(region, use.to, use.input - flow->first_input());
    } else if (!row.is_result) {
      Move(region, use.to, use.source());
    } else if (place.parent == nullptr) {
      traits_.SendToHost(region.body(), use.to);
    } else if (Flow& outer = *place.parent->FlowAt(place.caller);
               outer.is_loop() && &region == outer.bodies.data()) {
      Move(*place.parent, place.caller, {});
    } else {
      PinOutput(*place.parent, place.caller, place.positions[use.to]);
    }
  }

  void PinInput(Region& region, NodeId node, size_t position) {
    Flow& flow = *region.FlowAt(node);
    if (!slots_.insert({&flow, position}).second) return;
    const Port operand = region.body().input(node, flow.first_input() + static_cast<int>(position));
    if (!CanCross(flow.bodies[0].function->argument_type(position))) Pin(region, operand);
    for (Region& inner : flow.bodies) Pin(inner, {inner.function->arguments[position]});
    if (flow.is_loop()) PinOutput(region, node, position);
  }

  void PinOutput(Region& region, NodeId node, size_t position) {
    Flow& flow = *region.FlowAt(node);
    bool is_new = false;
    for (Region& inner : flow.producers()) {
      const NodeId result = inner.function->results[position].node;
      if (!traits_.SendToHost(inner.body(), result)) continue;
      is_new = true;
      PinAround(inner, result);
    }
    if (!is_new) return;
    const Port output{node, static_cast<int>(position)};
    PinUnlessItCanCross(region, output, region.body().type(output));
    if (flow.is_loop()) PinInput(region, node, position);
  }

  // `cause` is the pinned tensor, or empty for a loop's predicate.
  void Move(Region& region, NodeId node, Port cause) {
    Graph& body = region.body();
    const Traits::Row row = traits_[body[node]];
    if (!traits_.SendToHost(body, node)) return;
    const bool by_shape = !cause || CanCross(body.type(cause));
    const std::string_view reason =
        by_shape ? "it takes a host value whose shape is known only at run time"
                 : "it shares a string or a handle with a host op";
    if (row.left_to_runtime || (row.spec != nullptr && row.spec->has(kCommunicates))) {
      Diagnostic obstacle = body.Blame(node, Cause::kDynamicShape,
                                       Format("only the device can run this, but {}", reason));
      obstacle.remedy = "give the value a static shape, with tf.ensure_shape or by padding";
      throw Error(std::move(obstacle));
    }
    moved_(body, node, reason);
    PinAround(region, node);
  }

  // A value that a flow passes from host ops to host ops has no need to visit the device.
  void KeepOnHost(Region& region) {
    for (auto& [node, flow] : region.flows) {
      if (traits_.OnHost(region.body()[node])) continue;
      for (Region& inner : flow.bodies) KeepOnHost(inner);
      for (int i = 0; i < region.body()[node].num_outputs(); ++i) {
        const auto gives_host_value = [&](Region& inner) {
          return MadeOnHost(inner, traits_, inner.function->result(i));
        };
        const auto is_used_on_host_alone = [&](const Region& inner) {
          for (const Edge use : inner.body().uses(inner.function->arguments[i])) {
            if (!traits_.OnHost(inner.body()[use.to])) return false;
          }
          return true;
        };
        if (ExtentOf(region, {node, i}) != Extent::kStatic ||
            !std::ranges::all_of(flow.producers(), gives_host_value) ||
            (flow.is_loop() && !std::ranges::all_of(flow.bodies, is_used_on_host_alone))) {
          continue;
        }
        for (Region& inner : flow.producers()) {
          traits_.SendToHost(inner.body(), inner.function->results[i].node);
        }
        if (!flow.is_loop()) continue;
        for (Region& inner : flow.bodies)
          traits_.SendToHost(inner.body(), inner.function->arguments[i]);
      }
    }
  }

  void FindKnownCrossings(Region& region) {
    const Graph& body = region.body();
    const auto consider = [&](const Edge& edge, NodeId other_end) {
      const Traits::Row other = traits_[body[other_end]];
      if (edge.is_control() || other.mark != nullptr || other.is_constant ||
          !IsSmallInteger(body.type(edge.source()), (*region.shapes)[edge.source()].shape)) {
        return;
      }
      if (const Tensor* value = region.shapes->known(edge.source())) {
        places_[&region].known_crossings.emplace_back(edge, *value);
      }
    };
    for (const NodeId node : body.nodes()) {
      const Traits::Row row = traits_[body[node]];
      if (row.mark == nullptr || row.is_argument || row.is_result) continue;
      for (const Edge edge : body.inputs(node)) consider(edge, edge.from);
      for (const Edge use : body.uses(node)) consider(use, use.to);
    }
  }

  void Finish(Region& region) {
    Graph& body = region.body();
    const Place& place = places_[&region];
    absl::flat_hash_map<Port, Port> constants;
    for (const auto& [edge, value] : place.known_crossings) {
      Port& constant = constants[edge.source()];
      if (!constant)
        constant = AddConstant(body, Format("{}/known", body[edge.from].name()), value);
      body.MoveSource(edge.id, constant);
      if (!traits_[body[edge.from]].is_argument) body.AddControlEdge(edge.from, edge.to);
    }
    const Flow* flow = place.parent == nullptr ? nullptr : place.parent->FlowAt(place.caller);
    for (size_t i = 0; i < region.function->arguments.size(); ++i) {
      const NodeId argument = region.function->arguments[i];
      // The device learns such a shape, for its shape functions, only by sending the value.
      if (place.extents[Port{argument}] == Extent::kFromArguments ||
          (flow != nullptr && flow->is_loop() && !flow->IsInvariant(i))) {
        region.device_arguments.insert(argument);
      }
    }
  }

  Region& root_;
  Traits& traits_;
  OnMoved moved_;
  std::map<const Region*, Place> places_;  // Only looked up.
  absl::flat_hash_set<std::pair<const Flow*, size_t>> slots_;
  std::vector<std::pair<Region*, Port>> pending_;
};

}  // namespace

PortTable<Extent> CompletePlacement(Region& root, Traits& traits,
                                    absl::Span<const ShapeFact> arguments, OnMoved moved) {
  return Follower(root, traits, moved).Run(arguments);
}

}  // namespace trestle::outside

#include "passes/outside/split.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "passes/edit.h"
#include "passes/outside/channels.h"
#include "passes/outside/schedule.h"
#include "passes/outside/shape_function.h"

namespace trestle::outside {
namespace {

// What the regions of one cluster share.
struct Program {
  Traits& traits;
  const SplitOptions& options;
  HostPart& part;
  int keys = 0;
};

bool HasMarks(Flow& flow, Traits& traits) {
  return std::ranges::any_of(flow.bodies, [&](Region& inner) {
    return AnyNode(inner, traits, [](const Traits::Row& row) { return row.mark != nullptr; });
  });
}

// Whether the host does more in the flow than hold on to its arguments.
bool HasHostWork(Flow& flow, Traits& traits) {
  for (Region& inner : flow.bodies) {
    const Graph& body = inner.body();
    for (const NodeId node : body.nodes()) {
      const Traits::Row row = traits[body[node]];
      if (row.mark != nullptr && !row.is_argument && !row.is_result) return true;
    }
    for (size_t i = 0; i < inner.function->results.size(); ++i) {
      if (traits.OnHost(body[inner.function->results[i].node]) && !flow.IsInvariant(i)) return true;
    }
    for (auto& [node, nested] : inner.flows) {
      if (HasHostWork(nested, traits)) return true;
    }
  }
  return false;
}

// Splits one region, after those below it. The signatures are left to the caller, since all bodies
// of a flow must agree on theirs.
class Splitter {
 public:
  Splitter(Region& region, Program& program)
      : region_(region),
        program_(program),
        traits_(program.traits),
        function_(*region.function),
        body_(function_.body),
        host_(body_.AddFunction(Format("{}_host", function_.name))) {
    host_.stateful = true;
    address_.push_back(AddHostArgument("program_key", DType::kString, Dims{3}));
    for (const int core : program.part.cores) {
      address_.push_back(AddHostArgument(Format("ordinal_{}", core), DType::kI64, Shape::Scalar()));
    }
    for (auto& [node, flow] : region.flows) {
      if (!traits_.OnHost(body_[node]) && HasMarks(flow, traits_)) Mirror(node, flow);
    }
    AssignGroups();
    for (const Step& step : Schedule(body_, group_of_, core_of_group_.size(), twins_)) Run(step);
    Finish();
  }

  void FinishRoot() {
    HostPart& part = program_.part;
    std::vector<bool> on_device(function_.results.size());
    for (size_t i = 0; i < on_device.size(); ++i) {
      on_device[i] = !HostResult(i);
      if (on_device[i]) continue;
      part.results.push_back(i);
      host_.AddResult(function_.results[i].name, HostResult(i), function_.result_type(i));
    }
    KeepResults(function_, on_device);
    for (size_t i = 0; i < function_.arguments.size(); ++i) {
      if (HostTakes(i)) part.arguments.push_back(i);
    }
    SignArguments(part.arguments);
    part.function = &host_;
    part.idle = transfers_.empty() && last_effect_ == kNoNode && part.results.empty();
  }

 private:
  using Splitters = std::vector<std::unique_ptr<Splitter>>;

  // ---- The host function's signature.

  Port AddHostArgument(std::string_view name, DType type, const Shape& shape) {
    const Port argument = host_.AddArgument(name, type);
    argument_shapes_[argument.node] = shape;
    return argument;
  }

  Port HostArgument(NodeId argument) {
    Port& copy = arguments_[argument];
    if (!copy) {
      copy = AddHostArgument(body_[argument].name(), body_[argument].output_type(0),
                             ShapeOf({argument}));
    }
    return copy;
  }

  bool HostTakes(size_t position) const {
    return arguments_.contains(function_.arguments[position]);
  }

  // Empty if the device returns it.
  Port HostResult(size_t position) const {
    const auto found = results_.find(function_.results[position].node);
    return found == results_.end() ? Port() : found->second;
  }

  void SignArguments(absl::Span<const size_t> positions) {
    std::vector<NodeId> arguments;
    for (const Port port : address_) arguments.push_back(port.node);
    for (const size_t i : positions) arguments.push_back(HostArgument(function_.arguments[i]).node);
    host_.arguments = std::move(arguments);
  }

  // ---- Branches and loops.

  // The node keeps what the device needs, and gets a twin, for now in the same body, for the rest.
  void Mirror(NodeId node, Flow& flow) {
    const bool works = HasHostWork(flow, traits_);
    std::vector<bool> invariant(body_[node].num_outputs());
    for (size_t i = 0; i < invariant.size(); ++i) invariant[i] = flow.IsInvariant(i);
    if (works && flow.is_loop()) {
      Function& condition = *flow.bodies[0].function;
      traits_.SendToHost(condition.body, condition.AddResult("predicate", condition.result(0),
                                                             condition.result_type(0)));
    }
    Splitters inner;
    for (Region& region : flow.bodies)
      inner.push_back(std::make_unique<Splitter>(region, program_));

    std::vector<Port> outputs(invariant.size());
    if (works) {
      AddTwin(node, flow, inner, outputs);
    } else {
      for (const auto& splitter : inner) body_.RemoveFunction(splitter->host_.name);
    }
    TrimDeviceHalf(node, flow, *inner.back(), invariant, outputs);
    std::vector<Edge> uses;
    for (const Edge use : body_.uses(node)) {
      if (!use.is_control()) uses.push_back(use);
    }
    for (const Edge& use : uses) {
      body_.MoveSource(use.id, outputs[use.output]);
      shapes_[outputs[use.output]] = (*region_.shapes)[use.source()].shape;
    }
  }

  void AddTwin(NodeId node, const Flow& flow, const Splitters& inner, std::vector<Port>& outputs) {
    Splitter& last = *inner.back();
    std::vector<size_t> taken;
    std::vector<Port> inputs;
    if (flow.first_input() == 1) inputs.push_back(body_.input(node, 0));
    for (size_t i = 0; i < last.function_.arguments.size(); ++i) {
      if (std::ranges::any_of(inner, [&](const auto& one) { return one->HostTakes(i); }) ||
          (flow.is_loop() && last.HostResult(i))) {
        taken.push_back(i);
        inputs.push_back(body_.input(node, flow.first_input() + static_cast<int>(i)));
      }
    }
    std::vector<Function*> functions;
    for (const auto& splitter : inner) {
      splitter->SignArguments(taken);
      functions.push_back(&splitter->host_);
    }
    const std::vector<int> places =
        flow.is_loop() ? SignLoopResults(*inner[0], last, taken) : SignBranchResults(inner);

    const NodeId twin =
        body_.AddNode(Format("{}/host", body_[node].name()),
                      FlowForm(body_, body_[node].form(), flow.kind, functions), inputs);
    if (std::ranges::any_of(inner, [](const auto& one) { return !one->transfers_.empty(); })) {
      body_.SetAttr(twin, kTokenAttr, AttrValue::String(body_[node].name()));
      body_.SetAttr(twin, kHasHostTransferAttr, AttrValue::Bool(true));
    }
    twins_[node] = twin;
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] >= 0) outputs[i] = {twin, places[i]};
    }
    for (const Port input : inputs) {
      if (!traits_[body_[input.node]].is_argument) body_.AddControlEdge(input.node, node);
    }
    body_.RemoveRepeatedControlInputs(node);
  }

  // These two return the twin's output for each of the flow's, or -1.
  static std::vector<int> SignBranchResults(const Splitters& branches) {
    std::vector<int> places(branches[0]->function_.results.size(), -1);
    for (size_t i = 0; i < places.size(); ++i) {
      if (!branches[0]->HostResult(i)) continue;
      places[i] = static_cast<int>(branches[0]->host_.results.size());
      for (const auto& branch : branches) {
        branch->host_.AddResult("result", branch->HostResult(i), branch->function_.result_type(i));
      }
    }
    return places;
  }

  static std::vector<int> SignLoopResults(Splitter& condition, Splitter& loop,
                                          absl::Span<const size_t> taken) {
    condition.host_.AddResult("predicate", condition.HostResult(1),
                              condition.function_.result_type(1));
    KeepResults(condition.function_, {true, false});
    Function& host = loop.host_;
    for (const Port port : loop.address_) host.AddResult("address", port, host.body.type(port));
    std::vector<int> places(loop.function_.results.size(), -1);
    for (const size_t i : taken) {
      Port next = loop.HostResult(i);
      if (next) {
        places[i] = static_cast<int>(host.results.size());
      } else {
        next = loop.HostArgument(loop.function_.arguments[i]);
      }
      host.AddResult("next", next, loop.function_.result_type(i));
    }
    return places;
  }

  void TrimDeviceHalf(NodeId node, Flow& flow, const Splitter& last,
                      const std::vector<bool>& invariant, std::vector<Port>& outputs) {
    std::vector<bool> arguments(last.function_.arguments.size(), false);
    for (const Region& inner : flow.bodies) {
      for (size_t i = 0; i < arguments.size(); ++i) {
        for (const Edge use : inner.body().uses(inner.function->arguments[i])) {
          const bool passes_on = flow.is_loop() && inner.function == &last.function_ &&
                                 use.to == last.function_.results[i].node;
          if (!passes_on) arguments[i] = true;
        }
      }
    }
    std::vector<bool> results(outputs.size());
    for (int i = 0, kept = 0; i < std::ssize(results); ++i) {
      results[i] = !last.HostResult(i) && (!invariant[i] || arguments[i]);
      if (results[i]) outputs[i] = {node, kept++};
    }
    if (flow.is_loop()) arguments = results;
    for (Region& inner : flow.producers()) KeepResults(*inner.function, results);
    for (Region& inner : flow.bodies) KeepArguments(*inner.function, arguments);
    std::vector<Port> inputs = DataInputs(body_, node);
    arguments.insert(arguments.begin(), flow.first_input(), true);
    KeepFlagged(inputs, arguments);
    body_.SetInputs(node, inputs);
    body_.SetForm(node, FlowForm(body_, body_[node].form(), flow.kind, flow.functions()));
  }

  // ---- Steps.

  // What passes between one step and the device.
  struct Exchange {
    std::string key;
    int core = 0;
    std::vector<Port> sent;
    std::vector<DType> sent_types;
    std::vector<Port> returned;
    std::vector<DType> returned_types;
    std::vector<std::pair<EdgeId, int>> takers;  // Of each returned value.
    // The device nodes that are ordered before and after it without taking part.
    std::vector<NodeId> before;
    std::vector<NodeId> after;
  };

  void AssignGroups() {
    constexpr uint32_t kResults = kAutomatic + 1;
    absl::flat_hash_map<std::string_view, uint32_t> ids = {{kAutomaticGroup, kAutomatic}};
    core_of_group_.resize(kResults + 1, 0);
    group_of_ = NodeTable<uint32_t>(body_, kDevice);
    copy_of_ = NodeTable<NodeId>(body_, kNoNode);
    for (const NodeId node : body_.nodes()) {
      const Traits::Row row = traits_[body_[node]];
      if (row.mark == nullptr || row.is_argument) continue;
      const auto [named, is_new] = ids.try_emplace(row.mark->string(), core_of_group_.size());
      if (is_new) {
        const auto core = program_.options.core_of_group.find(named->first);
        core_of_group_.push_back(core == program_.options.core_of_group.end() ? 0 : core->second);
      }
      group_of_[node] = row.is_result ? kResults : named->second;
    }
    for (const auto& [node, twin] : twins_) group_of_[twin] = kTwin;
  }

  bool IsHost(NodeId node) const { return group_of_.covers(node) && group_of_[node] != kDevice; }

  bool HostHas(NodeId node) {
    const Traits::Row row = traits_[body_[node]];
    return row.is_constant ||
           (row.is_argument && (row.mark != nullptr || !region_.device_arguments.contains(node)));
  }

  const Shape& ShapeOf(Port port) const {
    const auto found = shapes_.find(port);
    return found == shapes_.end() ? (*region_.shapes)[port].shape : found->second;
  }

  Exchange Plan(const Step& step) {
    Exchange exchange{.core = core_of_group_[step.group]};
    absl::flat_hash_map<Port, int> returned;
    for (const NodeId member : step.members) {
      for (const Edge edge : body_.inputs(member)) {
        if (IsHost(edge.from)) continue;
        if (edge.is_control() || HostHas(edge.from)) {
          if (edge.is_control() || !body_.inputs(edge.from).empty())
            exchange.before.push_back(edge.from);
        } else if (received_.try_emplace(edge.source()).second) {
          exchange.sent.push_back(edge.source());
          exchange.sent_types.push_back(TypeOf(body_, edge));
        }
      }
      for (const Edge use : body_.uses(member)) {
        if (IsHost(use.to)) continue;
        if (use.is_control()) {
          exchange.after.push_back(use.to);
          continue;
        }
        const auto [value, is_new] = returned.try_emplace(use.source(), exchange.returned.size());
        if (is_new) {
          exchange.returned.push_back(use.source());
          exchange.returned_types.push_back(TypeOf(body_, use));
        }
        exchange.takers.emplace_back(use.id, value->second);
      }
    }
    if (!exchange.sent.empty() || !exchange.returned.empty()) {
      exchange.key =
          Format("host_compute_channel_{}_{}", program_.options.cluster, program_.keys++);
    }
    return exchange;
  }

  void Run(const Step& step) {
    Exchange exchange = Plan(step);
    if (!exchange.sent.empty()) {
      const NodeId receive = AddHostTransfer(exchange, /*to_host=*/true);
      for (int i = 0; i < std::ssize(exchange.sent); ++i)
        received_[exchange.sent[i]] = {receive, i};
    }
    MoveMembers(step);
    const NodeId send = exchange.returned.empty() ? kNoNode : AddHostTransfer(exchange, false);
    if (step.mirrored != kNoNode) {
      // The host's half needs its inputs before either half starts, and has results after both end.
      AddStandIn({.key = exchange.key,
                  .sent = std::exchange(exchange.sent, {}),
                  .sent_types = std::exchange(exchange.sent_types, {}),
                  .before = std::exchange(exchange.before, {})},
                 kNoNode);
      TakeTurn(step.mirrored, body_[step.members[0]].find_attr(kTokenAttr) != nullptr);
    }
    AddStandIn(exchange, send);
  }

  Port OnHost(Port port) {
    if (traits_[body_[port.node]].is_constant && copy_of_[port.node] == kNoNode) {
      Copy(port.node);
      shared_constants_.push_back(port.node);
    }
    if (copy_of_[port.node] != kNoNode) return {copy_of_[port.node], port.index};
    return HostHas(port.node) ? HostArgument(port.node) : received_.at(port);
  }

  NodeId Copy(NodeId node) {
    const NodeId copy = copy_of_[node] = host_.body.CopyNode(body_, node);
    host_.body.SetForm(copy, traits_.Unplaced(body_, body_[node].form()));
    return copy;
  }

  void MoveMembers(const Step& step) {
    std::vector<NodeId> effects;
    for (const NodeId member : step.members) {
      const Traits::Row row = traits_[body_[member]];
      std::vector<Port> inputs = DataInputs(body_, member);
      for (Port& input : inputs) input = OnHost(input);
      if (row.is_result) {
        results_[member] = inputs[0];
        continue;
      }
      if (step.mirrored != kNoNode) {
        const int first = region_.flows.at(step.mirrored).first_input();
        inputs.insert(inputs.begin() + first, address_.begin(), address_.end());
      }
      const NodeId copy = Copy(member);
      host_.body.SetInputs(copy, inputs);
      for (const Edge edge : body_.control_inputs(member)) {
        if (IsHost(edge.from)) host_.body.AddControlEdge(copy_of_[edge.from], copy);
      }
      if (!row.has_effects) continue;
      effects.push_back(copy);
      if (last_effect_ == kNoNode) continue;
      host_.body.AddControlEdge(last_effect_, copy);
      host_.body.RemoveRepeatedControlInputs(copy);
    }
    if (effects.empty()) return;
    last_effect_ = effects.size() == 1 ? effects[0] : AddJoin(host_.body, "effects", effects);
  }

  NodeId AddHostTransfer(const Exchange& exchange, bool to_host) {
    const std::vector<Port>& values = to_host ? exchange.sent : exchange.returned;
    const std::vector<DType>& types = to_host ? exchange.sent_types : exchange.returned_types;
    std::vector<Port> inputs;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!to_host) inputs.push_back(OnHost(values[i]));
      const Shape& shape = ShapeOf(values[i]);
      program_.part.transfers.push_back({ChannelName(exchange.key, to_host, i), to_host, types[i],
                                         shape, MultiplySizes(shape.size(), ByteWidth(types[i]))});
    }
    const std::vector<int>& cores = program_.part.cores;
    inputs.push_back(address_[0]);
    inputs.push_back(address_[1 + (std::ranges::find(cores, exchange.core) - cores.begin())]);
    return transfers_.emplace_back(
        host_.body.AddNode(exchange.key + (to_host ? "/receive" : "/send"),
                           to_host ? "_XlaRecvAtHostV2" : "_XlaSendFromHostV2", inputs,
                           {{to_host ? "Toutputs" : "Tinputs", AttrValue::Types(types)},
                            {"key", AttrValue::String(exchange.key)},
                            {kHasHostTransferAttr, AttrValue::Bool(true)}}));
  }

  // The device node that takes a step's place: a transfer, or a NoOp that only keeps the order.
  void AddStandIn(const Exchange& exchange, NodeId send) {
    const bool transfers = !exchange.sent.empty() || !exchange.returned.empty();
    if (!transfers && exchange.before.empty() &&
        (exchange.after.empty() || last_turn_ == kNoNode)) {
      return;
    }
    const NodeId node =
        transfers ? AddHostCompute(exchange, send) : AddJoin(body_, "host_step", {});
    for (const NodeId before : exchange.before) body_.AddControlEdge(before, node);
    TakeTurn(node, transfers);
    for (const auto& [edge, value] : exchange.takers) body_.MoveSource(edge, {node, value});
    absl::flat_hash_set<NodeId> ordered;
    for (const NodeId after : exchange.after) {
      if (ordered.insert(after).second) body_.AddControlEdge(node, after);
    }
  }

  NodeId AddHostCompute(const Exchange& exchange, NodeId send) {
    std::vector<Shape> shapes;
    for (const Port value : exchange.returned) shapes.push_back(ShapeOf(value));
    std::string_view shape_function;
    if (!std::ranges::all_of(shapes, &Shape::is_static)) {
      shapes.clear();
      shape_function = AddShapeFunction(host_, send, argument_shapes_).name;
    }
    return body_.AddNode(exchange.key, "XlaHostCompute", exchange.sent,
                         {{"Tinputs", AttrValue::Types(exchange.sent_types)},
                          {"Toutputs", AttrValue::Types(exchange.returned_types)},
                          {"ancestors", AttrValue::Strings({})},
                          {"shapes", AttrValue::Shapes(shapes)},
                          {"shape_inference_graph", AttrValue::Function(shape_function)},
                          {"key", AttrValue::String(exchange.key)},
                          {"tpu_core", AttrValue::Int(exchange.core)}});
  }

  // Puts a device node next in the one order of those that deal with the host.
  void TakeTurn(NodeId node, bool has_token) {
    if (last_turn_ != kNoNode) body_.AddControlEdge(last_turn_, node);
    body_.RemoveRepeatedControlInputs(node);
    last_turn_ = node;
    if (!has_token) return;
    body_.SetAttr(node, kTokenAttr, AttrValue::String(body_[node].name()));
    body_.SetAttr(node, kTokenInputsAttr, AttrValue::Strings({token_}));
    token_ = body_[node].name();
    if (body_[node].op() != "XlaHostCompute") transfers_.push_back(copy_of_[twins_.at(node)]);
  }

  void Finish() {
    for (const NodeId node : body_.nodes()) {
      if (IsHost(node)) body_.RemoveNode(node);
    }
    for (const NodeId constant : shared_constants_) {
      if (body_.uses(constant).empty()) body_.RemoveNode(constant);
    }
    std::erase_if(region_.flows, [&](const auto& flow) { return body_[flow.first].removed(); });
    DropRemovedControlResults(function_);
    if (last_turn_ != kNoNode &&
        !std::ranges::contains(function_.control_results, last_turn_, &Function::Result::node)) {
      function_.AddControlResult(last_turn_);
    }
    function_.stateful |= !transfers_.empty();
    TidyBoundary(function_);
    const NodeId sequencer = AddJoin(host_.body, "sequencer", transfers_);
    if (last_effect_ != kNoNode) host_.body.AddControlEdge(last_effect_, sequencer);
    host_.body.RemoveRepeatedControlInputs(sequencer);
    host_.AddControlResult(sequencer);
  }

  Region& region_;
  Program& program_;
  Traits& traits_;
  Function& function_;
  Graph& body_;
  Function& host_;

  // Keyed by the device function's nodes.
  NodeTable<uint32_t> group_of_;
  NodeTable<NodeId> copy_of_;
  absl::flat_hash_map<NodeId, NodeId> twins_;
  absl::flat_hash_map<NodeId, Port> arguments_;
  absl::flat_hash_map<NodeId, Port> results_;
  absl::flat_hash_map<Port, Port> received_;
  absl::flat_hash_map<Port, Shape> shapes_;  // Where a flow's outputs were renumbered.
  std::vector<NodeId> shared_constants_;
  std::vector<int> core_of_group_;
  NodeId last_turn_ = kNoNode;
  std::string_view token_ = kFirstToken;

  // In the host function.
  std::vector<Port> address_;
  absl::flat_hash_map<NodeId, Shape> argument_shapes_;
  std::vector<NodeId> transfers_;  // With the twins that hold some.
  NodeId last_effect_ = kNoNode;
};

}  // namespace

HostPart Split(Region& root, Traits& traits, const SplitOptions& options) {
  HostPart part{.cores = {0}};
  for (const auto& [group, core] : options.core_of_group) part.cores.push_back(core);
  std::ranges::sort(part.cores);
  part.cores.erase(std::unique(part.cores.begin(), part.cores.end()), part.cores.end());
  Program program{traits, options, part};
  Splitter(root, program).FinishRoot();
  return part;
}

}  // namespace trestle::outside

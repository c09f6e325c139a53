// A host node that needs nothing from the device runs before it, and one that the device needs
// nothing from runs after it. Each replica gets a copy of them, as plain nodes on its host.
#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/edit.h"
#include "passes/tpu/cluster.h"
#include "trestle/graph/walk.h"

namespace trestle::tpu {
namespace {

using outside::Extent;

class Extractor {
 public:
  Extractor(Program& program, Cluster& cluster)
      : traits_(program.traits),
        cluster_(cluster),
        graph_(*cluster.graph),
        function_(*cluster.function),
        body_(function_.body),
        order_(TopologicalOrder(body_)) {}

  void Run() {
    ExtractHead();
    ReturnFromHost();
    ExtractTail();
    ForwardResults(cluster_);
    for (const NodeId constant : copied_constants_) {
      if (!body_[constant].removed() && body_.uses(constant).empty()) body_.RemoveNode(constant);
    }
    DropRemovedControlResults(function_);
    std::erase_if(cluster_.root.flows,
                  [&](const auto& flow) { return body_[flow.first].removed(); });
  }

 private:
  using Copies = absl::flat_hash_map<NodeId, NodeId>;

  bool IsHostOp(NodeId node) {
    const outside::Traits::Row row = traits_[body_[node]];
    return row.mark != nullptr && !row.is_argument && !row.is_result;
  }
  bool IsConstant(NodeId node) const { return body_[node].op() == "Const"; }
  bool HasEffects(NodeId node) { return traits_[body_[node]].has_effects; }

  void ExtractHead() {
    NodeTable<const Input*> input_of(body_, nullptr);
    for (size_t i = 0; i < cluster_.inputs.size(); ++i) {
      const Input& input = cluster_.inputs[i];
      if (input.variable == kNoVariable && input.partition == nullptr) {
        input_of[function_.arguments[i]] = &input;
      }
    }
    NodeSet in_head(body_, false);
    NodeSet after_effect(body_, false);  // Of one that stays behind, or being one.
    std::vector<NodeId> head;
    for (const NodeId node : order_) {
      bool waits = false;
      bool moves = IsHostOp(node) && !IsConstant(node);
      for (const Edge edge : body_.inputs(node)) {
        waits |= after_effect[edge.from];
        moves = moves && (edge.is_control() || in_head[edge.from] ||
                          input_of[edge.from] != nullptr || IsConstant(edge.from));
      }
      in_head[node] = moves && !waits;
      after_effect[node] = waits || (!moves && HasEffects(node));
      if (in_head[node]) head.push_back(node);
    }
    if (head.empty()) return;
    std::vector<Copies> copies;
    for (int replica = 0; replica < cluster_.replicas; ++replica) {
      copies.push_back(Copy(head, replica, cluster_.start, cluster_.ready,
                            [&](Port port) { return input_of[port.node]->at(replica); }));
    }
    absl::flat_hash_map<Port, Port> arguments;
    for (const NodeId node : head) {
      for (const Edge use : body_.uses(node)) {
        if (use.is_control() || in_head[use.to]) continue;
        Port& argument = arguments[use.source()];
        if (!argument) argument = AddInput(use.source(), TypeOf(body_, use), copies);
        body_.MoveSource(use.id, argument);
      }
    }
    for (const NodeId node : head) body_.RemoveNode(node);
  }

  Port AddInput(Port value, DType type, absl::Span<const Copies> copies) {
    Input input{.kind = Input::Kind::kPerReplica, .fact = (*cluster_.root.shapes)[value]};
    for (const Copies& of_replica : copies)
      input.ports.push_back({of_replica.at(value.node), value.index});
    cluster_.inputs.push_back(std::move(input));
    const Port argument = function_.AddArgument(body_[value.node].name(), type);
    const Extent extent = cluster_.extents[value];
    if (!outside::CanCross(type) || extent == Extent::kFromData) {
      traits_.SendToHost(body_, argument.node);
    } else if (extent == Extent::kFromArguments) {
      cluster_.root.device_arguments.insert(argument.node);
    }
    return argument;
  }

  // A result that the host makes need not visit the device.
  void ReturnFromHost() {
    for (size_t i = 0; i < cluster_.outputs.size(); ++i) {
      const NodeId result = function_.results[i].node;
      if (cluster_.outputs[i].is_plain()) {
        if (MadeOnHost(cluster_.root, traits_, function_.result(i)))
          traits_.SendToHost(body_, result);
      } else if (traits_.OnHost(body_[result])) {
        Diagnostic obstacle = body_.Blame(
            function_.result(i).node, Cause::kDynamicShape,
            "the device must write this to a variable, or cut it into pieces, but it is made on "
            "the host with a shape that depends on data");
        obstacle.remedy = "give the value a static shape, with tf.ensure_shape or by padding";
        throw Error(std::move(obstacle));
      }
    }
  }

  std::vector<NodeId> FindTail() {
    NodeSet in_tail(body_, false);
    NodeSet before_effect(body_, false);  // Of one that stays behind, or being one.
    for (size_t i = 0; i < cluster_.outputs.size(); ++i) {
      const NodeId result = function_.results[i].node;
      in_tail[result] = traits_.OnHost(body_[result]);
      before_effect[result] = cluster_.outputs[i].variable != kNoVariable;
    }
    std::vector<NodeId> tail;
    for (size_t i = order_.size(); i-- > 0;) {
      const NodeId node = order_[i];
      if (body_[node].removed() || traits_[body_[node]].is_result) continue;
      bool awaited = false;
      bool moves = IsHostOp(node) && !IsConstant(node);
      for (const Edge use : body_.uses(node)) {
        awaited |= before_effect[use.to];
        moves = moves && (use.is_control() || in_tail[use.to]);
      }
      in_tail[node] = moves && !awaited;
      before_effect[node] = awaited || (!moves && HasEffects(node));
      if (in_tail[node]) tail.push_back(node);
    }
    std::ranges::reverse(tail);
    return tail;
  }

  void ExtractTail() {
    const std::vector<NodeId> tail = FindTail();
    if (tail.empty()) return;
    const size_t old_results = cluster_.outputs.size();
    std::vector<bool> kept(old_results, true);
    absl::flat_hash_map<Port, size_t> exported;
    for (int replica = 0; replica < cluster_.replicas; ++replica) {
      const Copies copies = Copy(tail, replica, cluster_.finished, cluster_.done, [&](Port port) {
        const auto [output, is_new] = exported.try_emplace(port, cluster_.outputs.size());
        if (is_new) AddOutput(port);
        return Port{cluster_.outputs[output->second].sinks[replica].node};
      });
      for (size_t i = 0; i < old_results; ++i) {
        const Port value = function_.result(i);
        if (!copies.contains(value.node) || IsConstant(value.node)) continue;
        kept[i] = false;
        for (const Output::Sink& sink : cluster_.outputs[i].sinks) {
          if (sink.replica == replica)
            graph_.SetInput(sink.node, 0, {copies.at(value.node), value.index});
        }
      }
    }
    kept.resize(cluster_.outputs.size(), true);
    KeepResults(function_, kept);
    KeepFlagged(cluster_.outputs, kept);
    // What ran because the tail waited for it must still run.
    const NodeId awaited = AddJoin(body_, "before_tail", {});
    for (const NodeId node : tail) {
      for (const Edge edge : body_.inputs(node)) {
        if (edge.is_control() || !body_.control_inputs(edge.from).empty()) {
          body_.AddControlEdge(edge.from, awaited);
        }
      }
    }
    for (const NodeId node : tail) body_.RemoveNode(node);
    body_.RemoveRepeatedControlInputs(awaited);
    function_.AddControlResult(awaited);
  }

  void AddOutput(Port value) {
    const std::string_view name = body_[value.node].name();
    DType type = DType::kInvalid;
    for (const Edge use : body_.uses(value.node)) {
      if (use.output == value.index) type = TypeOf(body_, use);
      if (type != DType::kInvalid) break;
    }
    const bool on_host = MadeOnHost(cluster_.root, traits_, value);
    const NodeId result = function_.AddResult(name, value, type);
    if (on_host) traits_.SendToHost(body_, result);
    Output output{.shape = (*cluster_.root.shapes)[value].shape};
    for (int replica = 0; replica < cluster_.replicas; ++replica) {
      output.sinks.push_back(
          {cluster_.AddSink(cluster_.NodeName(name, replica), type, cluster_.finished), replica});
    }
    cluster_.outputs.push_back(std::move(output));
  }

  // Copies the nodes, and the constants that they take, to run between `first` and `last`. Their
  // side effects come one after another, since the device nodes that ordered them are not copied.
  Copies Copy(absl::Span<const NodeId> nodes, int replica, NodeId first, NodeId last,
              absl::FunctionRef<Port(Port)> outer_value) {
    Copies copies;
    const auto add = [&](NodeId node) {
      const std::string_view name = body_[node].name();
      const NodeId copy = copies[node] = graph_.CopyNode(
          body_, node,
          cluster_.replicas == 1 ? std::string(name) : cluster_.NodeName(name, replica));
      graph_.SetForm(copy, traits_.Unplaced(graph_, body_[node].form()));
      graph_.SetDevice(copy, cluster_.core(replica).host);
      graph_.AddControlEdge(first, copy);
      return copy;
    };
    NodeId effect = kNoNode;
    for (const NodeId node : nodes) {
      const NodeId copy = add(node);
      for (const Edge edge : body_.inputs(node)) {
        if (!edge.is_control() && IsConstant(edge.from) && !copies.contains(edge.from)) {
          add(edge.from);
          copied_constants_.push_back(edge.from);
        }
        const auto source = copies.find(edge.from);
        if (!edge.is_control()) {
          graph_.SetInput(copy, edge.input,
                          source == copies.end() ? outer_value(edge.source())
                                                 : Port{source->second, edge.output});
        } else if (source != copies.end()) {
          graph_.AddControlEdge(source->second, copy);
        }
      }
      if (!HasEffects(node)) continue;
      if (effect != kNoNode) graph_.AddControlEdge(effect, copy);
      graph_.RemoveRepeatedControlInputs(copy);
      effect = copy;
    }
    if (effect != kNoNode) graph_.AddControlEdge(effect, last);
    return copies;
  }

  outside::Traits& traits_;
  Cluster& cluster_;
  Graph& graph_;
  Function& function_;
  Graph& body_;
  std::vector<NodeId> order_;
  std::vector<NodeId> copied_constants_;
};

}  // namespace

void ExtractHeadAndTail(Program& program, Cluster& cluster) {
  if (!cluster.uses_host) return;
  Extractor(program, cluster).Run();
}

}  // namespace trestle::tpu

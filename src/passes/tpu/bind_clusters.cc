// Takes a cluster's call, and the replication ops around it, out of the enclosing graph.
#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/resources.h"
#include "base/attribute_names.h"
#include "base/wire.h"
#include "passes/edit.h"
#include "passes/markers.h"
#include "passes/tpu/cluster.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"
#include "trestle/tpu.pb.h"

namespace trestle::tpu {
namespace {

[[noreturn]] void Refuse(const Graph& graph, NodeId node, std::string message) {
  throw Error(graph.Blame(node, Cause::kInvalid, std::move(message)));
}

bool IsPacked(const Node& node) { return FindFlag(node.form().attrs, "is_packed").value_or(false); }

class OutputBinder {
 public:
  explicit OutputBinder(Cluster& cluster) : cluster_(cluster), graph_(*cluster.graph) {}

  void Run() {
    std::vector<Edge> uses;
    for (const Edge use : graph_.uses(cluster_.done)) {
      if (!use.is_control()) uses.push_back(use);
    }
    for (const Edge& use : uses) {
      Output& output = cluster_.outputs[use.output];
      if (graph_[use.to].op() == "TPUReplicatedOutput") {
        Expand(output, use.to, cluster_.replicas, "replicas",
               [&](const Edge& inner) { Deliver(output, inner, inner.output); });
      } else if (cluster_.replicas == 1) {
        Deliver(output, use, 0);
      } else {
        Refuse(graph_, use.to,
               Format("it takes a value of the {} replicas of {} without a TPUReplicatedOutput",
                      cluster_.replicas, cluster_.name));
      }
    }
  }

 private:
  // Removes a node that has one output for each replica or core, after handing on its uses.
  void Expand(Output& output, NodeId node, int count, std::string_view of,
              absl::FunctionRef<void(const Edge&)> deliver) {
    VerifyNode(graph_, node);
    if (graph_[node].num_outputs() != count) {
      Refuse(graph_, node,
             Format("it has {} outputs, but {} has {} {}", graph_[node].num_outputs(),
                    cluster_.name, count, of));
    }
    const size_t first_sink = output.sinks.size();
    for (const Edge use : graph_.uses(node)) {
      if (use.is_control()) {
        graph_.MoveSource(use.id, {cluster_.done});
      } else {
        if (verified_.insert(use.to).second) VerifyNode(graph_, use.to);
        deliver(use);
      }
    }
    for (const Edge edge : graph_.control_inputs(node)) {
      if (edge.from == cluster_.done) continue;
      for (size_t i = first_sink; i < output.sinks.size(); ++i) {
        graph_.AddControlEdge(edge.from, output.sinks[i].node);
      }
    }
    graph_.RemoveNode(node);
  }

  void Deliver(Output& output, const Edge& use, int replica) {
    if (!graph_[use.to].op().starts_with("TPUPartitionedOutput")) {
      Connect(output, use, replica, Output::kWhole);
      return;
    }
    output.partition = &graph_[use.to].form();
    Expand(output, use.to, cluster_.cores, "cores for each replica",
           [&](const Edge& inner) { Connect(output, inner, replica, inner.output); });
  }

  void Connect(Output& output, const Edge& use, int replica, int piece) {
    const auto [sink, is_new] = sinks_.try_emplace(use.source());
    if (is_new) {
      sink->second = cluster_.AddSink(Format("{}/{}", graph_[use.from].name(), use.output),
                                      graph_.type(use.source()), cluster_.done);
      output.sinks.push_back({sink->second, replica, piece});
    }
    graph_.MoveSource(use.id, {sink->second});
  }

  Cluster& cluster_;
  absl::flat_hash_set<NodeId> verified_;  // A sum over all replicas is met once for each.
  Graph& graph_;
  absl::flat_hash_map<Port, NodeId> sinks_;
};

class InputBinder {
 public:
  InputBinder(Cluster& cluster, const absl::flat_hash_set<NodeId>& fed)
      : cluster_(cluster), graph_(*cluster.graph), function_(*cluster.function), fed_(fed) {}

  void Run() {
    const NodeId call = cluster_.done;
    cluster_.start = AddJoin(graph_, Format("{}/start", function_.name), {cluster_.pivot});
    std::vector<bool> kept(cluster_.inputs.size());
    for (const Edge edge : graph_.inputs(call)) {
      if (edge.is_control()) {
        graph_.AddControlEdge(edge.from, cluster_.start);
        graph_.RemoveEdge(edge.id);
      } else {
        Trace(cluster_.inputs[edge.input], edge.source());
      }
    }
    ApplyPaddingMaps();
    for (size_t i = 0; i < kept.size(); ++i) kept[i] = !Sink(i) && !MergeAlias(i);
    KeepArguments(function_, kept);
    KeepFlagged(cluster_.inputs, kept);

    graph_.RemoveRepeatedControlInputs(cluster_.start);
    cluster_.ready = AddJoin(graph_, Format("{}/ready", function_.name), {cluster_.start});
    cluster_.finished = AddJoin(graph_, Format("{}/finished", function_.name), {cluster_.ready});
    graph_.SetInputs(call, {});
    graph_.SetForm(call, graph_.MakeForm("NoOp", Attrs()));
    graph_.AddControlEdge(cluster_.finished, call);
  }

 private:
  void Trace(Input& input, Port port) {
    input.ports = {port};
    bool replicated = false;
    for (;;) {
      const Node& first = graph_[input.ports[0].node];
      if (!replicated && first.op() == "TPUReplicatedInput") {
        replicated = true;
        SpreadOverReplicas(input);
      } else if (input.partition == nullptr && first.op().starts_with("TPUPartitionedInput")) {
        SpreadOverCores(input);
      } else {
        break;
      }
    }
    if (std::equal(input.ports.begin() + input.pieces, input.ports.end(), input.ports.begin())) {
      input.ports.resize(input.pieces);
    }
    if (input.kind == Input::Kind::kBroadcast && graph_[port.node].op() == "GuaranteeConst") {
      input.kind = Input::Kind::kGuaranteed;
    }
    for (const Port source : input.ports) {
      if (IsReplicationOp(graph_[source.node].op())) {
        Refuse(graph_, source.node,
               "a cluster uses it, but it has no place among a cluster's inputs");
      }
      // Variables are read only once all that leads to the cluster has run.
      if (!graph_.inputs(source.node).empty()) graph_.AddControlEdge(source.node, cluster_.start);
    }
  }

  // Checks a node that has one input for each replica or core, and returns that input.
  Port Unwrap(NodeId node, const Node& like, int count, std::string_view of, int position) {
    const Node& wrapper = graph_[node];
    if (position == 0) {
      VerifyNode(graph_, node);
      if (wrapper.op() != like.op()) Refuse(graph_, node, Format("it should be a {}", like.op()));
      if (wrapper.num_inputs() != (IsPacked(wrapper) ? 1 : count)) {
        Refuse(graph_, node,
               IsPacked(wrapper) ? Format("it is packed, but has {} inputs", wrapper.num_inputs())
                                 : Format("it has {} inputs, but {} has {} {}",
                                          wrapper.num_inputs(), cluster_.name, count, of));
      }
      for (const Edge edge : graph_.control_inputs(node)) {
        graph_.AddControlEdge(edge.from, cluster_.start);
      }
    }
    return graph_.input(node, IsPacked(wrapper) ? 0 : position);
  }

  void SpreadOverReplicas(Input& input) {
    const Node& first = graph_[input.ports[0].node];
    const auto wrappers = std::exchange(input.ports, {});
    for (int replica = 0; replica < cluster_.replicas; ++replica) {
      for (const Port wrapper : wrappers) {
        input.ports.push_back(Unwrap(wrapper.node, first, cluster_.replicas, "replicas", replica));
      }
    }
    input.kind = IsPacked(first) ? Input::Kind::kPacked : Input::Kind::kPerReplica;
    input.mirrored = first.attr("is_mirrored_variable").boolean();
    input.index = first.attr("index").integer();
  }

  void SpreadOverCores(Input& input) {
    const Node& first = graph_[input.ports[0].node];
    for (const Port wrapper : std::exchange(input.ports, {})) {
      for (int core = 0; core < cluster_.cores; ++core) {
        input.ports.push_back(
            Unwrap(wrapper.node, first, cluster_.cores, "cores for each replica", core));
      }
    }
    input.pieces = cluster_.cores;
    input.partition = &first.form();
  }

  void ReplaceArgument(size_t position, Port value) {
    function_.body.ReplaceUses(function_.arguments[position], {value}, kNoNode);
  }

  // An old way to say that an axis of one input has the size that another holds.
  void ApplyPaddingMaps() {
    Graph& body = function_.body;
    const auto argument = [&](int64_t index) {
      const auto found = std::ranges::find(cluster_.inputs, index, &Input::index);
      Require(index >= 0 && found != cluster_.inputs.end(),
              "the padding_map of {} names input {}, but no TPUReplicatedInput has that index",
              cluster_.name, index);
      return Port{function_.arguments[found - cluster_.inputs.begin()]};
    };
    for (const std::string_view bytes : cluster_.option("padding_map").strings()) {
      const auto field = [&](int number) {
        return wire::Parsing("a PaddingMap", [&] { return wire::FindInteger(bytes, number); });
      };
      const Port padded = argument(field(proto::PaddingMap::kArgIndexFieldNumber));
      const Port axis = AddConstant(
          body, "padded_axis",
          Tensor::OfInts(DType::kI32, {}, {field(proto::PaddingMap::kShapeIndexFieldNumber)}));
      const NodeId sized = body.AddNode(
          "real_size", "XlaSetDynamicDimensionSize",
          {Port(), axis, argument(field(proto::PaddingMap::kPaddingArgIndexFieldNumber))},
          {{"T", AttrValue::Type(body.type(padded))}});
      body.ReplaceUses(padded.node, {Port{sized}}, kNoNode);
      body.SetInput(sized, 0, padded);
    }
  }

  // A constant moves into the function, where a lowering may need its value.
  bool Sink(size_t position) {
    const Input& input = cluster_.inputs[position];
    if (input.ports.size() != 1 || input.kind == Input::Kind::kGuaranteed ||
        fed_.contains(input.ports[0].node)) {
      return false;
    }
    Graph& body = function_.body;
    const NodeId source = input.ports[0].node;
    if (graph_[source].op() == "Const") {
      const NodeId copy = body.CopyNode(graph_, source);
      body.SetForm(copy, FormWithout(body, body[copy].form(),
                                     {kColocationAttr, kOutsideCompilationAttr}, ""));
      ReplaceArgument(position, {copy});
    } else if (input.value) {
      ReplaceArgument(position, AddConstant(body, graph_[source].name(), *input.value));
    } else {
      return false;
    }
    return true;
  }

  // Two arguments that are one variable must see each other's writes.
  bool MergeAlias(size_t position) {
    if (function_.argument_type(position) != DType::kResource) return false;
    std::string handles;
    for (const Port port : cluster_.inputs[position].ports) {
      handles.append(VariableKey(graph_, port)).push_back('\0');
    }
    const auto [first, is_new] = positions_.try_emplace(std::move(handles), position);
    if (!is_new) ReplaceArgument(position, {function_.arguments[first->second]});
    return !is_new;
  }

  Cluster& cluster_;
  Graph& graph_;
  Function& function_;
  const absl::flat_hash_set<NodeId>& fed_;
  absl::flat_hash_map<std::string, size_t> positions_;
};

// tpu.replicate hands out an Identity of each result, and so hides it from a TPUPartitionedOutput.
void SkipIdentitiesBeforePartitions(Graph& graph, const absl::flat_hash_set<NodeId>& named) {
  for (const NodeId node : graph.nodes()) {
    if (!graph[node].op().starts_with("TPUPartitionedOutput")) continue;
    VerifyNode(graph, node);
    if (graph[BehindIdentities(graph, graph.input(node, 0)).node].op() != "TPUReplicatedOutput")
      continue;
    for (NodeId at = graph.input(node, 0).node; graph[at].op() == "Identity";
         at = graph.input(node, 0).node) {
      for (const Edge edge : graph.control_inputs(at)) graph.AddControlEdge(edge.from, node);
      graph.SetInput(node, 0, graph.input(at, 0));
      if (graph.uses(at).empty() && !named.contains(at)) graph.RemoveNode(at);
    }
  }
}

// What remains of them has no use, or has one that is outside every cluster.
void RemoveReplicationOps(Graph& graph) {
  NodeSet left(graph, false);
  for (const NodeId node : graph.nodes()) left[node] = IsReplicationOp(graph[node].op());
  std::vector<NodeId> order = TopologicalOrder(graph, left);
  std::ranges::reverse(order);
  for (const NodeId node : order) {
    bool has_data_use = false;
    for (const Edge use : graph.uses(node)) has_data_use |= !use.is_control();
    if (graph.uses(node).empty()) {
      graph.RemoveNode(node);
    } else if (!has_data_use) {
      TurnIntoJoin(graph, node);
    } else if (graph[node].op() == "TPUReplicatedInput" && graph[node].num_inputs() == 1) {
      TurnIntoIdentity(graph, node, graph.input(node, 0), graph[node].output_type(0));
    } else {
      Refuse(graph, node, "it is used, but does not lead into or out of a TPU cluster");
    }
  }
}

}  // namespace

void BindClusters(Program& program) {
  for (const HostBody& body : program.bodies) {
    if (body.clusters.empty()) continue;
    Graph& graph = *body.clusters[0]->graph;
    absl::flat_hash_set<NodeId> fed;
    absl::flat_hash_set<NodeId> fetched;
    if (&graph == &program.graph) {
      for (const std::string& fetch : program.options.interface.fetches) {
        fetched.insert(FetchedNode(graph, fetch));
      }
      for (const Interface::Feed& feed : program.options.interface.feeds) {
        fed.insert(graph.FindTensor(feed.tensor).node);
      }
    }
    SkipIdentitiesBeforePartitions(graph, fetched);
    // Outputs first, since one cluster's may be another's inputs.
    for (Cluster* cluster : body.clusters) OutputBinder(*cluster).Run();
    for (Cluster* cluster : body.clusters) InputBinder(*cluster, fed).Run();
    RemoveReplicationOps(graph);
    if (&graph == &program.graph) continue;
    Function& function = graph.EditFunction(graph.function_name());
    function.stateful = true;
    DropRemovedControlResults(function);
  }
}

void ForwardResults(Cluster& cluster) {
  Function& function = *cluster.function;
  NodeTable<const Input*> input_of(function.body, nullptr);
  for (size_t i = 0; i < cluster.inputs.size(); ++i)
    input_of[function.arguments[i]] = &cluster.inputs[i];
  std::vector<bool> kept(cluster.outputs.size(), true);
  for (size_t i = 0; i < kept.size(); ++i) {
    const Input* input = input_of[function.result(i).node];
    if (input == nullptr || input->variable != kNoVariable || input->partition != nullptr ||
        !cluster.outputs[i].is_plain()) {
      continue;
    }
    kept[i] = false;
    for (const Output::Sink& sink : cluster.outputs[i].sinks) {
      cluster.graph->SetInput(sink.node, 0, input->at(sink.replica));
    }
  }
  KeepResults(function, kept);
  KeepFlagged(cluster.outputs, kept);
}

}  // namespace trestle::tpu

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/edit.h"
#include "passes/tpu/cluster.h"
#include "passes/tpu/tiles.h"
#include "trestle/graph/device.h"

namespace trestle::tpu {
namespace {

constexpr int kStatus = 0;
constexpr int kFirstKey = 1;

bool HasChecks(const Function* host, outside::Traits& traits) {
  const auto is_check = [](const outside::Traits::Row& row) { return row.is_check; };
  return host != nullptr && traits.FindBelow(*host, is_check) != nullptr;
}

class Launcher {
 public:
  Launcher(Program& program, Cluster& cluster)
      : cluster_(cluster),
        graph_(*cluster.graph),
        function_(*cluster.function),
        // A failed check on the host must find the variables as they were.
        may_update_in_place_(!HasChecks(cluster.host.function, program.traits)),
        in_place_(cluster.variables.size(), false),
        result_of_(cluster.variables.size(), -1),
        shared_(cluster.inputs.size()) {}

  void Run() {
    for (const Input& input : cluster_.inputs) {
      if (input.variable != kNoVariable) in_place_[input.variable] = MayStayInPlace(input);
    }
    for (int i = 0; i < std::ssize(cluster_.outputs); ++i) {
      if (cluster_.outputs[i].variable != kNoVariable) result_of_[cluster_.outputs[i].variable] = i;
    }
    executed_ = AddJoin(graph_, Format("{}/executed", function_.name), {});
    graph_.AddControlEdge(executed_, cluster_.finished);
    std::vector<Operands> operands;
    for (int replica = 0; replica < cluster_.replicas; ++replica)
      operands.push_back(OperandsOf(replica));
    AddCompile(operands[0]);
    std::vector<Results> results;
    for (int replica = 0; replica < cluster_.replicas; ++replica) {
      Results& of_replica = results.emplace_back(cluster_.outputs.size() * cluster_.cores);
      for (int core = 0; core < cluster_.cores; ++core)
        AddExecute(replica, core, operands[replica], of_replica);
    }
    for (size_t i = 0; i < cluster_.outputs.size(); ++i) Deliver(i, results);
    if (cluster_.host.function != nullptr) AddHostCalls();
  }

 private:
  struct Operand {
    Port whole;                           // Empty if it comes in pieces.
    absl::InlinedVector<Port, 1> pieces;  // For each core; empty on those that do not take it.
  };
  using Operands = std::vector<Operand>;
  using Results = std::vector<Port>;  // By result, then by core.

  // ---- Variables.

  // A handle that stands for another variable on each device.
  bool IsComposite(Port handle) const {
    return graph_[BehindIdentities(graph_, handle).node].find_attr("_composite_device") != nullptr;
  }

  bool LivesOn(Port handle, const std::string& tpu) {
    const std::string_view device = graph_[BehindIdentities(graph_, handle).node].device();
    const auto [lives, is_new] = lives_on_.try_emplace({device, tpu});
    if (is_new && !device.empty()) {
      const DeviceName name = DeviceName::Parse(device);
      lives->second = name.type == "TPU" && name.id && name.CompatibleWith(DeviceName::Parse(tpu));
    }
    return lives->second;
  }

  bool IsOwnedByEachReplica(const Input& variable) const {
    return cluster_.replicas == 1 || variable.differs_by_replica() || IsComposite(variable.at(0));
  }

  bool MayStayInPlace(const Input& variable) {
    if (!may_update_in_place_ || variable.pieces != cluster_.cores ||
        !IsOwnedByEachReplica(variable)) {
      return false;
    }
    for (int replica = 0; replica < cluster_.replicas; ++replica) {
      for (int core = 0; core < cluster_.cores; ++core) {
        const Port handle = variable.at(replica, core);
        if (!LivesOn(handle, cluster_.core(replica, core).tpu) && !IsComposite(handle))
          return false;
      }
    }
    return true;
  }

  NodeId AddVariableOp(std::string_view op, DType type, const Input& variable, int replica,
                       int piece, Port value = {}) {
    const Port handle = variable.at(replica, piece);
    // Otherwise it goes where the variable is.
    const std::string_view device =
        IsComposite(handle) ? std::string_view(cluster_.core(replica, piece).tpu) : "";
    const Form*& form = variable_forms_[{op, type, device}];
    if (form == nullptr) form = &graph_.MakeForm(op, {{"dtype", AttrValue::Type(type)}}, device);
    name_.assign(graph_[handle.node].name()).append("/").append(op);
    const Port inputs[] = {handle, value};
    const NodeId node = graph_.AddNode(name_, *form, absl::MakeSpan(inputs, value ? 2 : 1));
    graph_.AddControlEdge(value ? executed_ : cluster_.ready, node);
    return node;
  }

  // ---- Arguments.

  Tiler TilerFor(std::string_view name, int replica, DType type, const Shape& shape,
                 const Sharding& sharding) {
    return {graph_,
            cluster_.NodeName(name, replica),
            cluster_.core(replica).host,
            cluster_.ready,
            type,
            shape,
            sharding.tiles};
  }

  Operands OperandsOf(int replica) {
    Operands operands(cluster_.inputs.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      const Input& input = cluster_.inputs[i];
      const bool own =
          input.variable == kNoVariable ? input.differs_by_replica() : IsOwnedByEachReplica(input);
      operands[i] = own || replica == 0 ? OperandFor(i, replica) : shared_[i];
      if (!own && replica == 0) shared_[i] = operands[i];
    }
    return operands;
  }

  Operand OperandFor(size_t position, int replica) {
    const Input& input = cluster_.inputs[position];
    const DType type = function_.argument_type(position);
    const auto value = [&](int piece) {
      if (input.variable == kNoVariable || in_place_[input.variable])
        return input.at(replica, piece);
      return Port{AddVariableOp("ReadVariableOp", type, input, replica, piece)};
    };
    Operand operand;
    if (input.pieces > 1) {
      for (int core = 0; core < cluster_.cores; ++core) operand.pieces.push_back(value(core));
      return operand;
    }
    operand.whole = value(0);
    std::vector<Port> tiles;
    if (input.kind != Input::Kind::kGuaranteed && !input.sharding->tiles.empty()) {
      const std::string_view name = function_.body[function_.arguments[position]].name();
      tiles = TilerFor(name, replica, type, input.fact.shape, *input.sharding).Cut(operand.whole);
    }
    for (const int tile : input.sharding->tile_of_core) {
      const bool absent = tile == Sharding::kAbsent || input.kind == Input::Kind::kGuaranteed;
      operand.pieces.push_back(absent ? Port() : tiles.empty() ? operand.whole : tiles[tile]);
    }
    return operand;
  }

  // ---- Compiling and executing.

  Port RunTimeShape(size_t position, const Operand& operand) {
    const Input& input = cluster_.inputs[position];
    if (!operand.whole) {
      throw Error(graph_.Blame(
          input.at(0).node, Cause::kDynamicShape,
          Format("a partitioned input needs a static shape, but has {}", input.fact.shape)));
    }
    const bool is_handle = input.variable != kNoVariable && in_place_[input.variable];
    const NodeId shape =
        graph_.AddNode(Format("{}/shape", function_.name), is_handle ? "VariableShape" : "Shape",
                       {operand.whole}, {{"out_type", AttrValue::Type(DType::kI64)}});
    if (is_handle) {
      graph_.AddControlEdge(cluster_.ready, shape);
    } else {
      graph_.SetAttr(shape, "T", AttrValue::Type(function_.argument_type(position)));
    }
    return {shape};
  }

  void AddCompile(const Operands& operands) {
    std::vector<Port> inputs;
    std::vector<DType> constant_types;
    // Guaranteed constants are the last arguments, and so come after the shapes.
    for (size_t i = 0; i < operands.size(); ++i) {
      if (cluster_.inputs[i].kind == Input::Kind::kGuaranteed) {
        inputs.push_back(operands[i].whole);
        constant_types.push_back(function_.argument_type(i));
      } else if (!cluster_.inputs[i].fact.shape.is_static()) {
        inputs.push_back(RunTimeShape(i, operands[i]));
      }
    }
    compile_ = graph_.AddNode(
        Format("{}/compile", function_.name), "TPUCompile", inputs,
        {{"function", AttrValue::Function(function_.name)},
         {"metadata", AttrValue::String(CompileMetadata(cluster_))},
         {"num_computations", AttrValue::Int(cluster_.cores)},
         {"NumDynamicShapes", AttrValue::Int(std::ssize(inputs) - std::ssize(constant_types))},
         {"Tguaranteed_constants", AttrValue::Types(constant_types)}},
        cluster_.compile_host);
    // It waits for no input that it does not need, so that fetching the status runs nothing else.
    graph_.AddControlEdge(cluster_.pivot, compile_);
    const NodeId succeeded =
        graph_.AddNode(Format("{}/compiled", function_.name), "TPUCompileSucceededAssert",
                       {Port{compile_, kStatus}}, {}, cluster_.compile_host);
    launch_ = AddJoin(graph_, Format("{}/launch", function_.name), {succeeded, cluster_.ready});
    for (const NodeId status : cluster_.statuses) {
      TurnIntoIdentity(graph_, status, {compile_, kStatus}, DType::kString);
    }
  }

  void AddExecute(int replica, int core, const Operands& operands, Results& results) {
    // A core's program has only the arguments and the results that are on that core.
    std::vector<int64_t> position(cluster_.outputs.size(), -1);
    std::vector<size_t> returned;
    std::vector<DType> result_types;
    int64_t count = 0;
    for (size_t i = 0; i < position.size(); ++i) {
      const Output& output = cluster_.outputs[i];
      if (output.sharding->tile_of_core[core] == Sharding::kAbsent) continue;
      position[i] = count++;
      if (output.variable != kNoVariable && in_place_[output.variable]) continue;
      returned.push_back(i);
      result_types.push_back(function_.result_type(i));
    }
    std::vector<Port> inputs;
    std::vector<DType> input_types;
    Dims reads;
    Dims updates;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i].pieces[core]) continue;
      const int variable = cluster_.inputs[i].variable;
      const bool is_handle = variable != kNoVariable && in_place_[variable];
      if (is_handle) {
        reads.push_back(std::ssize(inputs));
        updates.push_back(result_of_[variable] < 0 ? -1 : position[result_of_[variable]]);
      }
      inputs.push_back(operands[i].pieces[core]);
      input_types.push_back(is_handle ? DType::kResource : function_.argument_type(i));
    }
    inputs.push_back({compile_, kFirstKey + core});

    std::vector<const Attr*> attrs = {&graph_.MakeAttr("Targs", AttrValue::Types(input_types)),
                                      &graph_.MakeAttr("Tresults", AttrValue::Types(result_types))};
    if (!reads.empty()) {
      attrs.push_back(&graph_.MakeAttr("device_var_reads_indices", AttrValue::Integers(reads)));
      attrs.push_back(&graph_.MakeAttr("device_var_updates_indices", AttrValue::Integers(updates)));
    }
    const NodeId execute = graph_.AddNode(
        cluster_.NodeName(cluster_.cores == 1 ? "execute" : Format("execute_{}", core), replica),
        graph_.MakeForm(reads.empty() ? "TPUExecute" : "TPUExecuteAndUpdateVariables", attrs,
                        cluster_.core(replica, core).tpu),
        inputs);
    graph_.AddControlEdge(launch_, execute);
    graph_.AddControlEdge(execute, executed_);
    for (int i = 0; i < std::ssize(returned); ++i)
      results[(returned[i] * cluster_.cores) + core] = {execute, i};
  }

  void AddHostCalls() {
    const Function& host = *cluster_.host.function;
    std::vector<NodeId> calls;
    for (int replica = 0; replica < cluster_.replicas; ++replica) {
      const std::string& device = cluster_.core(replica).host;
      std::vector<Port> inputs = {{compile_, kFirstKey}};
      for (const int core : cluster_.host.cores) {
        inputs.push_back(AddConstant(
            graph_, cluster_.NodeName("ordinal", replica),
            Tensor::OfInts(DType::kI64, {}, {cluster_.core(replica, core).ordinal}), device));
        graph_.AddControlEdge(cluster_.pivot, inputs.back().node);
      }
      for (const Input& input : cluster_.host_inputs) inputs.push_back(input.at(replica));
      calls.push_back(graph_.AddNode(cluster_.NodeName("host", replica), "StatefulPartitionedCall",
                                     inputs,
                                     {{"Tin", AttrValue::Types(ArgumentTypes(host))},
                                      {"Tout", AttrValue::Types(ResultTypes(host))},
                                      {"f", AttrValue::Function(host.name)}},
                                     device));
      graph_.AddControlEdge(launch_, calls.back());
      graph_.AddControlEdge(calls.back(), executed_);
    }
    for (int i = 0; i < std::ssize(cluster_.host_outputs); ++i) {
      for (const Output::Sink& sink : cluster_.host_outputs[i].sinks)
        Connect(sink.node, {calls[sink.replica], i});
    }
  }

  // ---- Results.

  // The Identity goes where its value is, not to the session's default device.
  void Connect(NodeId sink, Port value) {
    graph_.SetInput(sink, 0, value);
    graph_.SetDevice(sink, graph_[value.node].device());
  }

  Port Whole(size_t position, int replica, absl::Span<const Port> pieces) {
    const Output& output = cluster_.outputs[position];
    const Sharding& sharding = *output.sharding;
    if (sharding.tiles.empty())
      return *std::ranges::find_if(pieces, [](Port piece) { return piece.node != kNoNode; });
    std::vector<Port> tiles(Product(sharding.tiles));
    for (int core = cluster_.cores - 1; core >= 0; --core)
      tiles[sharding.tile_of_core[core]] = pieces[core];
    return TilerFor(function_.results[position].name, replica, function_.result_type(position),
                    output.shape, sharding)
        .Join(std::move(tiles));
  }

  void Deliver(size_t position, absl::Span<const Results> results) {
    const Output& output = cluster_.outputs[position];
    const auto pieces = [&](int replica) {
      return absl::MakeSpan(results[replica]).subspan(position * cluster_.cores, cluster_.cores);
    };
    for (const Output::Sink& sink : output.sinks) {
      Connect(sink.node, sink.piece == Output::kWhole
                             ? Whole(position, sink.replica, pieces(sink.replica))
                             : pieces(sink.replica)[sink.piece]);
    }
    if (output.variable == kNoVariable || in_place_[output.variable]) return;
    const Input& variable = cluster_.variables[output.variable];
    // A variable that the replicas share takes the first one's value.
    const int writers = IsOwnedByEachReplica(variable) ? cluster_.replicas : 1;
    for (int replica = 0; replica < writers; ++replica) {
      for (int piece = 0; piece < variable.pieces; ++piece) {
        const Port value = variable.pieces > 1 ? pieces(replica)[piece]
                                               : Whole(position, replica, pieces(replica));
        graph_.AddControlEdge(AddVariableOp("AssignVariableOp", function_.result_type(position),
                                            variable, replica, piece, value),
                              cluster_.finished);
      }
    }
  }

  Cluster& cluster_;
  Graph& graph_;
  const Function& function_;
  bool may_update_in_place_;
  std::vector<bool> in_place_;  // These two are for each variable.
  std::vector<int> result_of_;
  Operands shared_;  // Those that all replicas take.
  NodeId compile_ = kNoNode;
  NodeId launch_ = kNoNode;
  NodeId executed_ = kNoNode;
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, bool> lives_on_;
  absl::flat_hash_map<std::tuple<std::string_view, DType, std::string_view>, const Form*>
      variable_forms_;
  std::string name_;
};

}  // namespace

void AddRuntimeOps(Program& program, Cluster& cluster) { Launcher(program, cluster).Run(); }

}  // namespace trestle::tpu

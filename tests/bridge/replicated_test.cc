// The structure of the TPU bridge's output, and its errors. tests/xla checks the values.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "analysis/sketch.h"
#include "trestle/attributes.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"
#include "trestle/tpu.pb.h"

namespace trestle::testing {
namespace {

using enum DType;
using Metadata = proto::TPUCompileMetadataProto;

std::string Device(int task, std::string_view type, int id = 0) {
  return Format("/job:worker/replica:0/task:{}/device:{}:{}", task, type, id);
}

class Tpu : public ::testing::Test {
 protected:
  void SetUp() override { Reset(); }

  void Reset() {
    graph = Graph();
    options = {.rollout = Rollout::kEnabled};
    metadata = Member(s.Node("metadata", "TPUReplicateMetadata", {},
                             {{"num_replicas", AttrValue::Int(1)}}))
                   .node;
    UseSystem(1, 2);
  }

  void UseSystem(int tasks, int tpus) {
    options.devices.clear();
    for (int task = 0; task < tasks; ++task) {
      for (const std::string_view type : {"CPU", "TPU_SYSTEM"})
        options.devices.push_back(Device(task, type));
      for (int tpu = 0; tpu < tpus; ++tpu) options.devices.push_back(Device(task, "TPU", tpu));
    }
  }

  // Task t is the row y = t of a mesh, and the cores are given out from the last to the first.
  void UseTopology(int tasks, int tpus, int replicas, int cores = 1) {
    UseSystem(tasks, tpus);
    proto::TopologyProto topology;
    for (const int size : {tpus / 2, tasks, 1, 2}) topology.add_mesh_shape(size);
    topology.set_num_tasks(tasks);
    topology.set_num_tpu_devices_per_task(tpus);
    Dims places;
    for (int i = 0; i < tasks * tpus; ++i) {
      const Dims place = {i % tpus / 2, i / tpus, 0, i % 2};
      topology.mutable_device_coordinates()->Add(place.begin(), place.end());
      places.insert(places.begin(), place.begin(), place.end());
    }
    places.resize(replicas * cores * 4);
    Set("topology", AttrValue::String(topology.SerializeAsString()));
    Set("device_assignment", AttrValue::Integers(places));
    Set("num_replicas", AttrValue::Int(replicas));
    Set("num_cores_per_replica", AttrValue::Int(cores));
  }

  void Set(std::string_view key, const AttrValue& value) { graph.SetAttr(metadata, key, value); }
  Port With(Port port, std::string_view key, const AttrValue& value) {
    graph.SetAttr(port.node, key, value);
    return port;
  }
  Port Member(Port port) { return With(port, kTpuReplicateAttr, AttrValue::String("cluster")); }
  Port Op(std::string_view op, const std::vector<Port>& inputs, std::string_view name = "") {
    return Member(s.Op(op, inputs, name));
  }
  Port OnHost(Port port) { return With(port, kOutsideCompilationAttr, AttrValue::String("0")); }
  int replicas() { return static_cast<int>(graph[metadata].attr("num_replicas").integer()); }
  Port Input(const Shape& shape = Dims{4}, DType type = kF32) {
    std::vector<Port> feeds(replicas());
    std::ranges::generate(feeds, [&] { return s.Feed("x", shape, type); });
    return s.ListOp("TPUReplicatedInput", feeds);
  }
  void Output(Port value) {
    const Port all = s.Node("out", "TPUReplicatedOutput", {value},
                            {{"T", s.TypeOf(value)}, {"num_replicas", AttrValue::Int(replicas())}});
    s.Op("Identity", {all}, "result");
  }

  // From then on, `graph` is the result as it reads back.
  BridgeReport Run() {
    Bridged bridged = OrThrow(Bridge(graph, options));
    graph = OrThrow(ReadGraph(OrThrow(WriteGraph(bridged.graph))));
    OrThrow(Verify(graph));
    return bridged.report;
  }
  static std::vector<NodeId> Find(const Graph& body, std::string_view op) {
    std::vector<NodeId> found;
    for (const NodeId node : body.nodes()) {
      if (body[node].op() == op) found.push_back(node);
    }
    return found;
  }
  const Graph& Program() { return graph.GetFunction("cluster").body; }
  Metadata CompileMetadata() {
    Metadata parsed;
    const Node& compile = graph[Find(graph, "TPUCompile").at(0)];
    EXPECT_TRUE(parsed.ParseFromString(std::string(compile.attr("metadata").string())));
    return parsed;
  }

  Graph graph;
  Sketch s{graph};
  BridgeOptions options;
  NodeId metadata = kNoNode;
};

TEST_F(Tpu, APodOf1024Cores) {
  UseTopology(128, 8, 1024);
  Output(Op("Neg", {OnHost(Op("Sin", {Op("Neg", {Input()})}))}));
  Run();
  const std::vector<NodeId> executes = Find(graph, "TPUExecute");
  const std::vector<NodeId> hosts = Find(graph, "StatefulPartitionedCall");
  ASSERT_EQ(executes.size(), 1024);
  ASSERT_EQ(hosts.size(), 1024);
  const Metadata compiled = CompileMetadata();
  const NodeSet needed = Dependencies(graph, {graph.Find("result")});
  for (int replica = 0; replica < 1024; ++replica) {
    const int id = 1023 - replica;
    EXPECT_EQ(compiled.device_assignment().computation_devices(0).replica_device_ids(replica), id);
    EXPECT_EQ(graph[executes[replica]].device(), Device(id / 8, "TPU", id % 8));
    EXPECT_EQ(graph[hosts[replica]].device(), Device(id / 8, "CPU"));
    EXPECT_EQ(graph[graph.input(hosts[replica], 1).node].attr("value").tensor().Int(), id % 8);
    EXPECT_TRUE(needed[executes[replica]] && needed[hosts[replica]]);
  }
  EXPECT_LT(graph.num_nodes(), 5 * 1024);
}

TEST_F(Tpu, ANodeMayBeFetchedForItsEffect) {
  Output(Op("Neg", {Input()}));
  options.interface.fetches = {"^result"};
  Run();
  EXPECT_TRUE(Dependencies(graph, {graph.Find("result")})[Find(graph, "TPUExecute").at(0)]);
}

TEST_F(Tpu, EachCoreGetsOnlyWhatIsPlacedOnIt) {
  UseTopology(1, 4, 2, 2);
  Set("host_compute_core", AttrValue::Strings({"0:1"}));
  const Port second = Op("Neg", {Input()});
  graph.SetDevice(second.node, "/device:TPU_REPLICATED_CORE:1");
  Output(Op("AddV2", {OnHost(Op("Sin", {second})), Op("Abs", {Input(Dims{1})})}));
  Run();
  const Metadata compiled = CompileMetadata();
  EXPECT_EQ(compiled.args(0).sharding().tile_assignment_devices(0), 1);
  EXPECT_EQ(compiled.args(1).sharding().tile_assignment_devices(0), 0);
  EXPECT_EQ(compiled.device_assignment().computation_devices(1).replica_device_ids(1), 0);
  const std::vector<NodeId> executes = Find(graph, "TPUExecute");
  ASSERT_EQ(executes.size(), 4);
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(graph[executes[i]].num_inputs(), 2);
    EXPECT_EQ(graph.input(executes[i], 1).index, 1 + (i % 2));
    EXPECT_EQ(graph[executes[i]].num_outputs(), 1 - (i % 2));
  }
  EXPECT_EQ(Program()[Find(Program(), "XlaHostCompute").at(0)].attr("tpu_core").integer(), 1);
}

TEST_F(Tpu, ArgumentsComeInTheOrderOfTheirKinds) {
  Set("num_replicas", AttrValue::Int(2));
  const Port handle =
      s.Node("v", "VarHandleOp", {},
             {{"dtype", AttrValue::Type(kF32)}, {"shape", AttrValue::OfShape(Dims{5})}});
  const Port packed = s.ListOp("TPUReplicatedInput", {s.Feed("packed", Dims{3})});
  const std::vector<Port> parts = {
      s.Op("GuaranteeConst", {s.Feed("fixed", Dims{6})}),
      Member(s.Node("", "ReadVariableOp", {handle}, {{"dtype", AttrValue::Type(kF32)}})),
      s.Feed("shared", Dims{4}),
      With(packed, "is_packed", AttrValue::Bool(true)),
      With(Input(Dims{2}), "index", AttrValue::Int(1)),
      With(Input(Dims{1}), "index", AttrValue::Int(0)),
      Member(s.Int(0))};
  Output(Member(s.ListOp("ConcatV2", parts, 1)));
  Run();
  const Metadata compiled = CompileMetadata();
  ASSERT_EQ(compiled.args_size(), 6);
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(compiled.args(i).shape().dim(0).size(), i + 1);
    EXPECT_EQ(compiled.args(i).is_same_data_across_replicas(), i >= 3);
    EXPECT_EQ(compiled.args(i).kind(),
              i < 5 ? Metadata::Arg::PARAMETER : Metadata::Arg::GUARANTEED_CONSTANT);
  }
}

TEST_F(Tpu, TheStatusNeedsNoInputAndFetchedMembersKeepTheirNames) {
  Output(Op("Abs", {Op("Neg", {s.Op("Exp", {s.Feed("y", Dims{4})})}, "inner")}));
  const Port status = s.Node("status", "TPUCompilationResult", {},
                             {{kCompilationStatusAttr, AttrValue::String("cluster")}});
  graph.AddControlEdge(metadata, status.node);
  options.interface.fetches = {"inner", "out:0", "status"};
  Run();
  const NodeId execute = Find(graph, "TPUExecute").at(0);
  EXPECT_TRUE(Dependencies(graph, {graph.Find("inner")})[execute]);
  EXPECT_TRUE(Dependencies(graph, {graph.Find("out")})[execute]);
  EXPECT_EQ(graph.input(graph.Find("status"), 0), Port{Find(graph, "TPUCompile").at(0)});
  EXPECT_FALSE(Dependencies(graph, {graph.Find("status")})[graph.Find("y")]);
}

TEST_F(Tpu, FeedsCompleteShapesAndAreNotFolded) {
  const Port fed = s.Constant(Tensor::OfFloats(kF32, {}, {1}));
  Output(Op("AddV2", {Input(Dims{kUnknown}), fed}));
  options.interface.feeds = {{"x", Dims{7}}, {graph.TensorName(fed)}};
  options.emit_hlo = true;
  EXPECT_EQ(Run().clusters.at(0).why_no_module, "");
  const Metadata compiled = CompileMetadata();
  ASSERT_EQ(compiled.args_size(), 2);
  EXPECT_EQ(compiled.args(0).shape().dim(0).size(), 7);
}

TEST_F(Tpu, InfeedStaysOnTheDeviceAndLeavesNoModule) {
  Set("allow_soft_placement", AttrValue::Bool(true));
  Output(
      Member(s.Node("in", "InfeedDequeue", {},
                    {{"dtype", AttrValue::Type(kF32)}, {"shape", AttrValue::OfShape(Dims{2})}})));
  options.emit_hlo = true;
  EXPECT_EQ(Run().clusters.at(0).why_no_module,
            "only a TPU's runtime can lower in (InfeedDequeue)");
  EXPECT_EQ(Find(Program(), "InfeedDequeue").size(), 1);
}

TEST_F(Tpu, AWriteBehindASettledCheckOrBranchStillHappens) {
  for (const bool is_check : {true, false}) {
    Reset();
    const Port x = Input();
    const NamedValue type = {"dtype", s.TypeOf(x)};
    const Port truth = Member(s.Constant(Tensor::OfInts(kBool, {}, {1})));
    for (const std::string_view name : {"v", "w"}) {
      const Port handle =
          s.Node(name, "VarHandleOp", {}, {type, {"shape", AttrValue::OfShape(Dims{4})}});
      graph.AddControlEdge(Member(s.Node("", "AssignVariableOp", {handle, x}, {type})).node,
                           truth.node);
    }
    if (is_check) {
      const Port text = Op("AsString", {truth});
      Member(s.Node("", "Assert", {truth, text}, {{"T", s.TypesOf({text})}}));
      Output(Op("Neg", {x}));
    } else {
      Define(graph, "f", kF32, [](Sketch& body, Port v) {
        return body.Node(
            "", "Neg", {v},
            {{"T", body.TypeOf(v)}, {kOutsideCompilationAttr, AttrValue::String("0")}});
      });
      Output(Member(s.Node("", "If", {truth, x},
                           {{"Tcond", s.TypeOf(truth)},
                            {"Tin", s.TypesOf({x})},
                            {"Tout", s.TypesOf({x})},
                            {"then_branch", AttrValue::Function("f")},
                            {"else_branch", AttrValue::Function("f")}})));
    }
    Run();
    EXPECT_EQ(Find(graph, "AssignVariableOp").size(), 2) << is_check;
  }
}

TEST_F(Tpu, AnEffectBehindAnUnusedArgumentStillHappens) {
  const Port x = Op("Neg", {Input()});
  graph.AddControlEdge(x.node, s.Node("after", "NoOp", {}).node);
  const Port ignored = Op("Abs", {x});
  graph.AddControlEdge(Member(s.Node("", "OutfeedEnqueue", {x}, {{"dtype", s.TypeOf(x)}})).node,
                       ignored.node);
  Function& function = Define(graph, "f", kF32, [](Sketch& b, Port v) { return b.Op("Neg", {v}); });
  function.body.SetAttr(function.result(0).node, kOutsideCompilationAttr, AttrValue::String("0"));
  function.AddArgument("unused", kF32);
  const Port call = Member(s.Call(function, {x, ignored}));
  graph.SetForm(call.node, graph.MakeForm("PartitionedCall", graph[call.node].form().attrs));
  Output(call);
  Run();
  EXPECT_EQ(Find(Program(), "OutfeedEnqueue").size(), 1);
}

TEST_F(Tpu, APaddingMapBecomesADynamicSize) {
  proto::PaddingMap padding;
  padding.set_padding_arg_index(1);
  Set("padding_map", AttrValue::Strings({padding.SerializeAsString()}));
  const Port size = With(Input(Shape::Scalar(), kI32), "index", AttrValue::Int(1));
  Op("Identity", {size});
  Output(Op("Neg", {With(Input(), "index", AttrValue::Int(0))}));
  Run();
  EXPECT_EQ(Program().input(Find(Program(), "Neg").at(0), 0).node,
            Find(Program(), "XlaSetDynamicDimensionSize").at(0));
}

TEST_F(Tpu, TheFingerprintFollowsTheFunction) {
  std::set<uint64_t> fingerprints;
  for (const double constant : {1, 2, 1}) {
    Reset();
    Output(Op("AddV2", {Input(), Member(s.Constant(Tensor::OfFloats(kF32, {}, {constant})))}));
    Run();
    fingerprints.insert(CompileMetadata().function_library_fingerprint());
  }
  EXPECT_EQ(fingerprints.size(), 2);
}

TEST_F(Tpu, EveryNewNodeIsInTheFrameOfAV1LoopAroundTheCluster) {
  V1Loop(graph, "loop", s.Feed("x", Dims{4}), s.Feed("go", Shape::Scalar(), kBool),
         [&](Port value) {
           graph.AddControlEdge(value.node, metadata);
           return Op("Neg", {OnHost(Op("Sin", {Op("Neg", {value})}))});
         });
  Run();
  for (const NodeId node : graph.nodes()) {
    EXPECT_TRUE(!graph.inputs(node).empty() || graph[node].op() == "Placeholder")
        << graph[node].name();
  }
  EXPECT_EQ(graph[Find(graph, "Enter").at(0)].attr("parallel_iterations").integer(), 1);
}

TEST_F(Tpu, BadInputIsExplained) {
  const auto shard = [&](std::string_view bytes) {
    UseTopology(1, 2, 1, 2);
    Output(With(Op("XlaSharding", {Input()}), "sharding", AttrValue::String(bytes)));
  };
  proto::OpSharding three_tiles;
  three_tiles.set_type(proto::OpSharding::OTHER);
  three_tiles.add_tile_assignment_dimensions(3);
  const std::pair<std::string_view, std::function<void()>> cases[] = {
      {"no device is a TPU_SYSTEM", [&] { options.devices = {Device(0, "TPU")}; }},
      {"same number of TPUs", [&] { UseSystem(2, 2), options.devices.pop_back(); }},
      {"one job",
       [&] { options.devices.emplace_back("/job:x/replica:0/task:0/device:TPU_SYSTEM:0"); }},
      {"one on each of the 2 TPUs", [&] { Set("num_replicas", AttrValue::Int(3)); }},
      {"0 replicas", [&] { Set("num_replicas", AttrValue::Int(0)); }},
      {"need a topology", [&] { Set("num_cores_per_replica", AttrValue::Int(2)); }},
      {"not a TopologyProto", [&] { Set("topology", AttrValue::String("\xff")); }},
      {"devices have 2 of 2", [&] { UseTopology(1, 2, 1), UseSystem(2, 2); }},
      {"outside the mesh",
       [&] { UseTopology(1, 2, 1), Set("device_assignment", AttrValue::Integers({0, 0, 0, 2})); }},
      {"four for each core", [&] { UseTopology(1, 2, 1), Set("num_replicas", AttrValue::Int(2)); }},
      {"two TPUReplicateMetadata", [&] { graph.CopyNode(graph, metadata); }},
      {"'other' has no TPUReplicateMetadata",
       [&] { With(s.Op("Neg", {Input()}), kTpuReplicateAttr, AttrValue::String("other")); }},
      {"cycle", [&] { Op("Neg", {s.Op("Abs", {Op("Neg", {Input()})})}); }},
      {"without a TPUReplicatedOutput",
       [&] { Set("num_replicas", AttrValue::Int(2)), s.Op("Abs", {Op("Neg", {Input()})}); }},
      {"does not lead into or out of",
       [&] { Set("num_replicas", AttrValue::Int(2)), s.Op("Abs", {Input()}); }},
      {"cannot be fed",
       [&] { Output(Op("Neg", {Input()}, "inner")), options.interface.feeds = {{"inner"}}; }},
      {"not an OpSharding", [&] { shard("\xff"); }},
      {"a replica has 2 cores", [&] { shard(three_tiles.SerializeAsString()); }},
      {"no step_marker_location", [&] { Set("step_marker_location", AttrValue::String("here")); }},
      {"host_compute_core",
       [&] {
         Set("host_compute_core", AttrValue::Strings({"0:1"})),
             Output(OnHost(Op("Neg", {Input()})));
       }},
      {"other end of",
       [&] {
         const Port send =
             s.Node("", "XlaSendToHost", {Input()},
                    {{"Tinput", AttrValue::Type(kF32)}, {"key", AttrValue::String("k")}});
         Member(send);
       }},
  };
  for (const auto& [phrase, spoil] : cases) {
    Reset();
    spoil();
    const absl::Status status = Bridge(graph, options).status();
    EXPECT_NE(std::string(status.message()).find(phrase), std::string::npos)
        << phrase << ": " << status;
  }
}

}  // namespace
}  // namespace trestle::testing

// The policy's rows, the entries around it, and the C interface.
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "analysis/sketch.h"
#include "trestle/attributes.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/c_api.h"

namespace trestle {
namespace {

using testing::Define;
using testing::Sketch;
using enum BridgeKind;
using enum BridgeState;

bool Has(std::string_view text, std::string_view part) { return text.contains(part); }

struct Recorder : Counters {
  void CountRun(const Labels& l) override {
    runs += Format("{} {} {} {} {}", l.bridge, l.version, l.device, l.fallback, l.result);
  }
  void TimePass(std::string_view /*pass*/, std::chrono::nanoseconds /*time*/) override { ++passes; }
  std::string runs;
  int passes = 0;
};

// y = Tanh(x), and ways to vary it.
struct Scene {
  Graph graph;
  Sketch sketch{graph};
  Port x = sketch.Feed("x", Dims{2});
  Port y = sketch.Op("Tanh", {x}, "y");
  Recorder counters;
  BridgeOptions options{.devices = {"/device:CPU:0", "/device:TPU_SYSTEM:0", "/device:TPU:0"},
                        .counters = &counters};
  bool v1 = false;

  Port Mark(Port port, std::string_view key, const AttrValue& value = AttrValue::String("c")) {
    graph.SetAttr(port.node, key, value);
    return port;
  }
  void Replicate(int replicas = 1, bool soft = false) {
    const Port metadata = sketch.Node("metadata", "TPUReplicateMetadata", {},
                                      {{"num_replicas", AttrValue::Int(replicas)},
                                       {"allow_soft_placement", AttrValue::Bool(soft)}});
    graph.AddControlEdge(Mark(metadata, kTpuReplicateAttr).node, Mark(y, kTpuReplicateAttr).node);
    sketch.Op("Identity", {y}, "out");
  }
  Port CallOf(std::string_view op) {
    return sketch.Call(Define(graph, "f", DType::kF32,
                              [&](Sketch& body, Port value) { return body.Op(op, {value}); }),
                       {y});
  }
  void MustCompile(std::string_view op = "Neg") {
    Mark(CallOf(op), kMustCompileAttr, AttrValue::Bool(true));
  }
  void AddV1Conditional() {
    const Port fork =
        Mark(sketch.Op("Switch", {y, sketch.Feed("p", Dims{}, DType::kBool)}), kTpuReplicateAttr);
    sketch.Op("Identity",
              {Mark(sketch.ListOp("Merge", {fork, {fork.node, 1}}), kTpuReplicateAttr)});
  }
  Port Unlowerable() {
    return sketch.Node("odd", "PyFunc", {y},
                       {{"token", AttrValue::String("t")},
                        {"Tin", sketch.TypesOf({y})},
                        {"Tout", sketch.TypesOf({y})}});
  }
  std::string Bytes() const { return OrThrow(WriteGraph(graph)); }
};

struct Row {
  std::string_view name;
  std::function<void(Scene&)> arrange;
  BridgeKind kind;
  BridgeState state;
  std::string_view reason;
  std::string_view counted;  // It ends in "success" exactly if the graph is rewritten.
};

const Row kRows[] = {
    {"nothing marked", [](Scene& s) { s.options.rollout = Rollout::kEnabled; }, kNone, kDisabled,
     "nothing to compile", ""},
    {"only an unreachable function is marked",
     [](Scene& s) {
       Function& f =
           Define(s.graph, "f", DType::kF32, [](Sketch& b, Port v) { return b.Op("Neg", {v}); });
       f.body.SetAttr(f.result(0).node, kTpuReplicateAttr, AttrValue::String(""));
     },
     kNone, kDisabled, "nothing to compile", ""},
    {"a reachable function is marked, if only with an empty name",
     [](Scene& s) {
       s.CallOf("Neg");
       Function& f = s.graph.EditFunction("f");
       f.body.SetAttr(f.result(0).node, kTpuReplicateAttr, AttrValue::String(""));
       s.options.rollout = Rollout::kDisabled;
     },
     kReplicated, kDisabled, "by the user", "replicated v2 tpu fallback_enabled disabled_by_user"},
    {"every mark has the other spelling",
     [](Scene& s) {
       s.Replicate();
       for (const NodeId node : {s.y.node, s.graph.Find("metadata")}) {
         s.graph.RemoveAttr(node, kTpuReplicateAttr);
         s.Mark(s.Mark({node}, kReplicationInfoAttr), kCompileDeviceTypeAttr,
                AttrValue::String("TPU"));
       }
       s.options.rollout = Rollout::kEnabled;
     },
     kReplicated, kEnabled, "", "replicated v2 tpu fallback_disabled success"},
    {"enabled",
     [](Scene& s) {
       s.Replicate();
       s.options.rollout = Rollout::kEnabled;
     },
     kReplicated, kEnabled, "by the user", "replicated v2 tpu fallback_disabled success"},
    {"enabled, and failing",
     [](Scene& s) {
       s.Replicate(5);
       s.options.rollout = Rollout::kEnabled;
     },
     kReplicated, kEnabled, "by the user", "replicated v2 tpu fallback_disabled failure"},
    {"unspecified", [](Scene& s) { s.Replicate(); }, kReplicated, kFallbackEnabled,
     "nothing unsupported", "replicated v2 tpu fallback_enabled success"},
    {"unspecified, and failing", [](Scene& s) { s.Replicate(5); }, kReplicated, kFallbackEnabled,
     "nothing unsupported", "replicated v2 tpu fallback_enabled failure"},
    {"an op without a lowering",
     [](Scene& s) {
       s.Replicate();
       s.Mark(s.Unlowerable(), kTpuReplicateAttr);
     },
     kReplicated, kDisabled, "odd (PyFunc)", "replicated v2 tpu fallback_enabled invalid_graph"},
    {"the same, with soft placement",
     [](Scene& s) {
       s.Replicate(1, true);
       s.Mark(s.Unlowerable(), kTpuReplicateAttr);
     },
     kReplicated, kFallbackEnabled, "nothing unsupported",
     "replicated v2 tpu fallback_enabled success"},
    {"V1 control flow",
     [](Scene& s) {
       s.Replicate();
       s.AddV1Conditional();
     },
     kReplicated, kDisabled, "V1 control flow", "replicated v2 tpu fallback_enabled invalid_graph"},
    {"the same, through the V1 entry",
     [](Scene& s) {
       s.Replicate();
       s.AddV1Conditional();
       s.v1 = true;
     },
     kReplicated, kFallbackEnabled, "nothing unsupported",
     "replicated v1 tpu fallback_enabled success"},
    {"the V1 entry on a function's graph",
     [](Scene& s) {
       s.Replicate();
       s.sketch.Node("", "_Retval", {s.y},
                     {{"T", s.sketch.TypeOf(s.y)}, {"index", AttrValue::Int(0)}});
       s.v1 = true;
     },
     kNone, kDisabled, "skips", ""},
    {"the V1 entry is replicated only",
     [](Scene& s) {
       s.MustCompile();
       s.v1 = true;
     },
     kNone, kDisabled, "no TPU cluster", ""},
    {"no devices",
     [](Scene& s) {
       s.Replicate();
       s.options.devices.clear();
     },
     kReplicated, kDisabled, "no devices", ""},
    {"TPUPartitionedCall",
     [](Scene& s) {
       s.Replicate();
       s.sketch.Node("", "TPUPartitionedCall", {});
       s.options.rollout = Rollout::kEnabled;
     },
     kReplicated, kDisabled, "TPUPartitionedCall", ""},
    {"replicated wins",
     [](Scene& s) {
       s.Replicate();
       s.MustCompile();
     },
     kReplicated, kFallbackEnabled, "nothing unsupported",
     "replicated v2 tpu fallback_enabled success"},
    {"_XlaMustCompile", [](Scene& s) { s.MustCompile(); }, kNonReplicated, kFallbackEnabled,
     "nothing unsupported", "nonreplicated v2 cpu/gpu fallback_enabled success"},
    {"_XlaMustCompile of what cannot be", [](Scene& s) { s.MustCompile("AsString"); },
     kNonReplicated, kDisabled, "AsString",
     "nonreplicated v2 cpu/gpu fallback_enabled invalid_graph"},
    {"the same, enabled",
     [](Scene& s) {
       s.MustCompile("AsString");
       s.options.rollout = Rollout::kEnabled;
     },
     kNonReplicated, kEnabled, "by the user", "nonreplicated v2 cpu/gpu fallback_disabled failure"},
    {"_xla_compile_id", [](Scene& s) { s.Mark(s.y, kCompileIdAttr); }, kNonReplicated,
     kFallbackEnabled, "nothing unsupported", "nonreplicated v2 cpu/gpu fallback_enabled success"},
    {"_XlaCompile", [](Scene& s) { s.Mark(s.y, kCompileAttr, AttrValue::Bool(true)); },
     kNonReplicated, kFallbackEnabled, "nothing unsupported",
     "nonreplicated v2 cpu/gpu fallback_enabled success"},
    {"auto-clustering, disabled",
     [](Scene& s) {
       s.options.auto_cluster = true;
       s.options.rollout = Rollout::kDisabled;
     },
     kNonReplicated, kDisabled, "by the user",
     "nonreplicated v2 cpu/gpu fallback_enabled disabled_by_user"},
};

TEST(Policy, EachRow) {
  for (const Row& row : kRows) {
    SCOPED_TRACE(row.name);
    Scene scene;
    row.arrange(scene);
    const Decision decision = OrThrow(
        Decide(scene.graph, scene.options, scene.v1 ? BridgeVersion::kV1 : BridgeVersion::kV2));
    EXPECT_EQ(ToString(decision.kind), ToString(row.kind));
    EXPECT_EQ(ToString(decision.state), ToString(row.state));
    EXPECT_PRED2(Has, ToString(BridgeReport{.decision = decision}), row.reason);

    const auto result =
        scene.v1 ? BridgeV1(scene.graph, scene.options) : Bridge(scene.graph, scene.options);
    EXPECT_EQ(scene.counters.runs, row.counted)
        << (result.ok() ? result->report.failure : result.status());
    EXPECT_EQ(result.ok(), !row.counted.ends_with("fallback_disabled failure"));
    if (!result.ok()) continue;
    const bool rewritten = row.counted.ends_with("success");
    EXPECT_EQ(result->report.bridged, rewritten);
    EXPECT_EQ(OrThrow(WriteGraph(result->graph)) != scene.Bytes(), rewritten);
    EXPECT_EQ(result->report.failure.ok(), !row.counted.ends_with("failure"));
    EXPECT_TRUE(!rewritten || scene.counters.passes > 0);
  }
}

TEST(Policy, AGraphWithoutAClusterComesBackAsItWas) {
  Scene scene;
  scene.options.auto_cluster = true;
  const BridgedBytes result = OrThrow(Bridge(scene.Bytes(), scene.options));
  EXPECT_EQ(result.graph, scene.Bytes());
  EXPECT_PRED2(Has, ToString(result.report), "too small): y (Tanh)");
}

TEST(NonReplicated, AConstantDoesNotPullAClusterOntoItsDevice) {
  Scene scene;
  scene.options.devices = {"/device:CPU:0", "/device:GPU:0"};
  const Port constant = scene.sketch.Constant(Tensor::OfFloats(DType::kF32, {}, {2}));
  scene.graph.SetDevice(constant.node, "/device:CPU:0");
  scene.Mark(scene.sketch.Op("Mul", {scene.y, constant}), kCompileIdAttr);
  EXPECT_EQ(OrThrow(Bridge(scene.graph, scene.options)).report.clusters.at(0).target, Target::kGpu);
}

TEST(NonReplicated, BindsTheAttributesOfFunctions) {
  const Graph graph = OrThrow(ReadGraphText(R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "Squared" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    library { function {
      signature {
        name: "Squared"
        input_arg { name: "x" type_attr: "T" }
        output_arg { name: "y" type_attr: "T" }
        attr { name: "T" type: "type" }
      }
      node_def { name: "m" op: "Square" input: "x" attr { key: "T" value { placeholder: "T" } } }
      ret { key: "y" value: "m:y:0" }
    } })"));
  const BridgeOptions options{.devices = {"/device:CPU:0"},
                              .rollout = Rollout::kEnabled,
                              .auto_cluster = true,
                              .limits = {.min_nodes = 1}};
  EXPECT_EQ(OrThrow(Bridge(graph, options)).report.clusters.size(), 1);
}

TEST(Policy, ReadsAConfigProto) {
  const std::tuple<std::string_view, Rollout, bool, bool> cases[] = {
      {"", Rollout::kUnspecified, false, false},
      {"\x82\x01\x03\x88\x01\x01", Rollout::kEnabled, false, false},
      {"\x82\x01\x03\x88\x01\x02", Rollout::kDisabled, false, false},
      {"\x82\x01\x05\x68\x01\x88\x01\x02", Rollout::kEnabled, false, false},  // The switch wins.
      {"\x52\x04\x1a\x02\x28\x01", Rollout::kUnspecified, true, false},
      {"\x52\x06\x1a\x04\x28\x02\x38\x01", Rollout::kUnspecified, true, true},
  };
  for (const auto& [bytes, rollout, auto_cluster, on_cpu] : cases) {
    BridgeOptions options;
    OrThrow(ApplySessionConfig(bytes, options));
    EXPECT_EQ(std::tie(options.rollout, options.auto_cluster, options.auto_cluster_cpu),
              std::tie(rollout, auto_cluster, on_cpu));
  }
  BridgeOptions options;
  EXPECT_FALSE(ApplySessionConfig("\x52\x7f", options).ok());
}

using Result = std::unique_ptr<const TrestleResult, decltype(&trestle_free)>;
Result Own(const TrestleResult* result) { return {result, trestle_free}; }
TrestleBytes Lend(std::string_view bytes) { return {bytes.data(), bytes.size()}; }
std::string Copy(TrestleBytes bytes) { return {bytes.data, bytes.size}; }

TEST(CInterface, GivesEveryThreadWhatTheLibraryGives) {
  Scene scene;
  scene.MustCompile();
  scene.options.emit_hlo = true;
  const std::string graph = scene.Bytes();
  const BridgedBytes expected = OrThrow(Bridge(graph, scene.options));
  ASSERT_EQ(expected.modules.size(), 1);
  const char* const cpu = "/device:CPU:0";
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const TrestleBridgeOptions options{.devices = &cpu, .num_devices = 1, .emit_hlo = 1};
      const Result result = Own(trestle_bridge(Lend(graph), &options));
      EXPECT_EQ(Copy(result->graph), expected.graph);
      ASSERT_EQ(result->num_modules, 1);
      EXPECT_EQ(Copy(result->modules->hlo), expected.modules[0].compiled.module.Serialize());
    });
  }
}

TEST(CInterface, SaysWhichVariablesAFunctionWrites) {
  Scene scene;
  Function& function = scene.graph.AddFunction("copy");
  const Port from = function.AddArgument("from", DType::kResource);
  const Port to = function.AddArgument("to", DType::kResource);
  Sketch body(function.body);
  const Port value =
      body.Node("", "ReadVariableOp", {from}, {{"dtype", AttrValue::Type(DType::kF32)}});
  function.AddControlResult(
      body.Node("", "AssignVariableOp", {to, value}, {{"dtype", body.TypeOf(value)}}).node);
  const int64_t size = 3;
  const TrestleArgument arguments[] = {{.type = 1, .dims = &size, .rank = 1}, {}};
  const Result result =
      Own(trestle_compile_function(Lend(scene.Bytes()), "copy", arguments, 2, "cpu"));
  ASSERT_EQ(result->code, 0) << result->message.data;
  ASSERT_EQ(result->modules->num_writes, 1);
  EXPECT_EQ(result->modules->writes->argument, 1);
  EXPECT_EQ(result->modules->writes->type, 1);
}

TEST(CInterface, AnswersBadInputWithACode) {
  Scene scene;
  scene.MustCompile();
  const std::string graph = scene.Bytes();
  const TrestleBridgeOptions missing{.num_devices = 2};
  const TrestleBridgeOptions strange{.rollout = 9};
  const TrestleArgument short_constant{.type = 1, .is_constant = 1, .value = Lend("ab")};
  const std::pair<Result, std::string_view> cases[] = {
      {Own(trestle_bridge(Lend("\xff\xff"), nullptr)), "GraphDef"},
      {Own(trestle_bridge({nullptr, 4}, nullptr)), "null"},
      {Own(trestle_bridge(Lend(graph), &missing)), "devices"},
      {Own(trestle_bridge(Lend(graph), &strange)), "rollout"},
      {Own(trestle_compile(Lend(graph), Lend("fetch { id { node_name: 'y' } }"), "abacus")),
       "abacus"},
      {Own(trestle_compile_function(Lend(graph), nullptr, nullptr, 0, "cpu")), "null"},
      {Own(trestle_compile_function(Lend(graph), "f", nullptr, 0, "cpu")), "takes 1"},
      {Own(trestle_compile_function(Lend(graph), "f", &short_constant, 1, "cpu")), "2 bytes"},
  };
  for (const auto& [result, words] : cases) {
    EXPECT_EQ(result->code, static_cast<int>(absl::StatusCode::kInvalidArgument));
    EXPECT_PRED2(Has, Copy(result->message), words);
  }
  trestle_free(nullptr);
}

}  // namespace
}  // namespace trestle

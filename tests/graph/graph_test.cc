#include "trestle/graph/graph.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "trestle/base/status.h"
#include "trestle/graph/device.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/io.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

Graph FromText(std::string_view text) { return OrThrow(ReadGraphText(text)); }
std::string Text(const Graph& graph) { return OrThrow(WriteGraphText(graph)); }

void ExpectMentions(const absl::Status& status, std::string_view words) {
  EXPECT_NE(std::string(status.message()).find(words), std::string::npos) << status;
}

constexpr std::string_view kWithLibrary = R"(
  node { name: "y" op: "Mystery" input: ["split:1", "x:0", "^call"] device: "/cpu:0"
         attr { key: "odd" value { list { i: [1, -2] } } }
         experimental_debug_info { original_node_names: "z" } }
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "split" op: "Unpack" input: "x" attr { key: "T" value { type: DT_FLOAT } }
         attr { key: "num" value { i: 2 } } }
  node { name: "call" op: "f" input: "x" }
  library {
    function {
      signature { name: "f" input_arg { name: "a" type: DT_FLOAT description: "kept" }
                  output_arg { name: "b" type: DT_FLOAT } is_stateful: true control_output: "c" }
      node_def { name: "b" op: "Strange" input: "top:indices:0" }
      node_def { name: "top" op: "TopK" input: "a" attr { key: "T" value { type: DT_FLOAT } }
                 attr { key: "k" value { i: 1 } } }
      ret { key: "b" value: "b:second:3" }
      attr { key: "_noinline" value { b: true } }
      control_ret { key: "c" value: "top" }
      arg_attr { key: 0 value { attr { key: "_user_specified_name" value { s: "A" } } } }
      resource_arg_unique_id { key: 0 value: 7 }
    }
    gradient { function_name: "f" gradient_func: "g" }
  }
  versions { producer: 27 }
  debug_info { files: "model.py" })";

TEST(GraphIo, KeepsEverythingThroughAnEdit) {
  Graph graph = FromText(kWithLibrary);
  const std::string untouched = Text(graph);
  for (const char* kept : {"\"x:0\"", "original_node_names", "model.py", "b:second:3", "\"kept\"",
                           "gradient_func", "resource_arg_unique_id", "producer: 27"}) {
    EXPECT_NE(untouched.find(kept), std::string::npos) << kept;
  }
  // An edited function is written from its body, in place of its original bytes.
  const Function& function = graph.EditFunction("f");
  EXPECT_EQ(function.body.input(function.body.Find("b"), 0).index, 1);
  EXPECT_EQ(Text(graph), untouched);
  EXPECT_EQ(Text(FromText(untouched)), untouched);
}

TEST(GraphIo, KeepsFieldsOfLaterVersions) {
  const std::string field_99 = "\x9a\x06\x03new";
  const std::string bytes = OrThrow(WriteGraph(FromText(kWithLibrary))) + field_99;
  const Graph graph = OrThrow(ReadGraph(bytes));
  EXPECT_EQ(OrThrow(WriteGraph(graph)), bytes);
  ExpectMentions(WriteGraphText(graph).status(), "only the binary format");
}

TEST(GraphIo, ABrokenFunctionIsAnErrorOnlyWhereItIsUsed) {
  const Graph graph = FromText(R"(library { function {
    signature { name: "broken" } node_def { name: "a" op: "Neg" input: "nowhere:y:0" } } })");
  ExpectMentions(Guarded([&] { graph.GetFunction("broken"); }), "nowhere");
  EXPECT_NE(Text(graph).find("nowhere:y:0"), std::string::npos);
}

TEST(GraphIo, ABodyIsReadAsTheFileHasItAfterItsCalleeChanges) {
  constexpr std::string_view kCallerAndCallee = R"(library {
    function { signature { name: "caller" output_arg { name: "r" type: DT_FLOAT } }
               node_def { name: "call" op: "callee" } ret { key: "r" value: "call:second:0" } }
    function { signature { name: "callee" output_arg { name: "first" type: DT_FLOAT }
                           output_arg { name: "second" type: DT_FLOAT } }
               node_def { name: "x" op: "Placeholder"
                          attr { key: "dtype" value { type: DT_FLOAT } } }
               ret { key: "first" value: "x:output:0" }
               ret { key: "second" value: "x:output:0" } } })";
  const auto output_used = [](const Graph& graph) {
    const Function& caller = graph.GetFunction("caller");
    return caller.result(0).index;
  };
  Graph edited = FromText(kCallerAndCallee);
  const Graph copy = edited;
  edited.EditFunction("callee").results[1].name = "renamed";
  Graph pruned = copy;
  pruned.RemoveFunction("callee");
  EXPECT_EQ(output_used(edited), 1);
  EXPECT_EQ(output_used(pruned), 1);
  EXPECT_EQ(output_used(copy), 1);
}

// Enough nodes for a second thread, whose inputs come before and after them, near and far.
std::string TangledBytes(uint32_t seed) {
  constexpr int kNodes = 3000;
  std::mt19937 random(seed);
  const auto any = [&] { return random() % kNodes; };
  std::string text(kWithLibrary);
  for (int i = 0; i < kNodes; ++i) {
    text += Format(R"( node {{ name: "n{}" op: "{}" input: ["n{}", "n{}:{}", "^n{}"]
                               attr {{ key: "k" value {{ i: {} }} }} experimental_debug_info {{}} }})",
                   i, i % 2 == 0 ? "f" : "Odd", std::max(i - 1, 0), any(), i % 3, any(), any());
  }
  return OrThrow(WriteGraph(FromText(text)));
}

TEST(GraphIo, ASecondThreadReadsTheSameGraph) {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    const std::string bytes = TangledBytes(seed);
    const Graph alone = OrThrow(ReadGraph(bytes));
    const Graph graph = OrThrow(ReadGraph(bytes, {.second_thread = true}));
    EXPECT_TRUE(OrThrow(WriteGraph(graph)) == bytes);
    for (const NodeId node : graph.nodes()) {
      ASSERT_EQ(graph.Find(alone[node].name()), node);
      ASSERT_EQ(graph[node].form().is_call, graph[node].op() == "f");
      std::vector<EdgeId> uses[2];
      for (const Edge edge : alone.uses(node)) uses[0].push_back(edge.id);
      for (const Edge edge : graph.uses(node)) uses[1].push_back(edge.id);
      ASSERT_EQ(uses[0], uses[1]);
    }
  }
}

TEST(GraphIo, ASecondThreadFindsTheSameFault) {
  const std::string intact = TangledBytes(0);
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string bytes = intact;
    bytes[random() % bytes.size()] ^= 1;
    const absl::Status status = ReadGraph(bytes).status();
    EXPECT_EQ(ReadGraph(bytes, {.second_thread = true}).status().ToString(), status.ToString());
    refused += status.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 20);
}

TEST(GraphIo, NamesWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(node { name: "a" op: "NoOp" input: "^gone" })", "a (NoOp): its input ^gone does not"},
      {R"(node { name: "a" op: "NoOp" } node { name: "a" op: "NoOp" })", "two nodes are named a"},
      {"node {\n nome: 1 }", "line 2"},
  };
  for (const auto& [text, words] : cases) ExpectMentions(ReadGraphText(text).status(), words);
  ExpectMentions(ReadGraph(std::string("\x0a\x7f\x01")).status(), "cut short");
}

TEST(Verify, ListsEveryViolation) {
  const absl::Status status = Verify(FromText(R"(
    node { name: "i" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "a" op: "Neg" input: "i" attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "b" op: "Neg" input: "a" }
    node { name: "c" op: "NoOp" input: "^d" }
    node { name: "d" op: "NoOp" input: "^c" })"));
  EXPECT_EQ(DiagnosticsOf(status).size(), 3U);
  ExpectMentions(status, "a (Neg): input 0 must be float32, but i is int32");
  ExpectMentions(status, "b (Neg): attribute T (type) is missing");
  ExpectMentions(status, "cycle: c -> d -> c");
}

TEST(Verify, ReadersOfAnUnknownOpMustAgree) {
  const absl::Status status = Verify(FromText(R"(
    node { name: "u" op: "Custom" }
    node { name: "a" op: "Neg" input: "u" attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "b" op: "Neg" input: "u:1" attr { key: "T" value { type: DT_INT32 } } }
    node { name: "c" op: "Neg" input: "u" attr { key: "T" value { type: DT_INT32 } } })"));
  EXPECT_EQ(DiagnosticsOf(status).size(), 1U);
  ExpectMentions(status, "c (Neg): input 0 must be int32, but a takes u as float32");
}

TEST(Graph, ACopyIsIndependent) {
  Graph original = FromText(kWithLibrary);
  const std::string before = Text(original);
  Graph copy = original;
  copy.SetDevice(copy.Find("x"), "/gpu:0");
  copy.EditFunction("f").AddArgument("More Input", DType::kI32);
  Prune(copy, {copy.Find("split")});
  EXPECT_EQ(Text(original), before);
  original = Graph();
  EXPECT_EQ(copy.num_nodes(), 2U);
  EXPECT_NE(ToString(copy).find("function f(a: float32, more_input: int32)"), std::string::npos);
}

// The same edits on a Graph and on a plain model of one.
TEST(Graph, AgreesWithAModelUnderRandomEdits) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Graph graph;
    std::map<NodeId, std::multiset<NodeId>> sources;
    const auto any = [&] { return std::next(sources.begin(), random() % sources.size())->first; };
    for (int step = 0; step < 300; ++step) {
      const unsigned choice = sources.size() < 2 ? 0 : random() % 6;
      if (choice < 2) {
        sources[graph.AddNode(Format("n{}", random() % 30), "NoOp", {})];
      } else if (choice < 4) {
        const NodeId a = any();
        const NodeId b = any();
        if (a == b) continue;
        graph.AddControlEdge(std::min(a, b), std::max(a, b));
        sources[std::max(a, b)].insert(std::min(a, b));
      } else if (choice == 4) {
        graph.Rename(any(), Format("n{}", random() % 30));
      } else {
        const NodeId gone = any();
        graph.RemoveNode(gone);
        sources.erase(gone);
        for (auto& [node, from] : sources) from.erase(gone);
      }
    }
    std::map<NodeId, std::multiset<NodeId>> by_inputs;
    std::map<NodeId, std::multiset<NodeId>> by_uses;
    for (const NodeId node : graph.nodes()) {
      EXPECT_EQ(graph.Find(graph[node].name()), node);
      by_inputs[node];
      by_uses[node];
      for (const Edge edge : graph.inputs(node)) by_inputs[node].insert(edge.from);
      for (const Edge edge : graph.uses(node)) by_uses[edge.to].insert(node);
    }
    EXPECT_EQ(by_inputs, sources);
    EXPECT_EQ(by_uses, sources);
    EXPECT_EQ(ToString(OrThrow(ReadGraph(OrThrow(WriteGraph(graph))))), ToString(graph));
  }
}

TEST(Walk, OrdersALongChainThatIsListedBackwards) {
  constexpr int kLength = 100'000;
  Graph graph;
  const Form& form = graph.MakeForm("NoOp", Attrs());
  for (int i = 0; i < kLength; ++i) {
    const NodeId node = graph.AddNode("n", form);
    if (i > 0) graph.AddControlEdge(node, NodeId{Index(node) - 1});
  }
  const std::vector<NodeId> order =
      TopologicalOrder(OrThrow(ReadGraph(OrThrow(WriteGraph(graph)))));
  EXPECT_EQ(order.size(), size_t{kLength});
  EXPECT_TRUE(std::ranges::is_sorted(order, std::greater()));
}

TEST(Attr, CompletesAShortListOfElements) {
  const auto value = [](std::string_view elements) {
    const Graph graph = FromText(Format(
        R"(node {{ name: "c" op: "Const" attr {{ key: "value" value {{ tensor {{
             tensor_shape {{ dim {{ size: 3 }} }} {} }} }} }} }})",
        elements));
    return ToString(graph[graph.Find("c")].attr("value"));
  };
  EXPECT_EQ(value("dtype: DT_INT8 int_val: [1, -2]"), "int8[3]{1,-2,-2}");
  EXPECT_EQ(value("dtype: DT_HALF half_val: 15360"), "float16[3]{1,1,1}");
  EXPECT_EQ(value("dtype: DT_DOUBLE"), "float64[3]{0,0,0}");
  EXPECT_EQ(value("dtype: DT_FLOAT tensor_content: 'abcd'"),
            "<a float32[3] tensor takes 12 bytes, but has 4>");
}

TEST(Attr, HoldsFloatsStringsAndPlaceholders) {
  Graph graph;
  graph.AddNode("n", "Mystery", {},
                {{"a", AttrValue::Floats({0.5, -2})},
                 {"b", AttrValue::StringTensor({2}, {"x", "yz"})},
                 {"c", AttrValue::Placeholder("T")}});
  EXPECT_EQ(Text(graph), Text(FromText(R"(node { name: "n" op: "Mystery"
      attr { key: "a" value { list { f: [0.5, -2] } } }
      attr { key: "b" value { tensor { dtype: DT_STRING tensor_shape { dim { size: 2 } }
                                       string_val: ["x", "yz"] } } }
      attr { key: "c" value { placeholder: "T" } } })")));
}

TEST(Tensor, EverySmallFloatSurvivesDecoding) {
  for (const DType type : {DType::kF16, DType::kBF16, DType::kF8E5M2, DType::kF8E4M3FN,
                           DType::kF8E4M3FNUZ, DType::kF8E4M3B11FNUZ, DType::kF8E5M2FNUZ}) {
    double largest = 0;
    for (int bits = 0; bits < 1 << BitWidth(type); ++bits) {
      const Tensor given = Tensor::OfInts(UnsignedType(BitWidth(type)), {}, {bits}).Retyped(type);
      if (std::isnan(given.Float())) continue;
      if (std::isfinite(given.Float())) largest = std::max(largest, given.Float());
      ASSERT_EQ(Tensor::OfFloats(type, {}, {given.Float()}).bytes(), given.bytes()) << bits;
    }
    EXPECT_EQ(largest, FormatOf(type).largest);
  }
  EXPECT_EQ(Tensor::OfFloats(DType::kF16, {}, {2049}).Float(), 2048);
  EXPECT_EQ(Tensor::OfFloats(DType::kF16, {}, {2051}).Float(), 2052);
}

TEST(DeviceName, ComparesParts) {
  const DeviceName full = DeviceName::Parse("/job:w/replica:0/task:1/device:CPU:0");
  EXPECT_TRUE(DeviceName::Parse("CPU:0").CompatibleWith(full));
  EXPECT_FALSE(DeviceName::Parse("/task:2").CompatibleWith(full));
  EXPECT_EQ(ToString(DeviceName::Parse("/gpu:*").FilledFrom(full)),
            "/job:w/replica:0/task:1/device:GPU:0");
  EXPECT_THROW(DeviceName::Parse("/task:x"), Error);
}

}  // namespace
}  // namespace trestle

#include "trestle/graph/model.h"

#include <gtest/gtest.h>

#include <string>

#include "absl/strings/str_replace.h"
#include "base/text_format.h"
#include "trestle/base/status.h"
#include "trestle/model.pb.h"

namespace trestle {
namespace {

using std::string_literals::operator""s;

constexpr std::string_view kGraph = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "y" op: "Custom" input: "x" }
)";

constexpr std::string_view kCustomOp = R"(op {
  name: "Custom" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_INT32 }
})";

std::string MetaGraph(std::string_view tags) {
  return Format(R"(
    meta_info_def {{ tensorflow_version: "1.4" stripped_op_list {{ {} }} tags: [{}] }}
    graph_def {{ {} }}
    collection_def {{ key: "c" value {{ any_list {{ value {{ type_url: "u" value: "v" }} }} }} }}
    signature_def {{ key: "__saved_model_init_op" value {{ }} }}
    signature_def {{ key: "run" value {{
      method_name: "predict"
      inputs {{ key: "in" value {{ name: "x:0" dtype: DT_FLOAT tensor_shape {{ dim {{ size: -1 }} }} }} }}
      outputs {{ key: "second" value {{ name: "y:0" }} }}
      outputs {{ key: "first" value {{ composite_tensor {{ components {{ name: "x:0" }} }} }} }}
    }} }})",
                kCustomOp, tags, kGraph);
}

template <typename Message>
std::string Binary(std::string_view text) {
  Message message;
  ParseText(text, "a test's input", message);
  return message.SerializeAsString();
}

absl::StatusOr<Model> Read(const std::string& bytes, const ModelOptions& options = {}) {
  const auto owner = std::make_shared<const std::string>(bytes);
  return ReadModel(*owner, owner, options);
}

testing::AssertionResult Refuses(const std::string& bytes, std::string_view why,
                                 const ModelOptions& options = {}) {
  const std::string message(Read(bytes, options).status().message());
  if (message.contains(why)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the message is \"" << message << '"';
}

TEST(Model, ReadsEachContainerInBothForms) {
  const std::string meta = MetaGraph("'serve'");
  const std::string saved = Format("saved_model_schema_version: 1 meta_graphs {{ {} }}", meta);
  for (const std::string& file :
       {meta, saved, Binary<proto::MetaGraphDef>(meta), Binary<proto::SavedModel>(saved)}) {
    const Model model = OrThrow(Read(file));
    EXPECT_EQ(model.graph.type(model.graph.FindTensor("y")), DType::kI32);
    ASSERT_EQ(model.signatures.size(), 1);
    const Model::Entry& run = model.signatures.at("run");
    EXPECT_EQ(run.inputs.at(0).shape, Shape(Dims{kUnknown}));
    EXPECT_EQ(run.outputs.at(0).key, "first/0");
    EXPECT_EQ(run.outputs.at(1).tensor, "y:0");
  }
}

TEST(Model, AGraphDefGetsCustomOpsFromTheOptions) {
  for (const std::string& file : {std::string(kGraph), Binary<proto::GraphDef>(kGraph)}) {
    const Graph opaque = OrThrow(Read(file)).graph;
    EXPECT_FALSE(opaque[opaque.Find("y")].form().typed());
    const Graph typed = OrThrow(Read(file, {{.op_list = Binary<proto::OpList>(kCustomOp)}})).graph;
    EXPECT_TRUE(typed[typed.Find("y")].form().typed());
  }
}

TEST(Model, ALibraryAloneIsAGraphDef) {
  const std::string file =
      Binary<proto::GraphDef>("library { function { signature { name: 'f' } } }");
  EXPECT_NE(OrThrow(Read(file)).graph.FindFunction("f"), nullptr);
}

TEST(Model, TagsChooseTheGraph) {
  const std::string train = "meta_graphs { meta_info_def { tags: ['train', 'gpu'] } }";
  const std::string both = Format("{} meta_graphs {{ {} }}", train, MetaGraph("'serve'"));
  EXPECT_EQ(OrThrow(Read(both)).graph.num_nodes(), 2);
  EXPECT_EQ(OrThrow(Read(both, {.tags = {"gpu", "train"}})).graph.num_nodes(), 0);
  EXPECT_EQ(OrThrow(Read(train)).graph.num_nodes(), 0);
  EXPECT_TRUE(Refuses(both, "one is tagged \"gpu,train\"", {.tags = {"train"}}));
}

TEST(Model, TextFromOtherEditorsReadsAlike) {
  for (const std::string& clean : {std::string(kGraph), MetaGraph("")}) {
    const std::string messy = "\xEF\xBB\xBF# meta_graphs\r\n" +
                              absl::StrReplaceAll(clean, {{"\n", " # d\xC3\xA9j\xC3\xA0\r\n\t"}});
    EXPECT_EQ(OrThrow(WriteGraph(OrThrow(Read(messy)).graph)),
              OrThrow(WriteGraph(OrThrow(Read(clean)).graph)));
  }
}

TEST(Model, AMisspeltFieldIsNotSkipped) {
  EXPECT_TRUE(Refuses("meta_graphs {\n graph_def { node { inptu: 'x' } } }", "line 2"));
}

TEST(Model, SaysWhatOtherFilesAre) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"", "an empty file"},
      {"# A comment.\rnode { name: 'x' }\r", "CR alone"},
      {"\x08\x07\x12\x07pytorch", "ONNX"},
      {"\x1c\0\0\0TFL3"s, "TensorFlow Lite"},
      {"\x89HDF\r\n", "Keras .h5"},
      {"PK\3\4", ".keras"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"\0\0\x57\xfb\x80\x8b\x24\x75\x47\xdb"s, "checkpoint"},
      {"model_checkpoint_path: \"model\"", "checkpoint"},
      {"{\"class_name\": \"Sequential\"}", "JSON"},
      {"\xff\xfen\0o\0"s, "UTF-16"},
      {Binary<proto::GraphDef>(kGraph).substr(0, 20), "cut short"},
  };
  for (const auto& [bytes, kind] : cases) EXPECT_TRUE(Refuses(bytes, kind)) << kind;
  EXPECT_TRUE(Read(Binary<proto::GraphDef>("node { name: 'TFL3' op: 'NoOp' }")).ok());
}

}  // namespace
}  // namespace trestle

// Editing a GraphDef message in place.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "analysis/sketch.h"
#include "trestle/base/status.h"
#include "trestle/graph.pb.h"
#include "trestle/graph/io.h"

namespace trestle {
namespace {

namespace pb = google::protobuf;
using testing::Sketch;

// Our schema, but with a node's attributes in a map, as TensorFlow has them.
const pb::Message& WithMaps() {
  static pb::DescriptorPool pool;
  static pb::DynamicMessageFactory factory;
  static const pb::Message* const prototype = [] {
    const pb::FileDescriptor& ours = *proto::GraphDef::descriptor()->file();
    pb::FileDescriptorProto types;
    pb::FileDescriptorProto file;
    ours.dependency(0)->CopyTo(&types);
    ours.CopyTo(&file);
    pb::DescriptorProto& node = *file.mutable_message_type(proto::NodeDef::descriptor()->index());
    pb::DescriptorProto& entry = *node.add_nested_type();
    proto::AttrEntry::descriptor()->CopyTo(&entry);
    entry.mutable_options()->set_map_entry(true);
    node.mutable_field(proto::NodeDef::descriptor()->FindFieldByName("attr")->index())
        ->set_type_name("AttrEntry");
    pool.BuildFile(types);
    return factory.GetPrototype(pool.BuildFile(file)->FindMessageTypeByName("GraphDef"));
  }();
  return *prototype;
}

std::unique_ptr<pb::Message> MessageOf(const pb::Message& prototype, const Graph& graph) {
  std::unique_ptr<pb::Message> message(prototype.New());
  OrThrow(WriteGraph(graph, *message));
  return message;
}

std::string Text(const pb::Message& message) {
  std::string text;
  pb::TextFormat::PrintToString(message, &text);
  return text;
}

const pb::Message& NodeAt(const pb::Message& message, int index) {
  const pb::FieldDescriptor* nodes = message.GetDescriptor()->FindFieldByName("node");
  return message.GetReflection()->GetRepeatedMessage(message, nodes, index);
}

void EditNodes(Graph& body, std::mt19937& random) {
  std::vector<NodeId> nodes;
  for (const NodeId node : body.nodes()) {
    if (body[node].op() == "NoOp") nodes.push_back(node);
  }
  const std::string word(1, static_cast<char>('a' + (random() % 5)));
  const auto choice = random() % 9;
  if (choice < 2 || nodes.empty()) {
    body.AddNode(word, "NoOp", {});
    return;
  }
  const NodeId node = nodes[random() % nodes.size()];
  if (choice == 2) body.RemoveNode(node);
  if (choice == 3) body.Rename(node, word);
  if (choice == 4) body.SetDevice(node, random() % 2 == 0 ? "" : "/cpu:0");
  if (choice == 5) body.RemoveAttr(node, word);
  if (choice == 6 && node != nodes[0]) body.AddControlEdge(nodes[0], node);
  if (choice > 6) body.SetAttr(node, word, AttrValue::Integers(Dims(random() % 3, 1)));
}

void EditAtRandom(Graph& graph, std::mt19937& random) {
  const std::string name(1, static_cast<char>('f' + (random() % 4)));
  const auto choice = random() % 16;
  if (choice < 7) return EditNodes(graph, random);
  if (graph.FindFunction(name) == nullptr) {
    graph.AddFunction(name);
  } else if (choice == 7) {
    graph.RemoveFunction(name);
  } else if (choice == 8) {
    graph.EditFunction(name).stateful = random() % 2 == 0;
  } else {
    EditNodes(graph.EditFunction(name).body, random);
  }
}

TEST(EditGraph, GivesWhatWritingAnewWould) {
  std::mt19937 random(1);
  for (int run = 0; run < 40; ++run) {
    const pb::Message& prototype = run % 2 == 0 ? WithMaps() : proto::GraphDef::default_instance();
    const std::unique_ptr<pb::Message> message(prototype.New());
    for (int step = 0; step < 60; ++step) {
      std::string expected;
      OrThrow(EditGraph(*message, [&](Graph graph) {
        for (auto edits = random() % 8; edits > 0; --edits) EditAtRandom(graph, random);
        expected = Text(*MessageOf(prototype, graph));
        return graph;
      }));
      ASSERT_EQ(Text(*message), expected) << "run " << run << ", step " << step;
    }
  }
}

Graph Chain() {
  Graph graph;
  Sketch sketch(graph);
  sketch.Feed("unused", Dims{2});
  const Function& f = testing::Define(graph, "f", DType::kF32,
                                      [](Sketch& body, Port x) { return body.Op("Neg", {x}); });
  sketch.Call(f, {sketch.Feed("x", Dims{2})}, "y");
  return graph;
}

TEST(EditGraph, KeepsTheObjectsOfWhatStays) {
  const auto message = MessageOf(WithMaps(), Chain());
  const pb::Message* x = &NodeAt(*message, 1);
  OrThrow(EditGraph(*message, [](Graph graph) {
    graph.RemoveNode(graph.Find("unused"));
    graph.SetAttr(graph.Find("x"), "_seen", AttrValue::Bool(true));
    return graph;
  }));
  EXPECT_EQ(&NodeAt(*message, 0), x);
  EXPECT_TRUE(Text(*x).contains("_seen"));
}

TEST(EditGraph, LeavesTheMessageAsItWasAfterAFailure) {
  const auto message = MessageOf(WithMaps(), Chain());
  const std::string before = Text(*message);
  EXPECT_EQ(EditGraph(*message, [](const Graph&) { return absl::AbortedError("no"); }).code(),
            absl::StatusCode::kAborted);
  const absl::Status refused = EditGraph(*message, [](Graph graph) {
    graph.RemoveNode(graph.Find("unused"));
    graph.Rename(graph.Find("y"), "\xff");
    return graph;
  });
  EXPECT_TRUE(refused.ToString().contains("UTF-8")) << refused;
  EXPECT_EQ(Text(*message), before);
}

TEST(EditGraph, RestoresAMessageThatProtobufCouldNotParse) {
  const auto message = MessageOf(WithMaps(), Chain());
  pb::Message& node = *message->GetReflection()->MutableRepeatedMessage(
      message.get(), message->GetDescriptor()->FindFieldByName("node"), 0);
  node.GetReflection()->SetString(&node, node.GetDescriptor()->FindFieldByName("name"), "caf\xe9");
  const std::string before = Text(*message);
  EXPECT_FALSE(EditGraph(*message, [](Graph graph) {
                 graph.SetDevice(graph.Find("caf\xe9"), "/cpu:0");
                 return graph;
               }).ok());
  EXPECT_EQ(Text(*message), before);
}

// Bytes of a graph with one function, whose one node has these bytes.
std::string WithBody(std::string_view node) {
  proto::GraphDef graph_def;
  proto::FunctionDef& function = *graph_def.mutable_library()->add_function();
  function.mutable_signature()->set_name("f");
  proto::FunctionDef::GetReflection()->MutableUnknownFields(&function)->AddLengthDelimited(
      proto::FunctionDef::kNodeDefFieldNumber, std::string(node));
  return graph_def.SerializeAsString();
}

TEST(EditGraph, TakesAnUnreadBodyAsProtobufWould) {
  proto::NodeDef node;
  const auto add = [&](int value) {
    proto::AttrEntry& entry = *node.add_attr();
    entry.set_key("a");
    entry.mutable_value()->set_i(value);
    return WithBody(node.SerializeAsString());
  };
  const std::unique_ptr<pb::Message> message(WithMaps().New());
  ASSERT_TRUE(message->ParseFromString(add(2)));
  const std::string before = Text(*message);
  EXPECT_FALSE(
      EditGraph(*message, [](const Graph&) { return ReadGraph(WithBody("\x0a\x7f")); }).ok());
  EXPECT_EQ(Text(*message), before);

  node.Clear();
  add(1);
  const Graph repeating = OrThrow(ReadGraph(add(2)));
  OrThrow(EditGraph(*message, [&](const Graph&) { return Graph(repeating); }));
  EXPECT_EQ(Text(*message), Text(*MessageOf(WithMaps(), repeating)));
}

TEST(EditGraph, KeepsLargeWeights) {
  Graph graph = Chain();
  Tensor weights(DType::kF32, {5 << 20});
  weights.SetFloat(12345, 1);
  Sketch(graph).Constant(weights);
  const auto message = MessageOf(proto::GraphDef::default_instance(), graph);
  const auto change = [](Graph edited) {
    edited.RemoveNode(edited.Find("unused"));
    return edited;
  };
  OrThrow(EditGraph(*message, change));
  EXPECT_TRUE(OrThrow(WriteGraph(OrThrow(ReadGraph(*message)))) ==
              OrThrow(WriteGraph(change(graph))));
}

}  // namespace
}  // namespace trestle

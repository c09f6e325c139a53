// Bridges a tensorflow::GraphDef in place, in a program that links TensorFlow's generated code.
#include <iostream>

#include "google/protobuf/text_format.h"
#include "tensorflow/core/framework/graph.pb.h"
#include "trestle/bridge.h"

constexpr char kGraph[] = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "y" op: "Tanh" input: "x" attr { key: "T" value { type: DT_FLOAT } }
         attr { key: "_XlaCompile" value { b: true } } })";

int main() {
  tensorflow::GraphDef graph;
  if (!google::protobuf::TextFormat::ParseFromString(kGraph, &graph)) return 1;
  const auto bridged = trestle::Bridge(graph, {.devices = {"/device:CPU:0"}});
  std::cout << (bridged.ok() ? ToString(bridged->report) : bridged.status().ToString());
  for (const tensorflow::NodeDef& node : graph.node()) {
    if (node.op() == "XlaLaunch") return 0;
  }
  return 1;
}

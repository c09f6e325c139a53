#include <string>

#include "trestle/graph/inspect.h"

namespace trestle {
namespace {

// Gathers items between an opening and a closing text, which appear only if there are any.
class Listing {
 public:
  Listing(std::string_view open, std::string_view close) : open_(open), close_(close) {}
  void Add(std::string_view item) {
    text_.append(empty_ ? open_ : ", ").append(item);
    empty_ = false;
  }
  std::string text() const { return empty_ ? "" : text_ + std::string(close_); }

 private:
  std::string_view open_;
  std::string_view close_;
  std::string text_;
  bool empty_ = true;
};

std::string SourceText(const Graph& graph, Port port) {
  return port ? graph.TensorName(port) : "?";
}

std::string NodeLine(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  Listing inputs("", "");
  for (const Edge edge : graph.data_inputs(id)) inputs.Add(SourceText(graph, edge.source()));
  Listing controls(" after(", ")");
  for (const Edge edge : graph.control_inputs(id)) controls.Add(graph[edge.from].name());
  Listing attrs(" {", "}");
  for (const Attr* attr : node.form().attrs) attrs.Add(Format("{}={}", attr->key(), *attr));
  Listing device(" on ", "");
  if (!node.device().empty()) device.Add(node.device());
  Listing types(" : ", "");
  for (const DType type : node.form().output_types) types.Add(ToString(type));
  return Format("{} = {}({}){}{}{}{}\n", node.name(), node.op(), inputs.text(), controls.text(),
                attrs.text(), device.text(), types.text());
}

std::string FunctionText(const Function& function) {
  const Graph& body = function.body;
  Listing arguments("", "");
  for (const NodeId node : function.arguments) {
    arguments.Add(Format("{}: {}", body[node].name(), body[node].output_type(0)));
  }
  std::string text = Format("\nfunction {}({}) {{\n", function.name, arguments.text());
  for (const NodeId node : body.nodes()) {
    if (body[node].op() != "_Arg" && body[node].op() != "_Retval") {
      text += "  " + NodeLine(body, node);
    }
  }
  Listing results(" ", "");
  for (size_t i = 0; i < function.results.size(); ++i) {
    results.Add(SourceText(body, function.result(i)));
  }
  Listing controls(" after(", ")");
  for (const Function::Result& result : function.control_results) {
    controls.Add(body[result.node].name());
  }
  return text + Format("  return{}{}\n}}\n", results.text(), controls.text());
}

}  // namespace

std::string ToString(const Graph& graph) {
  std::string text;
  for (const NodeId node : graph.nodes()) text += NodeLine(graph, node);
  if (!graph.function_name().empty()) return text;
  for (const Function* function : graph.functions()) text += FunctionText(*function);
  return text;
}

}  // namespace trestle

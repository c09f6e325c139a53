// Builds small graphs for tests, with the attributes that follow from the inputs filled in.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "trestle/graph/graph.h"

namespace trestle::testing {

class Sketch {
 public:
  explicit Sketch(Graph& graph) : graph_(graph) {}

  Port Feed(std::string_view name, const Shape& shape, DType type = DType::kF32) {
    return Node(name, "Placeholder", {},
                {{"dtype", AttrValue::Type(type)}, {"shape", AttrValue::OfShape(shape)}});
  }
  Port Int(int64_t value) { return Constant(Tensor::OfInts(DType::kI32, {}, {value})); }
  Port Vector(Ints values) {
    return Constant(Tensor::OfInts(DType::kI32, {std::ssize(values)}, values));
  }
  Port Constant(const Tensor& value) {
    return Node("", "Const", {},
                {{"dtype", AttrValue::Type(value.type())}, {"value", AttrValue::OfTensor(value)}});
  }
  Port Node(std::string_view name, std::string_view op, const std::vector<Port>& inputs,
            std::initializer_list<NamedValue> attrs = {}) {
    const std::string numbered = "n" + std::to_string(graph_.node_limit());
    return {graph_.AddNode(name.empty() ? numbered : name, op, inputs, attrs)};
  }
  // An op whose T is the type of its first input.
  Port Op(std::string_view op, const std::vector<Port>& inputs, std::string_view name = "") {
    return Node(name, op, inputs, {{"T", TypeOf(inputs[0])}});
  }
  // The same, for an op that takes a list, then `others` more inputs.
  Port ListOp(std::string_view op, const std::vector<Port>& inputs, int others = 0) {
    return Node("", op, inputs,
                {{"T", TypeOf(inputs[0])}, {"N", AttrValue::Int(std::ssize(inputs) - others)}});
  }
  Port Call(const Function& function, const std::vector<Port>& inputs, std::string_view name = "") {
    std::vector<DType> results;
    results.reserve(function.results.size());
    for (size_t i = 0; i < function.results.size(); ++i) results.push_back(function.result_type(i));
    return Node(name, "StatefulPartitionedCall", inputs,
                {{"Tin", TypesOf(inputs)},
                 {"Tout", AttrValue::Types(results)},
                 {"f", AttrValue::Function(function.name)}});
  }

  AttrValue TypeOf(Port port) const { return AttrValue::Type(graph_.type(port)); }
  AttrValue TypesOf(const std::vector<Port>& ports) const {
    std::vector<DType> types;
    types.reserve(ports.size());
    for (const Port port : ports) types.push_back(graph_.type(port));
    return AttrValue::Types(types);
  }

 private:
  Graph& graph_;
};

// A function of one tensor, whose result `build` makes from a Sketch of its body and its argument.
template <typename Build>
Function& Define(Graph& graph, std::string_view name, DType type, Build build) {
  Function& function = graph.AddFunction(name);
  Sketch body(function.body);
  const Port result = build(body, function.AddArgument("x", type));
  function.AddResult("y", result, function.body.type(result));
  return function;
}

// A V1 loop over one variable, whose next value `step` makes. Returns its Exit.
template <typename Step>
Port V1Loop(Graph& graph, std::string_view frame, Port initial, Port keep_going, Step step) {
  Sketch sketch(graph);
  const auto enter = [&](Port value, bool constant) {
    return sketch.Node("", "Enter", {value},
                       {{"T", sketch.TypeOf(value)},
                        {"frame_name", AttrValue::String(frame)},
                        {"is_constant", AttrValue::Bool(constant)}});
  };
  const Port merge = sketch.ListOp("Merge", {enter(initial, false), Port()});
  const Port condition = sketch.Node("", "LoopCond", {enter(keep_going, true)});
  const Port leave = sketch.Op("Switch", {merge, condition});
  const Port next = step(sketch.Op("Identity", {{leave.node, 1}}));
  graph.SetInput(merge.node, 1, sketch.Op("NextIteration", {next}));
  return sketch.Op("Exit", {leave});
}

}  // namespace trestle::testing

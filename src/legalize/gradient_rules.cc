#include "legalize/gradient_rules.h"

#include <algorithm>
#include <numbers>

namespace trestle {
namespace {

using Flows = std::vector<Flow>;

// One node: its inputs `x`, its first output `y`, and that output's weight `g`.
struct Step {
  const Form& form;
  Flows x;
  Flow y;
  Flow g;

  bool flag(std::string_view key) const { return form.attr(key).boolean(); }
};

Flow ShapeOf(Flow x) { return x.Apply("Shape"); }
Flow Conj(Flow x) { return IsComplex(x.type()) ? x.Apply("Conj") : x; }
Flow Cast(Flow x, DType type) { return x.Apply("Cast", {}, {{"DstT", AttrValue::Type(type)}}); }
Flow Masked(Flow condition, Flow g) { return condition.Apply("SelectV2", {g, g.Number(0)}); }

// Sums a weight over the axes that `x` was broadcast along.
Flow Unbroadcast(Flow weight, Flow x) {
  const Flow axes = ShapeOf(x).Apply("BroadcastGradientArgs", {ShapeOf(weight)});
  return weight.Apply("Sum", {axes}).Apply("Reshape", {ShapeOf(x)});
}

Flows Both(const Step& s, Flow first, Flow second) {
  return {Unbroadcast(first, s.x[0]), Unbroadcast(second, s.x[1])};
}

Flows Slope(const Step& s, Flow slope) { return {s.g * Conj(slope)}; }
Flows Same(const Step& s) { return {s.g}; }
Flows None(const Step& /*s*/) { return {}; }
Flows Reshaped(const Step& s) { return {s.g.Apply("Reshape", {ShapeOf(s.x[0])})}; }
Flows OfSum(const Step& s) { return Both(s, s.g, s.g); }
Flows FromResult(const Step& s) { return {s.y.Apply(Format("{}Grad", s.form.op), {s.g})}; }
Flows FromInput(const Step& s) { return {s.g.Apply(Format("{}Grad", s.form.op), {s.x[0]})}; }
Flows FromActivation(const Step& s) { return {s.g.Apply(Format("{}Grad", s.form.op), {s.y})}; }
Flow OneMinusSquare(Flow x) { return x.Number(1) - (x * x); }

Flows OfQuotient(const Step& s) { return Both(s, s.g / Conj(s.x[1]), s.g * Conj(-s.y / s.x[1])); }

Flows OfExtreme(const Step& s) {
  const Flow first =
      Masked(s.x[0].Apply(s.form.op == "Maximum" ? "GreaterEqual" : "LessEqual", {s.x[1]}), s.g);
  return Both(s, first, s.g - first);
}

Flows OfPower(const Step& s) {
  const Flow base = s.x[0];
  const Flow has_log =
      base.Apply(IsComplex(base.type()) ? "NotEqual" : "Greater", {base.Number(0)});
  return Both(s, s.g * Conj(s.x[1] * base.Apply("Pow", {s.x[1] - base.Number(1)})),
              s.g * Conj(s.y * Masked(has_log, base.Apply("Log"))));
}

Flows OfMatMul(const Step& s) {
  const bool batched = s.form.op != "MatMul";
  const std::string_view first = batched ? "adj_x" : "transpose_a";
  const std::string_view second = batched ? "adj_y" : "transpose_b";
  const auto product = [&](Flow a, bool turn_a, Flow b, bool turn_b) {
    return a.Apply(s.form.op, {b},
                   {{first, AttrValue::Bool(turn_a)}, {second, AttrValue::Bool(turn_b)}});
  };
  const Flow a = batched ? s.x[0] : Conj(s.x[0]);
  const Flow b = batched ? s.x[1] : Conj(s.x[1]);
  const bool turn_a = s.flag(first);
  const bool turn_b = s.flag(second);
  return Both(s, turn_a ? product(b, turn_b, s.g, true) : product(s.g, false, b, !turn_b),
              turn_b ? product(s.g, true, a, turn_a) : product(a, !turn_a, s.g, false));
}

Flow Kept(const Step& s, std::string_view reduction, Flow x) {
  return x.Apply(reduction, {s.x[1]}, {{"keep_dims", AttrValue::Bool(true)}});
}

// Shares a reduction's weight among the elements that it covers.
Flows OfReduction(const Step& s) {
  const Flow kept = Kept(s, s.form.op, s.x[0]);
  const Flow g = s.g.Apply("Reshape", {ShapeOf(kept)});
  const bool is_extreme = s.form.op == "Max" || s.form.op == "Min";
  const Flow shares =
      is_extreme ? Cast(s.x[0].Apply("Equal", {kept}), g.type()) : s.x[0].Apply("OnesLike");
  return {s.form.op == "Sum" ? shares * g : shares * (g / Kept(s, "Sum", shares))};
}

Flow SumOfRow(Flow x) {
  return x.Apply("Sum", {x.Number(-1, DType::kI32)}, {{"keep_dims", AttrValue::Bool(true)}});
}

Flows OfConcat(const Step& s) {
  const Flow axis = Cast(s.x.back(), DType::kI32);
  Flow start = ShapeOf(s.g).Apply("ZerosLike");
  const Flow rank = s.g.Apply("Rank");
  const Flow along =
      axis.Apply("FloorMod", {rank}).Apply("OneHot", {rank, axis.Number(1), axis.Number(0)});
  Flows parts;
  for (size_t i = 0; i + 1 < s.x.size(); ++i) {
    parts.push_back(s.g.Apply("Slice", {start, ShapeOf(s.x[i])}));
    start = start + (along * ShapeOf(s.x[i]));
  }
  return parts;
}

Flows OfPack(const Step& s) {
  const Flow rows = s.g.Apply(
      "Unpack", {},
      {{"num", AttrValue::Int(std::ssize(s.x))}, {"axis", AttrValue::CopyOf(s.form.attr("axis"))}});
  Flows parts;
  for (int i = 0; i < std::ssize(s.x); ++i) parts.push_back(rows.output(i));
  return parts;
}

Flows OfStridedSlice(const Step& s) {
  const auto mask = [&](std::string_view key) {
    return NamedValue{key, AttrValue::CopyOf(s.form.attr(key))};
  };
  return {Cast(ShapeOf(s.x[0]), s.x[1].type())
              .Apply("StridedSliceGrad", {s.x[1], s.x[2], s.x[3], s.g},
                     {mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"),
                      mask("new_axis_mask"), mask("shrink_axis_mask")})};
}

struct Rule {
  std::string_view op;
  Flows (*apply)(const Step& s);
};

constexpr Rule kRules[] = {
    {"Identity", Same},
    {"Snapshot", Same},
    {"CheckNumerics", Same},
    {"EnsureShape", Same},
    {"StopGradient", None},
    {"ZerosLike", None},
    {"OnesLike", None},
    {"Sign", None},
    {"Floor", None},
    {"Ceil", None},
    {"Round", None},
    {"ReadVariableOp", None},
    {"Reshape", Reshaped},
    {"Squeeze", Reshaped},
    {"ExpandDims", Reshaped},
    {"Tanh", FromResult},
    {"Sigmoid", FromResult},
    {"Sqrt", FromResult},
    {"Rsqrt", FromResult},
    {"Reciprocal", FromResult},
    {"Relu", FromInput},
    {"Relu6", FromInput},
    {"Softplus", FromInput},
    {"Softsign", FromInput},
    {"Elu", FromActivation},
    {"Selu", FromActivation},
    {"Neg", [](const Step& s) -> Flows { return {-s.g}; }},
    {"Conj", [](const Step& s) -> Flows { return {Conj(s.g)}; }},
    {"Abs", [](const Step& s) { return Slope(s, s.x[0].Apply("Sign")); }},
    {"Square", [](const Step& s) { return Slope(s, s.x[0] + s.x[0]); }},
    {"L2Loss", [](const Step& s) { return Slope(s, s.x[0]); }},
    {"Exp", [](const Step& s) { return Slope(s, s.y); }},
    {"Expm1", [](const Step& s) { return Slope(s, s.x[0].Apply("Exp")); }},
    {"Log", [](const Step& s) { return Slope(s, s.x[0].Apply("Reciprocal")); }},
    {"Log1p", [](const Step& s) { return Slope(s, (s.x[0] + s.y.Number(1)).Apply("Reciprocal")); }},
    {"Sin", [](const Step& s) { return Slope(s, s.x[0].Apply("Cos")); }},
    {"Cos", [](const Step& s) { return Slope(s, -s.x[0].Apply("Sin")); }},
    {"Tan", [](const Step& s) { return Slope(s, s.y.Number(1) + (s.y * s.y)); }},
    {"Sinh", [](const Step& s) { return Slope(s, s.x[0].Apply("Cosh")); }},
    {"Cosh", [](const Step& s) { return Slope(s, s.x[0].Apply("Sinh")); }},
    {"Asin", [](const Step& s) { return Slope(s, OneMinusSquare(s.x[0]).Apply("Rsqrt")); }},
    {"Acos", [](const Step& s) { return Slope(s, -OneMinusSquare(s.x[0]).Apply("Rsqrt")); }},
    {"Atanh", [](const Step& s) { return Slope(s, OneMinusSquare(s.x[0]).Apply("Reciprocal")); }},
    {"Atan",
     [](const Step& s) {
       return Slope(s, (s.y.Number(1) + (s.x[0] * s.x[0])).Apply("Reciprocal"));
     }},
    {"Asinh", [](const Step& s) { return Slope(s, s.y.Apply("Cosh").Apply("Reciprocal")); }},
    {"Acosh", [](const Step& s) { return Slope(s, s.y.Apply("Sinh").Apply("Reciprocal")); }},
    {"Erf",
     [](const Step& s) {
       return Slope(s,
                    s.y.Number(2 * std::numbers::inv_sqrtpi) * (-(s.x[0] * s.x[0])).Apply("Exp"));
     }},
    {"Lgamma", [](const Step& s) { return Slope(s, s.x[0].Apply("Digamma")); }},
    {"Cast", [](const Step& s) -> Flows { return {Cast(s.g, s.x[0].type())}; }},
    {"Add", OfSum},
    {"AddV2", OfSum},
    {"AddN", [](const Step& s) { return Flows(s.x.size(), s.g); }},
    {"Sub", [](const Step& s) { return Both(s, s.g, -s.g); }},
    {"Mul", [](const Step& s) { return Both(s, s.g * Conj(s.x[1]), s.g * Conj(s.x[0])); }},
    {"Div", OfQuotient},
    {"RealDiv", OfQuotient},
    {"Pow", OfPower},
    {"Maximum", OfExtreme},
    {"Minimum", OfExtreme},
    {"SquaredDifference",
     [](const Step& s) {
       const Flow first = s.g * (s.g.Number(2) * (s.x[0] - s.x[1]));
       return Both(s, first, -first);
     }},
    {"Select",
     [](const Step& s) -> Flows {
       const Flow first = s.x[0].Apply("Select", {s.g, s.g.Apply("ZerosLike")});
       return {{}, first, s.g - first};
     }},
    {"SelectV2",
     [](const Step& s) -> Flows {
       const Flow first = Masked(s.x[0], s.g);
       return {{}, Unbroadcast(first, s.x[1]), Unbroadcast(s.g - first, s.x[2])};
     }},
    {"BiasAdd",
     [](const Step& s) -> Flows {
       return {s.g, s.g.Apply("BiasAddGrad", {},
                              {{"data_format", AttrValue::CopyOf(s.form.attr("data_format"))}})};
     }},
    {"MatMul", OfMatMul},
    {"BatchMatMul", OfMatMul},
    {"BatchMatMulV2", OfMatMul},
    {"Sum", OfReduction},
    {"Mean", OfReduction},
    {"Max", OfReduction},
    {"Min", OfReduction},
    {"Softmax", [](const Step& s) -> Flows { return {(s.g - SumOfRow(s.g * s.y)) * s.y}; }},
    {"LogSoftmax",
     [](const Step& s) -> Flows { return {s.g - (SumOfRow(s.g) * s.y.Apply("Exp"))}; }},
    {"Transpose",
     [](const Step& s) -> Flows {
       return {s.g.Apply("Transpose", {s.x[1].Apply("InvertPermutation")})};
     }},
    {"ReverseV2", [](const Step& s) -> Flows { return {s.g.Apply("ReverseV2", {s.x[1]})}; }},
    {"BroadcastTo", [](const Step& s) -> Flows { return {Unbroadcast(s.g, s.x[0])}; }},
    {"Fill", [](const Step& s) -> Flows { return {{}, Unbroadcast(s.g, s.x[1])}; }},
    {"ConcatV2", OfConcat},
    {"Pack", OfPack},
    {"StridedSlice", OfStridedSlice},
};

// A call's derivative is its function's, which is asked for in the same way.
Flows OfCall(Graph& graph, const Step& s, const Flows& weights) {
  std::vector<Port> inputs;
  std::vector<DType> types;
  for (const Flows* list : {&s.x, &weights}) {
    for (const Flow flow : *list) {
      inputs.push_back(flow.port());
      types.push_back(flow.type());
    }
  }
  const NodeId node = graph.AddNode(
      "gradient", "SymbolicGradient", inputs,
      {{"Tin", AttrValue::Types(types)},
       {"Tout", AttrValue::Types(s.form.input_types)},
       {"f", AttrValue::Function(s.form.is_call ? s.form.op : s.form.attr("f").function().name)}});
  Flows found;
  for (int i = 0; i < std::ssize(s.x); ++i) found.emplace_back(graph, Port{node, i});
  return found;
}

}  // namespace

Flow Flow::Apply(std::string_view op, std::initializer_list<Flow> others,
                 std::initializer_list<NamedValue> attrs) const {
  std::vector<Port> inputs = {port_};
  for (const Flow other : others) inputs.push_back(other.port_);
  const NodeId node = graph_->AddNode(Format("gradient/{}", op), op, inputs, attrs);
  const auto args = (*graph_)[node].form().signature->inputs;
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].type_attr.empty()) continue;
    graph_->SetAttr(node, args[i].type_attr, AttrValue::Type(graph_->type(inputs[i])));
  }
  return {*graph_, {node, 0}};
}

Flow Flow::Number(double value, DType type) const {
  return {*graph_,
          {graph_->AddNode("gradient/Const", "Const", {},
                           {{"dtype", AttrValue::Type(type)},
                            {"value", AttrValue::OfTensor(Tensor::OfFloats(type, {}, {value}))}})}};
}

Flows InputWeights(Graph& graph, NodeId node, const Flows& weights) {
  Step step{.form = graph[node].form(), .y = {graph, {node, 0}}, .g = weights.front()};
  for (const Edge edge : graph.data_inputs(node)) step.x.emplace_back(graph, edge.source());
  if (step.form.is_call || step.form.op.ends_with("PartitionedCall"))
    return OfCall(graph, step, weights);
  if (step.form.op == "IdentityN") return weights;
  const Rule* rule = std::ranges::find(kRules, step.form.op, &Rule::op);
  if (rule == std::end(kRules)) {
    Diagnostic missing = graph.Blame(node, Cause::kUnsupported,
                                     "SymbolicGradient has no rule for the derivative of this op");
    missing.remedy = "take the gradient with tf.gradients or a GradientTape before exporting";
    throw Error(std::move(missing));
  }
  return rule->apply(step);
}

}  // namespace trestle

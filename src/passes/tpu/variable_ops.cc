#include "passes/tpu/variable_ops.h"

#include <algorithm>
#include <limits>

#include "hlo/ir.h"
#include "passes/edit.h"
#include "trestle/attributes.h"

namespace trestle::tpu {
namespace {

using hlo::Opcode;
using Values = std::initializer_list<NamedValue>;

// Builds the ops that replace one node. The last of them takes the node's place.
class Rewriter {
 public:
  Rewriter(VariableOps& ops, Graph& body, NodeId node, DType type)
      : ops_(ops),
        body_(body),
        node_(node),
        form_(body[node].form()),
        in_(DataInputs(body, node)),
        type_(type) {}

  Port in(int index) const { return in_[index]; }
  DType type() const { return type_; }
  const Form& form() const { return form_; }
  AttrValue attr(std::string_view key) const { return AttrValue::CopyOf(form_.attr(key)); }
  static NamedValue T(DType type) { return {"T", AttrValue::Type(type)}; }

  Port Add(std::string_view op, absl::Span<const Port> inputs, Values attrs) {
    return {body_.AddNode(Format("{}/{}", body_[node_].name(), op), op, inputs, attrs)};
  }
  Port Constant(const Tensor& value) {
    return AddConstant(body_, Format("{}/Const", body_[node_].name()), value);
  }
  Port Scalar(int64_t value, DType type = DType::kI32) {
    return Constant(Tensor::OfInts(type, {}, {value}));
  }
  Port Become(std::string_view op, absl::Span<const Port> inputs, Values attrs) {
    return Become(body_.MakeForm(op, attrs), inputs);
  }
  Port BecomeTyped(std::string_view op, absl::Span<const Port> inputs) {
    return Become(ops_.Typed(body_, op, type_), inputs);
  }
  Port Become(const Form& form, absl::Span<const Port> inputs) {
    body_.SetForm(node_, form);
    body_.SetInputs(node_, inputs);
    if (const Attr* sharding = FindAttr(form_.attrs, kShardingAttr))
      body_.SetAttr(node_, *sharding);
    return {node_};
  }
  // The same inputs and attributes under another op.
  Port Rename(std::string_view op) {
    std::vector<const Attr*> attrs(form_.attrs.begin(), form_.attrs.end());
    std::erase_if(attrs, [](const Attr* attr) { return attr->key().starts_with('_'); });
    return Become(body_.MakeForm(op, attrs), in_);
  }

  Port Gather(Port from, Port indices, DType from_type, DType index_type) {
    return Add("GatherV2", {from, indices, Scalar(0)},
               {{"Tparams", AttrValue::Type(from_type)},
                {"Tindices", AttrValue::Type(index_type)},
                {"Taxis", AttrValue::Type(DType::kI32)}});
  }

 private:
  VariableOps& ops_;
  Graph& body_;
  NodeId node_;
  const Form& form_;
  std::vector<Port> in_;
  DType type_;
};

// Each takes the op that its row names, and returns the variable's new value if it has one.
using Conversion = Port (*)(Rewriter& node, std::string_view op);

Port OfValue(Rewriter& node, std::string_view op) { return node.BecomeTyped(op, {node.in(0)}); }

Port OfOperand(Rewriter& node, std::string_view op) { return node.BecomeTyped(op, {node.in(1)}); }

Port OfBoth(Rewriter& node, std::string_view op) {
  return node.BecomeTyped(op, {node.in(0), node.in(1)});
}

Port Nothing(Rewriter& node, std::string_view op) { return node.Become(op, {}, {}); }

Port Initialized(Rewriter& node, std::string_view op) {
  return node.Become(op, {node.Scalar(1, DType::kBool)}, {Rewriter::T(DType::kBool)});
}

Port ShapeOf(Rewriter& node, std::string_view op) {
  return node.Become(op, {node.in(0)},
                     {Rewriter::T(node.type()), {"out_type", node.attr("out_type")}});
}

Port Gather(Rewriter& node, std::string_view op) {
  return node.Become(
      op, {node.in(0), node.in(1), node.Scalar(node.form().attr("batch_dims").integer())},
      {{"Tparams", node.attr("dtype")},
       {"Tindices", node.attr("Tindices")},
       {"Taxis", AttrValue::Type(DType::kI32)},
       {"batch_dims", node.attr("batch_dims")}});
}

Port GatherNd(Rewriter& node, std::string_view op) {
  return node.Become(op, {node.in(0), node.in(1)},
                     {{"Tparams", node.attr("dtype")}, {"Tindices", node.attr("Tindices")}});
}

Port Renamed(Rewriter& node, std::string_view op) { return node.Rename(op); }

Port ScatterNd(Rewriter& node, std::string_view op) {
  return node.Become(op, {node.in(0), node.in(1), node.in(2)},
                     {Rewriter::T(node.type()), {"Tindices", node.attr("Tindices")}});
}

// A scatter's updates may be one scalar for all rows.
Port RowUpdates(Rewriter& node) {
  const Port rows = node.Gather(node.in(0), node.in(1), node.type(), node.form().input_types[1]);
  const Port shape = node.Add("Shape", {rows}, {Rewriter::T(node.type())});
  return node.Add("BroadcastTo", {node.in(2), shape}, {Rewriter::T(node.type())});
}

Port Scatter(Rewriter& node, std::string_view op) {
  const Port indices =
      node.Add("ExpandDims", {node.in(1), node.Scalar(-1)}, {{"T", node.attr("Tindices")}});
  return node.Become(op, {node.in(0), indices, RowUpdates(node)},
                     {Rewriter::T(node.type()), {"Tindices", node.attr("Tindices")}});
}

// No op scatters products into a tensor, so the factors of each row are multiplied first.
Port ScatterFactors(Rewriter& node, std::string_view op) {
  const Port shape = node.Add("Shape", {node.in(0)}, {Rewriter::T(node.type())});
  const Port rows = node.Gather(shape, node.Scalar(0), DType::kI32, DType::kI32);
  const Port factors = node.Add("UnsortedSegmentProd", {RowUpdates(node), node.in(1), rows},
                                {Rewriter::T(node.type()), {"Tindices", node.attr("Tindices")}});
  return node.BecomeTyped(op, {node.in(0), factors});
}

// The state is a 128-bit counter and a key. Each unit of `delta` skips 256 draws.
Port SkipDraws(Rewriter& node, std::string_view op) {
  constexpr DType kWord = DType::kI64;
  const NamedValue word = Rewriter::T(kWord);
  const auto cast = [&](Port value, DType from) {
    return node.Add("Cast", {value},
                    {{"SrcT", AttrValue::Type(from)}, {"DstT", AttrValue::Type(kWord)}});
  };
  // With the top bits flipped, a signed comparison orders unsigned numbers.
  const Port top_bit = node.Scalar(std::numeric_limits<int64_t>::min(), kWord);
  const auto flipped = [&](Port value) { return node.Add("BitwiseXor", {value, top_bit}, {word}); };
  const Port step = node.Add(
      "Mul", {cast(node.in(2), node.form().input_types[2]), node.Scalar(256, kWord)}, {word});
  const Port low = node.Add(
      "AddV2", {node.Gather(node.in(0), node.Scalar(0), kWord, DType::kI32), step}, {word});
  const Port carry = cast(node.Add("Less", {flipped(low), flipped(step)}, {word}), DType::kBool);
  const Port steps =
      node.Add("Pack", {step, carry, node.Scalar(0, kWord)}, {word, {"N", AttrValue::Int(3)}});
  node.Become(op, {node.in(0)}, {word});
  return node.Add("AddV2", {node.in(0), steps}, {word});
}

struct Row {
  std::string_view name;
  Conversion convert;
  std::string_view op;
  bool writes = true;
};

constexpr Row kRows[] = {
    {"ReadVariableOp", OfValue, "Identity", false},
    {"AssignVariableOp", OfOperand, "Identity"},
    {"AssignAddVariableOp", OfBoth, "AddV2"},
    {"AssignSubVariableOp", OfBoth, "Sub"},
    {"DisableCopyOnRead", Nothing, "NoOp", false},
    {"VarIsInitializedOp", Initialized, "Identity", false},
    {"VariableShape", ShapeOf, "Shape", false},
    {"ResourceGather", Gather, "GatherV2", false},
    {"ResourceGatherNd", GatherNd, "GatherNd", false},
    {"ResourceStridedSliceAssign", Renamed, "TensorStridedSliceUpdate"},
    {"ResourceScatterUpdate", Scatter, "TensorScatterUpdate"},
    {"ResourceScatterAdd", Scatter, "TensorScatterAdd"},
    {"ResourceScatterSub", Scatter, "TensorScatterSub"},
    {"ResourceScatterMin", Scatter, "TensorScatterMin"},
    {"ResourceScatterMax", Scatter, "TensorScatterMax"},
    {"ResourceScatterMul", ScatterFactors, "Mul"},
    {"ResourceScatterDiv", ScatterFactors, "Div"},
    {"ResourceScatterNdUpdate", ScatterNd, "TensorScatterUpdate"},
    {"ResourceScatterNdAdd", ScatterNd, "TensorScatterAdd"},
    {"ResourceScatterNdSub", ScatterNd, "TensorScatterSub"},
    {"ResourceScatterNdMin", ScatterNd, "TensorScatterMin"},
    {"ResourceScatterNdMax", ScatterNd, "TensorScatterMax"},
    {"RngReadAndSkip", SkipDraws, "Identity"},
    {"RngSkip", SkipDraws, "Identity"},
};

const Row* FindRow(std::string_view op) {
  const Row* row = std::ranges::find(kRows, op, &Row::name);
  return row == std::end(kRows) ? nullptr : row;
}

// ---- Optimizers. Their formulas are written once, as lowerings, and read back from the HLO.

std::string_view OpFor(Opcode opcode) {
  constexpr std::pair<Opcode, std::string_view> kOps[] = {
      {Opcode::kAbs, "Abs"},           {Opcode::kSign, "Sign"},       {Opcode::kNegate, "Neg"},
      {Opcode::kExp, "Exp"},           {Opcode::kLog, "Log"},         {Opcode::kSqrt, "Sqrt"},
      {Opcode::kRsqrt, "Rsqrt"},       {Opcode::kAdd, "AddV2"},       {Opcode::kSubtract, "Sub"},
      {Opcode::kMultiply, "Mul"},      {Opcode::kDivide, "RealDiv"},  {Opcode::kPow, "Pow"},
      {Opcode::kMax, "Maximum"},       {Opcode::kMin, "Minimum"},     {Opcode::kEq, "Equal"},
      {Opcode::kNe, "NotEqual"},       {Opcode::kLt, "Less"},         {Opcode::kLe, "LessEqual"},
      {Opcode::kGt, "Greater"},        {Opcode::kGe, "GreaterEqual"}, {Opcode::kSelect, "SelectV2"},
      {Opcode::kConvert, "Cast"},      {Opcode::kConstant, "Const"},  {Opcode::kParameter, "_Arg"},
      {Opcode::kClamp, "ClipByValue"}, {Opcode::kTuple, "IdentityN"},
  };
  const auto* found = std::ranges::find(kOps, opcode, &std::pair<Opcode, std::string_view>::first);
  return found == std::end(kOps) ? "" : found->second;
}

// The op with a scalar for each input, and each variable written in turn.
absl::StatusOr<Compiled> CompileForScalars(const Form& form, const OpRegistry& ops) {
  Graph graph;
  Function& function = graph.AddFunction("formula");
  std::vector<const Attr*> attrs;
  for (const Attr* attr : form.attrs) {
    if (attr->key().starts_with('_')) continue;
    attrs.push_back(&graph.MakeAttr(attr->key(), AttrValue::CopyOf(*attr)));
  }
  std::vector<Port> inputs;
  std::vector<Argument> arguments;
  for (const DType type : form.input_types) {
    inputs.push_back(function.AddArgument(Format("input_{}", inputs.size()), type));
    arguments.push_back({.shape = Shape::Scalar()});
    if (type == DType::kResource) arguments.back().held_type = form.attr("T").type();
  }
  function.AddControlResult(function.body.AddNode("apply", graph.MakeForm(form.op, attrs), inputs));
  return CompileFunction(graph, function.name, arguments, {{.ops = ops}});
}

std::vector<std::pair<int, Port>> Expand(Rewriter& node, const Compiled& formula) {
  const hlo::ModuleData& module = formula.module.data();
  const hlo::Computation& entry = module.computation(hlo::kEntry);
  absl::flat_hash_map<hlo::InstructionId, Port> ports;
  std::vector<Port> updates;
  for (const hlo::InstructionId id : entry.order) {
    const hlo::Instruction& instruction = module.instructions[id];
    std::vector<Port> in;
    for (const hlo::InstructionId operand : instruction.operands()) in.push_back(ports.at(operand));
    const NamedValue type = Rewriter::T(
        in.empty() ? DType::kInvalid : module.type(instruction.operands().back()).element);
    Port& port = ports[id];
    switch (instruction.opcode) {
      case Opcode::kParameter:
        port = node.in(instruction.number);
        break;
      case Opcode::kConstant:
        port = node.Constant(*instruction.as<hlo::LiteralAttributes>().literal);
        break;
      case Opcode::kConvert:
        port =
            node.Add("Cast", in,
                     {{"SrcT", type.value}, {"DstT", AttrValue::Type(instruction.type->element)}});
        break;
      case Opcode::kClamp:
        port = node.Add("Minimum", {node.Add("Maximum", {in[0], in[1]}, {type}), in[2]}, {type});
        break;
      case Opcode::kTuple:
        updates = in;
        break;
      default:
        port = node.Add(OpFor(instruction.opcode), in, {type});
    }
  }
  if (updates.empty()) updates = {ports.at(entry.root)};
  const Port all =
      node.Become("IdentityN", updates,
                  {{"T", AttrValue::Types(std::vector<DType>(updates.size(), node.type()))}});
  std::vector<std::pair<int, Port>> written;
  for (int i = 0; i < std::ssize(updates); ++i) {
    const auto input =
        std::ranges::find(formula.parameters, formula.results[i].name, &Compiled::Slot::name);
    written.emplace_back(input - formula.parameters.begin(), Port{all.node, i});
  }
  return written;
}

}  // namespace

const Form& VariableOps::Typed(Graph& graph, std::string_view op, DType type) {
  const Form*& form = typed_[{op, type}];
  if (form == nullptr) form = &graph.MakeForm(op, {Rewriter::T(type)});
  return *form;
}

const Compiled* VariableOps::FormulaOf(const Form& form) {
  if (!form.op.starts_with("ResourceApply")) return nullptr;
  std::string key(form.op);
  for (const Signature::AttrRule& rule : form.signature->attrs)
    key += ToString(form.attr(rule.name));
  const auto [formula, is_new] = formulas_.try_emplace(key);
  if (is_new) {
    absl::StatusOr<Compiled> compiled = CompileForScalars(form, ops_);
    if (!compiled.ok()) return nullptr;
    const hlo::ModuleData& module = compiled->module.data();
    const auto has_op = [&](hlo::InstructionId id) {
      return !OpFor(module.instructions[id].opcode).empty();
    };
    if (std::ranges::all_of(module.computation(hlo::kEntry).order, has_op)) {
      formula->second = *std::move(compiled);
    }
  }
  return formula->second ? &*formula->second : nullptr;
}

std::optional<VariableOps::Use> VariableOps::Describe(const Form& form, const Shape& shape) {
  const Row* row = FindRow(form.op);
  if (row == nullptr && FormulaOf(form) == nullptr) return std::nullopt;
  if (row != nullptr && row->convert == SkipDraws) {
    if (shape != Shape(Dims{3})) return std::nullopt;  // Not Philox.
    return Use{DType::kI64, true};
  }
  const Attr* type = form.find_attr("dtype");
  if (type == nullptr) type = form.find_attr("T");
  return Use{type == nullptr ? DType::kInvalid : type->type(), row == nullptr || row->writes};
}

std::vector<std::pair<int, Port>> VariableOps::Convert(Graph& body, NodeId node, DType type) {
  Rewriter rewriter(*this, body, node, type);
  const Row* row = FindRow(body[node].op());
  if (row == nullptr) return Expand(rewriter, *FormulaOf(body[node].form()));
  const Port value = row->convert(rewriter, row->op);
  if (!row->writes) return {};
  return {{0, value}};
}

}  // namespace trestle::tpu

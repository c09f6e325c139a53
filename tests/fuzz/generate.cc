#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/targets.h"
#include "trestle/attributes.h"
#include "trestle/ops/registry.h"

namespace trestle::fuzz {
namespace {

constexpr int kMaxDepth = 3;

// Spends the input on decisions. Once it has run out, each takes the first and plainest option.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  size_t Below(size_t limit) { return (limit > 256 ? (Byte() * 256) + Byte() : Byte()) % limit; }
  bool OneIn(size_t odds) { return Below(odds) == odds - 1; }
  template <typename Items>
  auto Among(const Items& items) {
    return items[Below(std::size(items))];
  }
  template <typename Make>
  auto Several(size_t count, Make make) {
    std::vector<decltype(make())> items(count);
    std::generate(items.begin(), items.end(), make);
    return items;
  }

  int64_t Number() {
    constexpr int64_t kSmall[] = {1, 1, 1, 0, 0, 2, 2, 3, 4, -1, -2, 5};
    constexpr int64_t kAbsurd[] = {INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN,        -7,
                                   64,        65536,     1 << 30,   int64_t{1} << 32, 255};
    return OneIn(24) ? Among(kAbsurd) : Among(kSmall);
  }
  float Real() {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    return Among(std::array{1.0F, 0.0F, 0.5F, -1.0F, 6.0F, 1e30F, -1e30F, kInfinity, NAN});
  }
  DType Type() {
    if (OneIn(6)) return static_cast<DType>(1 + Below(kDTypeCount - 1));
    return Among(std::array{DType::kF32, DType::kF32, DType::kI32, DType::kI64});
  }
  Dims Sizes() {
    Dims dims(Among(std::array{2, 4, 1, 0, 3, 4, 5}));
    for (int64_t& size : dims) size = OneIn(8) ? std::max<int64_t>(Number(), 0) : 1 + Below(4);
    return dims;
  }

 private:
  size_t Byte() {
    if (bytes_.empty()) return 0;
    const auto byte = static_cast<unsigned char>(bytes_.front());
    bytes_.remove_prefix(1);
    return byte;
  }
  std::string_view bytes_;
};

// Fills the top level, or the body of one function.
class Generator {
 public:
  Generator(Choices& choose, Generated& out, Graph& graph, Marks marks, int depth)
      : choose_(choose), out_(out), graph_(graph), marks_(marks), depth_(depth) {}

  void AddNodes() {
    static const std::vector<const OpSpec*> ops = OpRegistry().All();
    static constexpr std::string_view kStructural[] = {
        "If",       "While",          "StatefulPartitionedCall", "Case", "AddV2", "Shape",
        "Identity", "ReadVariableOp", "AssignVariableOp"};
    for (size_t count = 1 + choose_.Below(choose_.OneIn(3) ? 8 : 2); count > 0; --count) {
      const OpSpec* spec =
          choose_.OneIn(4) ? OpRegistry().Find(choose_.Among(kStructural)) : choose_.Among(ops);
      if (spec != nullptr) AddNode(*spec);
    }
  }

 private:
  void AddNode(const OpSpec& spec) {
    const Signature* signature = graph_.MakeForm(spec.name, {}).signature;
    if (signature == nullptr) return;
    if (nodes_.empty() || choose_.OneIn(3)) usual_sizes_ = choose_.Sizes();
    types_ = choose_.Several(1 + choose_.Below(2), [&] { return choose_.Type(); });
    std::vector<const Attr*> attrs;
    for (const Signature::AttrRule& rule : signature->attrs) {
      if (rule.fallback != nullptr && rule.kind != "list(type)" && !choose_.OneIn(3)) continue;
      attrs.push_back(&graph_.MakeAttr(rule.name, ValueFor(rule)));
    }
    const Form& form = graph_.MakeForm(spec.name, attrs);
    const int count = static_cast<int>(form.input_types.size());
    if (!form.typed() || count > 64) return;

    std::vector<Port> inputs;
    for (int i = 0; i < count; ++i) {
      const bool constant = spec.constant_inputs.contains(i, count) && !choose_.OneIn(8);
      inputs.push_back(constant ? Constant(form.input_types[i]) : Operand(form.input_types[i]));
    }
    const NodeId node = graph_.AddNode("node", form, inputs);
    if (!nodes_.empty() && choose_.OneIn(3)) graph_.AddControlEdge(choose_.Among(nodes_), node);
    nodes_.push_back(node);
    Mark(node);
    for (int i = 0; i < std::min(graph_[node].num_outputs(), 4); ++i) {
      tensors_.push_back({node, i});
      if (depth_ == 0 && kArrayTypes.contains(graph_.type({node, i}))) Fetch({node, i});
    }
  }

  void Mark(NodeId node) {
    if (marks_ == Marks::kNone) return;
    if (choose_.OneIn(4)) {
      graph_.SetAttr(node, kOutsideCompilationAttr,
                     AttrValue::String(choose_.Among(std::array{"0", "1", "2"})));
    }
    if (depth_ > 0 || choose_.OneIn(8)) return;
    graph_.SetAttr(node, marks_ == Marks::kTpu ? kTpuReplicateAttr : kCompileIdAttr,
                   AttrValue::String(choose_.OneIn(8) ? "second" : "first"));
  }

  void Fetch(Port tensor) {
    const NamedValue type = {"T", AttrValue::Type(graph_.type(tensor))};
    if (const Attr* cluster = graph_[tensor.node].find_attr(kTpuReplicateAttr)) {
      tensor = {graph_.AddNode("leaving", "Identity", {tensor}, {type})};
      graph_.SetAttr(tensor.node, *cluster);
      tensor = {graph_.AddNode("output", "TPUReplicatedOutput", {tensor},
                               {type, {"num_replicas", AttrValue::Int(1)}})};
    }
    const NodeId fetch = graph_.AddNode("fetch", "Identity", {tensor}, {type});
    for (const NodeId node : nodes_) {
      if (graph_[node].num_outputs() == 0) graph_.AddControlEdge(node, fetch);
    }
    out_.interface.fetches.push_back(graph_.TensorName({fetch}));
  }

  AttrValue ValueFor(const Signature::AttrRule& rule) {
    const auto number = [&] { return choose_.Number(); };
    const std::string_view kind = rule.kind;
    if (kind == "type") {
      const DType type = choose_.Type();
      if (rule.allowed == nullptr) return AttrValue::Type(type);
      const auto allowed = rule.allowed->types();
      return AttrValue::Type(std::ranges::contains(allowed, type) ? type : choose_.Among(allowed));
    }
    if (kind == "string") {
      static constexpr std::string_view kWords[] = {
          "", "SAME", "NCHW", "ab,bc->ac", "...a,a...->...", "aa->a", "\x08\x01", "\x0a\x01\x01"};
      return AttrValue::String(rule.allowed == nullptr ? choose_.Among(kWords)
                                                       : choose_.Among(rule.allowed->strings()));
    }
    if (kind == "int")
      return AttrValue::Int(rule.has_minimum ? std::max(rule.minimum, number()) : number());
    if (kind == "bool") return AttrValue::Bool(choose_.OneIn(2));
    if (kind == "float") return AttrValue::Float(choose_.Real());
    if (kind == "shape") return AttrValue::OfShape(PartialShape());
    if (kind == "tensor") return AttrValue::OfTensor(Values(DType::kF32));
    if (kind == "func") return AttrValue::Function(AddFunction(rule.name == "cond"));
    if (kind == "list(type)") return AttrValue::Types(types_);
    if (kind == "list(shape)") {
      return AttrValue::Shapes(choose_.Several(types_.size(), [&] { return PartialShape(); }));
    }
    if (kind == "list(func)") {
      return AttrValue::Functions(
          choose_.Several(2, [&] { return FunctionName{AddFunction(false)}; }));
    }
    if (kind != "list(int)") return AttrValue::Integers({});
    const size_t count = choose_.OneIn(4) ? choose_.Below(9) : usual_sizes_.size();
    return AttrValue::Integers(
        choose_.Several(count, [&] { return choose_.OneIn(3) ? number() : 1; }));
  }

  // From the node's types to the same, or to a boolean.
  std::string_view AddFunction(bool predicate) {
    const std::vector<const Function*> earlier = graph_.functions();
    if (!earlier.empty() && choose_.OneIn(12)) return choose_.Among(earlier)->name;  // May recurse.
    Function& function = graph_.AddFunction("function");
    Generator inner(choose_, out_, function.body, marks_, depth_ + 1);
    inner.usual_sizes_ = usual_sizes_;
    for (const DType type : types_) inner.tensors_.push_back(function.AddArgument("in", type));
    if (inner.depth_ < kMaxDepth && !choose_.OneIn(3)) inner.AddNodes();
    if (predicate) inner.usual_sizes_ = {};
    for (const DType type : predicate ? std::vector{DType::kBool} : types_) {
      function.AddResult("out", inner.Operand(type), type);
    }
    if (!inner.nodes_.empty() && choose_.OneIn(2)) function.AddControlResult(inner.nodes_.back());
    return function.name;
  }

  Dims OperandSizes() {
    switch (choose_.Below(8)) {
      case 4:
      case 5:
        return {};
      case 6:
        return {choose_.OneIn(2) || usual_sizes_.empty() ? std::ssize(usual_sizes_)
                                                         : usual_sizes_.back()};
      case 7:
        return choose_.Sizes();
      default:
        return usual_sizes_;
    }
  }

  Shape PartialShape() {
    if (choose_.OneIn(8)) return {};
    Dims dims = OperandSizes();
    if (!dims.empty() && choose_.OneIn(4)) dims[0] = kUnknown;
    return dims;
  }

  Tensor Values(DType type) {
    const int64_t rank = std::ssize(usual_sizes_);
    Dims dims = choose_.Among(std::array{Dims{}, Dims{rank}, Dims{2}, Dims{1}, Dims{rank, 2}});
    if (choose_.OneIn(3)) dims = OperandSizes();
    for (int64_t& size : dims) size = std::min<int64_t>(size, 5);
    Tensor tensor(type, dims);
    for (int64_t i = 0; i < std::min<int64_t>(tensor.size(), 12); ++i) {
      if (IsFloat(type)) {
        tensor.SetFloat(i, choose_.Real());
      } else {
        tensor.SetInt(i, choose_.Number());
      }
    }
    return tensor;
  }

  Port Constant(DType type) {
    if (!kArrayTypes.contains(type)) return Source(type);
    return {graph_.AddNode(
        "constant", "Const", {},
        {{"dtype", AttrValue::Type(type)}, {"value", AttrValue::OfTensor(Values(type))}})};
  }

  // A feed or a variable. In a function's body nothing feeds it.
  Port Source(DType type) {
    const bool variable = type == DType::kResource;
    const Shape shape = choose_.OneIn(16) ? PartialShape() : OperandSizes();
    const NodeId node = graph_.AddNode("source", variable ? "VarHandleOp" : "Placeholder", {},
                                       {{"dtype", AttrValue::Type(variable ? DType::kF32 : type)},
                                        {"shape", AttrValue::OfShape(shape)}});
    const std::string name = graph_.TensorName({node});
    if (depth_ == 0 && variable) out_.interface.variables.push_back({.node = name});
    if (depth_ == 0 && !variable) out_.interface.feeds.push_back({.tensor = name});
    return {node};
  }

  Port Operand(DType type) {
    std::vector<Port> fitting = tensors_;
    std::erase_if(fitting, [&](Port tensor) { return graph_.type(tensor) != type; });
    const bool fresh =
        depth_ == 0 && type != DType::kVariant ? !choose_.OneIn(3) : choose_.OneIn(8);
    if (!fitting.empty() && !fresh)
      return choose_.OneIn(2) ? choose_.Among(fitting) : fitting.back();
    tensors_.push_back(depth_ > 0 || choose_.OneIn(3) ? Constant(type) : Source(type));
    return tensors_.back();
  }

  Choices& choose_;
  Generated& out_;
  Graph& graph_;
  Marks marks_;
  int depth_;
  std::vector<NodeId> nodes_;
  std::vector<Port> tensors_;
  // The node in the making shares these among its operands and attributes, so that they often
  // agree.
  Dims usual_sizes_;
  std::vector<DType> types_;
};

}  // namespace

Generated Generate(std::string_view choices, Marks marks) {
  Choices choose(choices);
  Generated out;
  Generator(choose, out, out.graph, marks, 0).AddNodes();
  if (marks != Marks::kTpu) return out;
  for (const std::string_view cluster : {"first", "second"}) {
    out.graph.AddNode("metadata", "TPUReplicateMetadata", {},
                      {{"num_replicas", AttrValue::Int(choose.OneIn(8) ? choose.Number() : 1)},
                       {"allow_soft_placement", AttrValue::Bool(!choose.OneIn(3))},
                       {kTpuReplicateAttr, AttrValue::String(cluster)}});
  }
  return out;
}

}  // namespace trestle::fuzz

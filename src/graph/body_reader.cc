#include "graph/body_reader.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/memo.h"
#include "base/wire.h"
#include "graph/graph_tables.h"
#include "graph/specialize.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

using proto::NodeDef;

// Larger ones are mostly weights, which seldom repeat and would be slow to hash.
constexpr size_t kLargestCachedAttrs = 2048;

bool IsControl(std::string_view input) { return input.starts_with('^'); }

}  // namespace

size_t FormCache::Hash::operator()(const Key& key) const {
  const size_t rest =
      StringHash()(key.op) + (key.device.empty() ? 0 : StringHash()(key.device) * 3);
  return StringHash()(key.attr_fields) ^ (rest * 5);
}

const Form& FormCache::Get(Graph& graph, const Key& key) {
  if (key.attr_fields.size() > kLargestCachedAttrs) return Decode(graph, key);
  const Form*& form = WithRoom(forms_)[key];
  if (form == nullptr) form = &Decode(graph, key);
  return *form;
}

const Form& FormCache::Decode(Graph& graph, const Key& key) {
  Context& context = GraphWire::context(graph);
  absl::InlinedVector<const Attr*, 12> attrs;
  for (wire::Reader reader(key.attr_fields); reader.Next();) {
    if (reader.key() == wire::Bytes(NodeDef::kAttrFieldNumber)) {
      const Attr& attr = context.InternAttr(reader.Bytes(), /*lasting=*/true);
      attrs.push_back(bindings_.empty() ? &attr : &Bind(graph, attr));
    } else {
      reader.skip();
    }
  }
  return context.NewForm(key.op, key.device, attrs);
}

const Attr& FormCache::Bind(Graph& graph, const Attr& attr) {
  if (attr.kind() == Attr::Kind::kPlaceholder) {
    const Attr* bound = FindAttr(bindings_, attr.placeholder());
    return bound == nullptr ? attr : graph.MakeAttr(attr.key(), AttrValue::CopyOf(*bound));
  }
  if (attr.callees().empty()) return attr;
  std::vector<FunctionName> callees;
  for (const FunctionName& callee : attr.callees()) {
    const auto attrs = GraphWire::context(graph).arena().Copy(callee.attrs);
    for (const Attr*& each : attrs) each = &Bind(graph, *each);
    callees.push_back({callee.name, attrs});
  }
  return WithCallees(graph, attr, callees);
}

void NodeFields::Read(std::string_view node_def) {
  name = {};
  form = {};
  inputs.clear();
  num_data_inputs = 0;
  others.clear();
  for (wire::Reader reader(node_def); reader.Next();) {
    switch (reader.key()) {
      case wire::Bytes(NodeDef::kNameFieldNumber):
        name = reader.Bytes();
        break;
      case wire::Bytes(NodeDef::kOpFieldNumber):
        form.op = reader.Bytes();
        break;
      case wire::Bytes(NodeDef::kInputFieldNumber):
        if (!IsControl(inputs.emplace_back(reader.Bytes()))) ++num_data_inputs;
        break;
      case wire::Bytes(NodeDef::kDeviceFieldNumber):
        form.device = reader.Bytes();
        break;
      case wire::Bytes(NodeDef::kAttrFieldNumber): {
        const char* const start = reader.SkipField().data();
        form.attr_fields = {form.attr_fields.empty() ? start : form.attr_fields.data(),
                            reader.position()};
        break;
      }
      default:
        others += reader.SkipField();
    }
  }
  Require(!name.empty(), "a node of op \"{}\" has no name", form.op);
}

NodeId BodyReader::AddArgument(std::string_view name, const Form& form) {
  Require(!name.empty(), "an argument has no name");
  const NodeId node = GraphWire::AppendNode(graph_, name, form, 0);
  QueueName(node);
  return node;
}

void BodyReader::QueueName(NodeId node) {
  names_.emplace_back(node, GraphWire::ExpectName(graph_, graph_[node].name()));
  if (names_.size() == kBatch) RunBatch();
}

void BodyReader::AddNode(const NodeFields& fields, const Form& form) {
  // Names are compared and written out of order, which is faster if they lie close together.
  const NodeId node =
      GraphWire::AppendNode(graph_, text_.Keep(fields.name), form, fields.num_data_inputs);
  if (!fields.others.empty())
    GraphWire::MutableExtra(graph_, node).fields = text_.Keep(fields.others);
  QueueName(node);
  int position = 0;
  for (const std::string_view input : fields.inputs) {
    Connect(IsControl(input) ? graph_.AddControlEdge(kNoNode, node)
                             : GraphWire::InputEdge(graph_, node, position++),
            input);
  }
}

void BodyReader::NameArguments(std::string_view name, std::vector<NodeId> arguments) {
  argument_lists_[name] = std::move(arguments);
}

void BodyReader::Connect(EdgeId edge, std::string_view source) {
  Input& input = inputs_.emplace_back(Input{.edge = edge, .source = source});
  input.tensor = IsControl(source) ? SplitName{source.substr(1)} : SplitTensorName(source);
  std::string_view& node = input.tensor.node;
  // A function has "argument", "list:1", "node:output:1", and "node:output" for its first tensor.
  if (in_function() && !IsControl(source) && node.contains(':')) {
    const size_t colon = node.rfind(':');
    input.output = node.substr(colon + 1);
    node = node.substr(0, colon);
  }
  input.hash = GraphWire::ExpectName(graph_, node);
  if (inputs_.size() == kBatch) RunBatch();
}

void BodyReader::RunBatch() {
  for (const auto& [node, hash] : names_) {
    Require(GraphWire::ClaimName(graph_, node, hash), "two nodes are named {}",
            graph_[node].name());
  }
  names_.clear();
  for (const Input& input : inputs_) {
    if (!TryConnect(input)) early_.push_back({input.edge, input.source});
  }
  inputs_.clear();
}

void BodyReader::CatchUp() {
  RunBatch();
  for (const auto& [edge, source] : std::exchange(early_, {})) Connect(edge, source);
  RunBatch();
}

void BodyReader::Finish() {
  CatchUp();
  std::vector<Diagnostic> missing;
  for (const auto& [edge, source] : early_) {
    missing.push_back(graph_.Blame(graph_[edge].to, Cause::kInvalid,
                                   Format("its input {} does not exist", source)));
  }
  if (!missing.empty()) throw Error(std::move(missing));
}

bool BodyReader::TryConnect(const Input& input) {
  const auto& [node, index, has_index] = input.tensor;
  Port port = {GraphWire::FindName(graph_, node, input.hash), index};
  if (input.output) {
    if (port) port.index = OutputNumber(port.node, *input.output, index, input.source);
    if (port.index < 0) return false;
  } else if (in_function() && !IsControl(input.source)) {
    if (const auto list = argument_lists_.find(node); list != argument_lists_.end()) {
      port = index < std::ssize(list->second) ? Port{list->second[index]} : Port{};
    }
  } else if (has_index && index == 0) {
    std::vector<bool>& spells_zero = GraphWire::spells_zero(graph_);
    const size_t place = Index(input.edge);
    if (place >= spells_zero.size()) spells_zero.resize((place + 1) * 2);
    spells_zero[place] = true;
  }
  if (port) graph_.MoveSource(input.edge, port);
  return static_cast<bool>(port);
}

int BodyReader::OutputNumber(NodeId node, std::string_view output, int position,
                             std::string_view spelling) {
  const Form& form = graph_[node].form();
  if (!form.typed()) {
    std::vector<std::string_view>& names = GraphWire::MutableExtra(graph_, node).output_names;
    const auto [found, is_new] = opaque_outputs_.try_emplace(spelling, names.size());
    if (is_new) names.push_back(spelling.substr(graph_[node].name().size() + 1));
    return found->second;
  }
  if (form.is_call && form.signature->attrs.empty()) {  // It may have thousands of results.
    StringMap<int>& numbers = result_numbers_[form.signature];
    if (numbers.empty()) {
      for (const Signature::Arg& arg : form.signature->outputs) {
        numbers.try_emplace(arg.name, &arg - form.signature->outputs.data());
      }
    }
    const auto found = numbers.find(output);
    return found == numbers.end() || position != 0 ? -1 : found->second;
  }
  int first = 0;
  for (const Signature::Arg& arg : form.signature->outputs) {
    const int count = form.count(arg);
    if (arg.name == output) return position < count ? first + position : -1;
    first += count;
  }
  return -1;
}

}  // namespace trestle

#include "graph/body_reader.h"

#include <algorithm>
#include <string>

#include "base/wire.h"
#include "graph/graph_tables.h"
#include "graph/tensor_name.h"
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
  const Form*& form = forms_[key];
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
  return graph.MakeAttr(attr.key(), attr.is_list()
                                        ? AttrValue::Functions(callees)
                                        : AttrValue::Function(callees[0].name, callees[0].attrs));
}

NodeId BodyReader::AddArgument(std::string_view name, const Form& form) {
  return AddNode(name, GraphWire::ExpectName(graph_, name), form, 0);
}

NodeId BodyReader::AddNode(std::string_view name, uint32_t hash, const Form& form, int num_inputs) {
  Require(!name.empty(), "a node of op \"{}\" has no name", form.op);
  const NodeId node = GraphWire::AddNamedNode(graph_, name, hash, form, num_inputs);
  Require(node != kNoNode, "two nodes are named {}", name);
  return node;
}

void BodyReader::ReadNode(std::string_view node_def) {
  std::string_view name;
  FormCache::Key key;
  std::string other_fields;
  int num_data_inputs = 0;
  inputs_.clear();
  for (wire::Reader reader(node_def); reader.Next();) {
    switch (reader.key()) {
      case wire::Bytes(NodeDef::kNameFieldNumber):
        name = reader.Bytes();
        break;
      case wire::Bytes(NodeDef::kOpFieldNumber):
        key.op = reader.Bytes();
        break;
      case wire::Bytes(NodeDef::kInputFieldNumber):
        if (!IsControl(inputs_.emplace_back(reader.Bytes()))) ++num_data_inputs;
        break;
      case wire::Bytes(NodeDef::kDeviceFieldNumber):
        key.device = reader.Bytes();
        break;
      case wire::Bytes(NodeDef::kAttrFieldNumber): {
        const char* const start = reader.SkipField().data();
        key.attr_fields = {key.attr_fields.empty() ? start : key.attr_fields.data(),
                           reader.position()};
        break;
      }
      default:
        other_fields += reader.SkipField();
    }
  }

  const uint32_t hash = GraphWire::ExpectName(graph_, name);
  // Names are compared and written out of order, which is faster if they lie close together.
  const NodeId node = AddNode(graph_.Keep(name), hash, forms_.Get(graph_, key), num_data_inputs);
  if (!other_fields.empty())
    GraphWire::MutableExtra(graph_, node).fields = graph_.Keep(other_fields);
  int position = 0;
  for (const std::string_view input : inputs_) {
    Connect(IsControl(input) ? graph_.AddControlEdge(kNoNode, node)
                             : GraphWire::InputEdge(graph_, node, position++),
            input);
  }
}

void BodyReader::NameArguments(std::string_view name, std::vector<NodeId> arguments) {
  argument_lists_[name] = std::move(arguments);
}

void BodyReader::Connect(EdgeId edge, std::string_view source) {
  // In a file whose nodes mostly come before their inputs, looking now would be in vain.
  constexpr size_t kSample = 256;
  const bool inputs_come_later = pending_.size() > kSample + (Index(edge) / 2);
  if (inputs_come_later || !TryConnect(edge, source)) pending_.push_back({edge, source});
}

void BodyReader::Finish() {
  std::vector<Diagnostic> missing;
  for (const auto& [edge, source] : pending_) {
    if (TryConnect(edge, source)) continue;
    missing.push_back(graph_.Blame(graph_[edge].to, Cause::kInvalid,
                                   Format("its input {} does not exist", source)));
  }
  if (!missing.empty()) throw Error(std::move(missing));
}

NodeId BodyReader::FindNode(std::string_view name, EdgeId use) const {
  // Most inputs lie beside their user, where finding them takes no hash and no cache miss.
  constexpr size_t kNear = 4;
  const size_t user = Index(graph_[use].to);
  const size_t limit = graph_.node_limit();
  for (size_t away = 1; away <= kNear; ++away) {
    const size_t place = user + 1 == limit ? user - away : user + away;
    if (place >= limit) break;
    const auto node = static_cast<NodeId>(place);
    const std::string_view near = graph_[node].name();
    if (near.size() == name.size() && near.back() == name.back() && near == name) return node;
  }
  return graph_.Find(name);
}

bool BodyReader::TryConnect(EdgeId edge, std::string_view source) {
  Port port;
  if (IsControl(source)) {
    port.node = graph_.Find(source.substr(1));
  } else if (!graph_.function_name().empty()) {
    port = FindInFunction(source, edge);
  } else {
    const SplitName split = SplitTensorName(source);
    port = {FindNode(split.node, edge), split.index};
    if (split.has_index && split.index == 0) {
      std::vector<bool>& spells_zero = GraphWire::spells_zero(graph_);
      if (Index(edge) >= spells_zero.size()) spells_zero.resize((Index(edge) + size_t{1}) * 2);
      spells_zero[Index(edge)] = true;
    }
  }
  if (port) graph_.MoveSource(edge, port);
  return static_cast<bool>(port);
}

// Takes "argument", "list:1", "node:output:1", and "node:output" for its first tensor.
Port BodyReader::FindInFunction(std::string_view source, EdgeId use) {
  const SplitName split = SplitTensorName(source);
  const size_t colon = split.node.rfind(':');
  if (colon == std::string_view::npos) {
    if (const auto list = argument_lists_.find(split.node); list != argument_lists_.end()) {
      return split.index < std::ssize(list->second) ? Port{list->second[split.index]} : Port{};
    }
    return {graph_.Find(split.node), split.index};
  }
  const NodeId node = FindNode(split.node.substr(0, colon), use);
  if (node == kNoNode) return {};
  const int number = OutputNumber(node, split.node.substr(colon + 1), split.index, source);
  return number < 0 ? Port{} : Port{node, number};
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

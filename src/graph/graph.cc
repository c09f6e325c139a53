#include "trestle/graph/graph.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/nearest.h"
#include "base/pages.h"
#include "graph/attr_wire.h"
#include "graph/context.h"
#include "graph/graph_tables.h"
#include "graph/tensor_name.h"

namespace trestle {
namespace {

// Grows by at least half, so that reserving a little at a time stays linear.
template <typename T>
void ReserveAtLeast(std::vector<T>& items, size_t count) {
  if (count > items.capacity()) ReserveHuge(items, std::max(count, items.capacity() * 3 / 2));
}

}  // namespace

Graph::Graph()
    : tables_(std::make_unique<Tables>()),
      owned_context_(std::make_unique<Context>()),
      context_(owned_context_.get()) {}

Graph::Graph(Context* context, std::string_view function_name)
    : tables_(std::make_unique<Tables>()), context_(context), function_name_(function_name) {}

Graph::Graph(const Graph& other)
    : tables_(std::make_unique<Tables>()),
      owned_context_(std::make_unique<Context>(*other.context_)),
      context_(owned_context_.get()),
      function_name_(other.function_name_) {
  CopyTables(other);
}

Graph& Graph::operator=(const Graph& other) {
  if (this != &other) *this = Graph(other);
  return *this;
}

Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

void Graph::CopyTables(const Graph& other) {
  nodes_ = other.nodes_;
  edges_ = other.edges_;
  num_removed_ = other.num_removed_;
  *tables_ = *other.tables_;
}

NodeId Graph::Find(std::string_view name) const {
  const NodeId node = GraphWire::FindName(*this, name, Tables::Hash(name));
  return node == kNoNode || (*this)[node].removed() ? kNoNode : node;
}

Port Graph::FindTensor(std::string_view name) const {
  const SplitName split = SplitTensorName(name);
  const NodeId node = Find(split.node);
  if (node == kNoNode) {
    std::vector<std::string_view> names;
    for (const NodeId id : nodes()) names.push_back((*this)[id].name());
    Fail("the graph has no node {}{}", split.node, DidYouMean(split.node, names));
  }
  const Node& found = (*this)[node];
  // A bare name may stand for a node without outputs, which is then wanted for its effect.
  if (found.form().typed() && split.has_index && split.index >= found.num_outputs()) {
    throw Error(
        Blame(node, Cause::kInvalid,
              Format("there is no output {}, as it has {}", split.index, found.num_outputs())));
  }
  return {node, split.index};
}

std::string Graph::TensorName(Port port) const {
  const std::string_view name = (*this)[port.node].name();
  return port.index == 0 ? std::string(name) : Format("{}:{}", name, port.index);
}

Diagnostic Graph::Blame(NodeId node, Cause cause, std::string message) const {
  return {.cause = cause,
          .message = std::move(message),
          .node = std::string((*this)[node].name()),
          .op = std::string((*this)[node].op()),
          .function = std::string(function_name_)};
}

Error& Graph::Blame(NodeId node, Error& error) const {
  return error.At((*this)[node].name(), (*this)[node].op(), function_name_);
}

void Graph::AllocateInputs(NodeId node, int count) {
  nodes_[Index(node)].first_input_ = static_cast<uint32_t>(edges_.size());
  nodes_[Index(node)].num_inputs_ = count;
  for (int input = 0; input < count; ++input) edges_.push_back({kNoNode, node, 0, input, {}, {}});
}

NodeId Graph::Append(std::string_view kept_name, const Form& form, int num_inputs) {
  const auto id = static_cast<NodeId>(nodes_.size());
  Node& node = nodes_.emplace_back();
  node.name_ = kept_name.data();
  node.name_size_ = static_cast<uint32_t>(kept_name.size());
  node.form_ = &form;
  AllocateInputs(id, num_inputs);
  return id;
}

NodeId Graph::AddNode(std::string_view name, const Form& form, absl::Span<const Port> inputs) {
  name = tables_->ClaimUnique(*this, Keep(name), static_cast<NodeId>(nodes_.size()));
  const NodeId node = Append(name, form, static_cast<int>(inputs.size()));
  for (int i = 0; i < std::ssize(inputs); ++i) SetInput(node, i, inputs[i]);
  return node;
}

NodeId Graph::AddNode(std::string_view name, std::string_view op, absl::Span<const Port> inputs,
                      std::initializer_list<NamedValue> attrs, std::string_view device) {
  return AddNode(name, MakeForm(op, attrs, device), inputs);
}

NodeId Graph::CopyNodeAs(const Graph& source, NodeId node, std::string_view kept_name) {
  const Node original = source[node];
  kept_name = tables_->ClaimUnique(*this, kept_name, static_cast<NodeId>(nodes_.size()));
  const NodeId copy = Append(kept_name, original.form(), original.num_inputs());
  if (original.extra_ != 0) {
    NodeExtra extra = GraphWire::extra(source, node);
    GraphWire::MutableExtra(*this, copy) = std::move(extra);
  }
  return copy;
}

NodeId Graph::CopyNode(const Graph& source, NodeId node) {
  return CopyNodeAs(source, node, source[node].name());
}

NodeId Graph::CopyNode(const Graph& source, NodeId node, std::string_view name) {
  return CopyNodeAs(source, node, Keep(name));
}

void Graph::RemoveNode(NodeId node) {
  if ((*this)[node].removed()) return;
  for (const Edge edge : inputs(node)) RemoveEdge(edge.id);
  for (const Edge edge : uses(node)) RemoveEdge(edge.id);
  nodes_[Index(node)].removed_ = true;
  ++num_removed_;
}

void Graph::Rename(NodeId node, std::string_view name) {
  if ((*this)[node].name() == name) return;
  name = tables_->ClaimUnique(*this, Keep(name), node);
  nodes_[Index(node)].name_ = name.data();
  nodes_[Index(node)].name_size_ = static_cast<uint32_t>(name.size());
}

void Graph::Reserve(size_t nodes, size_t edges) {
  ReserveAtLeast(nodes_, nodes);
  ReserveAtLeast(edges_, edges);
  tables_->ReserveNames(nodes);
}

void Graph::SetDevice(NodeId node, std::string_view device) {
  const Form& form = (*this)[node].form();
  if (form.device != device) SetForm(node, context_->WithDevice(form, device));
}

void Graph::SetAttr(NodeId node, std::string_view key, const AttrValue& value) {
  SetAttr(node, MakeAttr(key, value));
}

void Graph::SetAttr(NodeId node, const Attr& attr) {
  SetForm(node, context_->WithAttr((*this)[node].form(), attr));
}

void Graph::RemoveAttr(NodeId node, std::string_view key) {
  const Form& form = (*this)[node].form();
  if (const Attr* attr = FindAttr(form.attrs, key)) {
    SetForm(node, context_->WithoutAttr(form, *attr));
  }
}

const Attr& Graph::MakeAttr(std::string_view key, const AttrValue& value) {
  return context_->InternAttr(EncodeAttrEntry(key, value.bytes()), /*lasting=*/false);
}

const Form& Graph::MakeForm(std::string_view op, Attrs attrs, std::string_view device) {
  return context_->InternForm(op, device, attrs);
}

const Form& Graph::MakeForm(std::string_view op, std::initializer_list<NamedValue> attrs,
                            std::string_view device) {
  absl::InlinedVector<const Attr*, 8> made;
  for (const NamedValue& attr : attrs) made.push_back(&MakeAttr(attr.key, attr.value));
  return MakeForm(op, Attrs(made), device);
}

std::string_view Graph::Keep(std::string_view text) { return context_->arena().Keep(text); }

void Graph::Link(EdgeId& first, EdgeId edge, Links EdgeSlot::* links) {
  Links& added = edges_[Index(edge)].*links;
  if (first == kNoEdge) {
    first = edge;
    added = {edge, kNoEdge};
    return;
  }
  const EdgeId last = std::exchange((edges_[Index(first)].*links).previous, edge);
  (edges_[Index(last)].*links).next = edge;
  added = {last, kNoEdge};
}

void Graph::Unlink(EdgeId& first, EdgeId edge, Links EdgeSlot::* links) {
  const Links removed = edges_[Index(edge)].*links;
  (edges_[Index(removed.next == kNoEdge ? first : removed.next)].*links).previous =
      removed.previous;
  (edge == first ? first : (edges_[Index(removed.previous)].*links).next) = removed.next;
}

void Graph::MoveSource(EdgeId edge, Port source) {
  EdgeSlot& slot = edges_[Index(edge)];
  if (slot.input != kControl) slot.output = source.index;
  if (slot.from == source.node) return;
  if (slot.from != kNoNode) Unlink(nodes_[Index(slot.from)].first_use_, edge, &EdgeSlot::uses);
  slot.from = source.node;
  if (source) Link(nodes_[Index(source.node)].first_use_, edge, &EdgeSlot::uses);
}

void Graph::SetInput(NodeId node, int index, Port source) {
  Require(index >= 0 && index < (*this)[node].num_inputs(), Cause::kInternal, "{} has no input {}",
          (*this)[node].name(), index);
  MoveSource(GraphWire::InputEdge(*this, node, index), source);
}

void Graph::SetInputs(NodeId node, absl::Span<const Port> sources) {
  const auto count = static_cast<int>(sources.size());
  if (count != (*this)[node].num_inputs()) {
    for (const Edge edge : data_inputs(node)) RemoveEdge(edge.id);
    AllocateInputs(node, count);
  }
  for (int i = 0; i < count; ++i) SetInput(node, i, sources[i]);
}

EdgeId Graph::AddControlEdge(NodeId from, NodeId to) {
  const auto edge = static_cast<EdgeId>(edges_.size());
  edges_.push_back({kNoNode, to, kControl, kControl, {}, {}});
  Link(nodes_[Index(to)].first_control_, edge, &EdgeSlot::controls);
  MoveSource(edge, {from, kControl});
  return edge;
}

void Graph::RemoveRepeatedControlInputs(NodeId node) {
  const EdgeId first = (*this)[node].first_control_;
  if (first == kNoEdge || edges_[Index(first)].controls.next == kNoEdge) return;
  absl::flat_hash_set<NodeId> seen;
  for (const Edge edge : control_inputs(node)) {
    if (!seen.insert(edge.from).second) RemoveEdge(edge.id);
  }
}

void Graph::RemoveEdge(EdgeId edge) {
  const EdgeSlot slot = edges_[Index(edge)];
  if (slot.from == kNoNode) return;
  MoveSource(edge, {});
  if (slot.input == kControl) {
    Unlink(nodes_[Index(slot.to)].first_control_, edge, &EdgeSlot::controls);
  }
}

void Graph::ReplaceUses(NodeId from, absl::Span<const Port> outputs, NodeId control) {
  for (const Edge edge : uses(from)) {
    if (edge.is_control() && control == kNoNode) {
      RemoveEdge(edge.id);
    } else if (edge.is_control()) {
      MoveSource(edge.id, {control, kControl});
    } else if (edge.output < std::ssize(outputs)) {
      MoveSource(edge.id, outputs[edge.output]);
    } else {
      throw Error(Blame(edge.to, Cause::kInvalid,
                        Format("its input {} does not exist", TensorName(edge.source()))));
    }
  }
}

int Graph::producer_version() const { return context_->rest().producer; }
std::shared_ptr<const void> Graph::storage() const { return context_->storage(); }

}  // namespace trestle

#include "passes/inline.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "base/attribute_names.h"
#include "graph/sources.h"
#include "passes/markers.h"
#include "trestle/graph/device.h"
#include "trestle/graph/tables.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

void CheckFits(const Graph& graph, NodeId call, const Function& function) {
  const Node& node = graph[call];
  Require(&function.body != &graph, Cause::kUnsupported, "the function {} calls itself",
          function.name);
  Require(node.form().typed(), "{}", node.form().problem);
  Require(std::cmp_equal(node.num_inputs(), function.arguments.size()) &&
              std::cmp_equal(node.num_outputs(), function.results.size()),
          "the call has {} inputs and {} outputs, but {} has {} arguments and {} results",
          node.num_inputs(), node.num_outputs(), function.name, function.arguments.size(),
          function.results.size());
  for (const Edge edge : graph.data_inputs(call)) RequireSource(graph, edge);
  for (const auto [i, type] : std::views::enumerate(node.form().input_types)) {
    Require(std::cmp_less(i, function.arguments.size()) && type == function.argument_type(i),
            "input {} is {}, which {} does not take there", i, type, function.name);
  }
  for (size_t i = 0; i < function.results.size(); ++i) {
    Require(static_cast<bool>(function.result(i)), "result {} of {} is not connected", i,
            function.name);
    Require(node.form().output_types[i] == function.result_type(i),
            "output {} is {}, but {} returns {}", i, node.form().output_types[i], function.name,
            function.result_type(i));
  }
}

class Inliner {
 public:
  Inliner(Graph& graph, NodeId call, const FunctionName& callee, const InlineOptions& options)
      : graph_(graph),
        call_(call),
        prefix_(std::string(graph[call].name()) + "/"),
        device_(graph[call].device()),
        options_(options),
        function_(graph.GetFunction(callee.name)),
        body_(function_.body),
        copy_of_(body_, kNoNode),
        argument_of_(body_) {
    CheckFits(graph, call, function_);
    for (size_t i = 0; i < function_.arguments.size(); ++i) {
      argument_of_[function_.arguments[i]] = graph.input(call, static_cast<int>(i));
    }
  }

  std::vector<NodeId> Run() {
    const std::vector<NodeId> roots = FunctionRoots(function_);
    const NodeSet needed = Dependencies(body_, roots);
    const std::vector<NodeId> members = Members(needed);
    // An argument that the body ignores may still stand for a side effect that the call waits for.
    const bool ordered =
        options_.v1_control_flow || !graph_.control_inputs(call_).empty() ||
        !std::ranges::all_of(function_.arguments, [&](NodeId node) { return needed[node]; }) ||
        std::ranges::any_of(members, [&](NodeId node) { return body_[node].form().stateful(); });

    // Forms first, since a malformed device name must fail before anything changes.
    std::vector<const Form*> forms;
    forms.reserve(members.size());
    FormTable<const Form*> specialized;
    for (const NodeId node : members) {
      forms.push_back(specialized.Get(body_[node].form(),
                                      [&](const Form& form) { return &Specialized(form); }));
    }
    for (size_t i = 0; i < members.size(); ++i) {
      const NodeId node = members[i];
      copy_of_[node] = graph_.CopyNode(body_, node, prefix_ + std::string(body_[node].name()));
      graph_.SetForm(copy_of_[node], *forms[i]);
      added_.push_back(copy_of_[node]);
    }
    const NodeId start = ordered ? AddStart() : kNoNode;
    for (const NodeId node : members) {
      Connect(node, start);
      RenameColocations(copy_of_[node]);
    }
    Finish(roots, start);
    return std::move(added_);
  }

 private:
  std::vector<NodeId> Members(NodeSet needed) const {
    for (const NodeId argument : function_.arguments) needed[argument] = false;
    for (const Function::Result& result : function_.results) needed[result.node] = false;
    std::vector<NodeId> members;
    for (const NodeId node : body_.nodes()) {
      if (needed[node]) members.push_back(node);
    }
    return members;
  }

  const Form& Specialized(const Form& form) {
    std::vector<const Attr*> attrs;
    for (const Attr* attr : form.attrs) {
      // Loops of separate calls must not share a frame.
      attrs.push_back(
          attr->key() == "frame_name" && form.op.ends_with("Enter")
              ? &graph_.MakeAttr(attr->key(),
                                 AttrValue::String(prefix_ + std::string(attr->string())))
              : attr);
    }
    for (const Attr* attr : options_.inherited) {
      if (FindAttr(form.attrs, attr->key()) == nullptr) attrs.push_back(attr);
    }
    return graph_.MakeForm(form.op, attrs, DeviceUnder(form, device_));
  }

  // A form for the nodes that stand for the call's two ends.
  const Form& Glue(std::string_view op, absl::Span<const DType> types = {}) {
    std::vector<const Attr*> attrs(options_.inherited.begin(), options_.inherited.end());
    if (!types.empty()) {
      attrs.push_back(&graph_.MakeAttr(
          "T", op == "Identity" ? AttrValue::Type(types[0]) : AttrValue::Types(types)));
    }
    return graph_.MakeForm(op, attrs, device_);
  }

  // A node that runs exactly when `source` is produced. A Switch itself runs for either output.
  NodeId Witness(Port source) {
    if (!graph_[source.node].op().ends_with("Switch")) return source.node;
    const DType type = graph_.type(source);
    added_.push_back(graph_.AddNode(prefix_ + "input", Glue("Identity", {type}), {source}));
    return added_.back();
  }

  NodeId AddStart() {
    if (graph_.inputs(call_).empty()) return kNoNode;
    const NodeId start = graph_.AddNode(prefix_ + "start", Glue("NoOp"));
    added_.push_back(start);
    for (const Edge edge : graph_.inputs(call_)) {
      graph_.AddControlEdge(edge.is_control() ? edge.from : Witness(edge.source()), start);
      if (edge.is_control()) graph_.RemoveEdge(edge.id);
    }
    graph_.RemoveRepeatedControlInputs(start);
    return start;
  }

  Port Mapped(Port port) const {
    if (!port) return port;
    return argument_of_[port.node] ? argument_of_[port.node]
                                   : Port{copy_of_[port.node], port.index};
  }

  void Connect(NodeId node, NodeId start) {
    const NodeId copy = copy_of_[node];
    bool follows_member = false;
    for (const Edge edge : body_.inputs(node)) {
      if (edge.from == kNoNode) continue;
      const bool from_member = copy_of_[edge.from] != kNoNode;
      follows_member |= from_member;
      if (!edge.is_control()) {
        graph_.SetInput(copy, edge.input, Mapped(edge.source()));
      } else if (from_member) {
        graph_.AddControlEdge(copy_of_[edge.from], copy);
      }
    }
    if (start != kNoNode && !follows_member) graph_.AddControlEdge(start, copy);
  }

  void RenameColocations(NodeId copy) {
    const Attr* attr = FindAttr(graph_[copy].form().attrs, kColocationAttr);
    if (attr == nullptr || attr->kind() != Attr::Kind::kString || !attr->is_list()) return;
    std::vector<std::string_view> groups;
    for (const std::string_view group : attr->strings()) {
      if (!group.starts_with(kColocationPrefix)) continue;
      const NodeId leader = body_.Find(group.substr(kColocationPrefix.size()));
      const NodeId mapped = leader == kNoNode ? kNoNode : Mapped({leader}).node;
      if (mapped == kNoNode) continue;
      groups.push_back(graph_.Keep(Format("{}{}", kColocationPrefix, graph_[mapped].name())));
    }
    graph_.SetAttr(copy, kColocationAttr, AttrValue::Strings(groups));
  }

  void Finish(absl::Span<const NodeId> roots, NodeId start) {
    std::vector<Port> results;
    for (size_t i = 0; i < function_.results.size(); ++i) {
      results.push_back(Mapped(function_.result(i)));
    }
    const absl::Span<const DType> types = graph_[call_].form().output_types;
    const std::string_view identity = types.size() == 1 ? "Identity" : "IdentityN";
    graph_.SetForm(call_, Glue(types.empty() ? "NoOp" : identity, types));
    graph_.SetInputs(call_, results);

    bool waits = start != kNoNode;
    if (waits) graph_.AddControlEdge(start, call_);
    for (const NodeId root : roots) {
      if (copy_of_[root] == kNoNode) continue;
      graph_.AddControlEdge(copy_of_[root], call_);
      waits = true;
    }
    graph_.RemoveRepeatedControlInputs(call_);
    if (waits) return;
    for (const Edge use : graph_.uses(call_)) {
      if (!use.is_control() && std::cmp_less(use.output, results.size())) {
        graph_.MoveSource(use.id, results[use.output]);
      }
    }
  }

  Graph& graph_;
  NodeId call_;
  std::string prefix_;
  std::string_view device_;
  const InlineOptions& options_;
  const Function& function_;
  const Graph& body_;
  NodeTable<NodeId> copy_of_;
  NodeTable<Port> argument_of_;
  std::vector<NodeId> added_;
};

}  // namespace

std::string DeviceUnder(const Form& form, std::string_view caller_device) {
  if (form.device.empty()) return std::string(caller_device);
  if (caller_device.empty() || IsLaunch(form)) return std::string(form.device);
  const DeviceName own = DeviceName::Parse(form.device);
  const DeviceName caller = DeviceName::Parse(caller_device);
  DeviceName filled = own.FilledFrom(caller);
  if (!caller.type.empty() && filled.type != caller.type) filled.id = own.id;
  return filled == caller ? std::string(caller_device) : ToString(filled);
}

std::vector<NodeId> InlineCall(Graph& graph, NodeId call, const InlineOptions& options) {
  try {
    const std::optional<FunctionName> callee = CalleeOf(graph[call].form());
    if (!callee) Fail("this is not a call");
    return Inliner(graph, call, *callee, options).Run();
  } catch (Error& error) {
    graph.Blame(call, error);
    throw;
  }
}

}  // namespace trestle

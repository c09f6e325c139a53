// The calling convention of tfcompile: feeds and variables in, fetches and variables out.
#include "trestle/compile.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "analysis/functionalize.h"
#include "analysis/inputs.h"
#include "base/attribute_names.h"
#include "legalize/failures.h"
#include "legalize/feeds.h"
#include "legalize/finish.h"
#include "legalize/legalizer.h"
#include "legalize/prepare.h"
#include "ops/state/variable.h"
#include "trestle/base/status.h"
#include "trestle/graph/walk.h"
#include "trestle/hlo/instructions.h"

namespace trestle {
namespace {

// A feed or a variable, found in the graph.
struct Input {
  Port port;
  Compiled::Slot slot;
  bool is_resource = false;
  bool read_only = true;
  bool only_if_written = false;
  // Why it cannot be a parameter. Lowering goes on, in order to find the other obstacles too.
  std::vector<Diagnostic> obstacles;
};

struct Endpoints {
  std::vector<Input> inputs;
  std::vector<Port> fetches;
};

// What the node says of its own shape, or of its variable's.
Shape StatedShape(const Graph& graph, Port port, bool is_variable) {
  const Node& node = graph[port.node];
  if (const Attr* stated = node.find_attr("shape");
      stated && (is_variable || node.op().starts_with("Placeholder"))) {
    if (!HasVagueShape(graph, node)) return stated->shape();
  }
  return {};
}

// For a feed that was given no shape at all.
Shape LikelyShape(const Graph& graph, Port port) {
  const Node& node = graph[port.node];
  if (const Attr* recorded = node.find_attr(kOutputShapesAttr)) {
    const std::vector<Shape> shapes = recorded->shapes();
    if (port.index < std::ssize(shapes)) return shapes[port.index];
  }
  if (node.op() == "Const") return node.attr("value").tensor_shape();
  return node.op() == "Placeholder" ? node.attr("shape").shape() : Shape();
}

void Complete(const Graph& graph, Input& input, Target target) {
  const Node& node = graph[input.port.node];
  Compiled::Slot& slot = input.slot;
  Require(node.form().problem.empty(), "{}", node.form().problem);
  Require(!node.form().typed() || input.port.index < node.num_outputs(),
          "it has no output to feed");
  const DType own = slot.is_variable ? node.attr("dtype").type() : graph.type(input.port);
  Require(slot.type == DType::kInvalid || own == DType::kInvalid || slot.type == own,
          "it is {}, but is listed as {}", own, slot.type);
  if (slot.type == DType::kInvalid) slot.type = own;
  Require(slot.type != DType::kInvalid, "its op is unknown, so its feed needs a type");
  Require(TypesOn(target).contains(slot.type), Cause::kType,
          "it is {}, which cannot be a parameter on {}", slot.type, target);

  slot.shape = ShapeOfInput(graph, input.port, slot.shape, slot.is_variable);
  if (!slot.shape.is_static()) {
    const bool lacks_batch = !slot.is_variable && slot.shape.rank() > 0 && slot.shape.dim(0) < 0;
    throw Error(Diagnostic{.cause = Cause::kDynamicShape,
                           .message = WhyNotStatic(slot.shape),
                           .remedy = Format("give the sizes, as with --{} {}=SIZES{}",
                                            slot.is_variable ? "variable" : "feed", slot.name,
                                            lacks_batch ? " or --batch-size N" : "")});
  }
}

Endpoints FindEndpoints(const Graph& graph, const Interface& interface, Target target) {
  Endpoints ends;
  ends.inputs.reserve(interface.feeds.size() + interface.variables.size());
  absl::flat_hash_set<Port> listed(ends.inputs.capacity());
  std::vector<Diagnostic> problems;
  const auto attempt = [&](std::string_view name, const auto& use) {
    Port port;
    try {
      port = graph.FindTensor(name);
      use(port);
    } catch (Error& error) {
      if (port) graph.Blame(port.node, error);
      problems.append_range(error.diagnostics());
    }
  };
  const auto add = [&](Input input) {
    Require(listed.insert(input.port).second, "it is listed twice");
    try {
      Complete(graph, input, target);
    } catch (Error& error) {
      if (error.diagnostics().front().cause == Cause::kInvalid) throw;
      input.obstacles = graph.Blame(input.port.node, error).diagnostics();
    }
    ends.inputs.push_back(std::move(input));
  };
  for (const Interface::Feed& feed : interface.feeds) {
    attempt(feed.tensor, [&](Port port) { add({port, {feed.tensor, feed.type, feed.shape}}); });
  }
  for (const Interface::Variable& variable : interface.variables) {
    attempt(variable.node, [&](Port port) {
      // The old kind of variable can only be read, since no op that assigns to it is lowered.
      const bool is_resource = graph[port.node].op() == "VarHandleOp";
      Require(IsVariable(graph[port.node]), "it is not a variable");
      add({port,
           {variable.node, variable.type, variable.shape, true},
           is_resource,
           variable.read_only,
           variable.only_if_written});
    });
  }
  for (const std::string& fetch : interface.fetches) {
    attempt(fetch, [&](Port port) { ends.fetches.push_back(port); });
  }
  if (interface.fetches.empty()) problems.push_back({.message = "nothing is fetched"});
  if (!problems.empty()) throw Error(std::move(problems));
  return ends;
}

// What the fetches depend on, short of the inputs.
NodeSet NeededNodes(const Graph& graph, const Endpoints& ends) {
  NodeSet has_input(graph);
  absl::flat_hash_set<Port> given_outputs;  // Of nodes that have others too.
  for (const Input& input : ends.inputs) {
    has_input[input.port.node] = true;
    if (graph[input.port.node].num_outputs() != 1) given_outputs.insert(input.port);
  }
  const auto is_given = [&](Port port) {
    return has_input[port.node] &&
           (graph[port.node].num_outputs() == 1 || given_outputs.contains(port));
  };
  std::vector<NodeId> roots;
  for (const Port fetch : ends.fetches) {
    if (!is_given(fetch)) roots.push_back(fetch.node);
  }
  return Dependencies(graph, roots, [&](const Edge& edge) { return !is_given(edge.source()); });
}

// Moves each input to a node of its own, so that the rest can be pruned and rewritten freely.
void Isolate(Graph& graph, Endpoints& ends) {
  std::vector<NodeId> roots;
  for (Input& input : ends.inputs) {
    const Port fed = input.port;
    if (graph[fed.node].num_inputs() > 0 || graph[fed.node].num_outputs() != 1) {
      input.port = {graph.AddNode(graph[fed.node].name(), "Placeholder", {},
                                  {{"dtype", AttrValue::Type(input.slot.type)}})};
      for (const Edge edge : graph.uses(fed.node)) {
        if (edge.source() == fed) graph.MoveSource(edge.id, input.port);
      }
      std::ranges::replace(ends.fetches, fed, input.port);
    }
    for (const Edge edge : graph.control_inputs(input.port.node)) graph.RemoveEdge(edge.id);
    roots.push_back(input.port.node);
  }
  for (Port& fetch : ends.fetches) {
    // A Merge keeps only its first output; the uses of its index are moved.
    if (graph[fetch.node].op() == "Merge" && fetch.index == 1) {
      fetch = {graph.AddNode("index", "Identity", {fetch}, {{"T", AttrValue::Type(DType::kI32)}})};
    }
    roots.push_back(fetch.node);
  }
  Prune(graph, roots);
}

// When lowering cannot even start, the ops that would stop it later can still be named.
Error WithMissingKernels(const Error& error, const Graph& graph, const Endpoints& ends,
                         const CompileOptions& options) {
  std::vector<Diagnostic> found = error.diagnostics();
  const NodeSet needed = NeededNodes(graph, ends);
  for (const NodeId node : graph.nodes()) {
    if (!needed[node] || IsV1ControlFlow(graph[node].op())) continue;
    const auto refusal = options.ops.WhyNotLowered(graph[node].form(), options.target);
    if (!refusal || refusal->cause != Cause::kNoKernel) continue;
    found.push_back(graph.Blame(node, refusal->cause, refusal->message));
    found.back().remedy = refusal->remedy;
  }
  return Error(std::move(found));
}

Compiled Lower(const Graph& graph, const Interface& interface, Endpoints ends,
               const CompileOptions& options) {
  Legalizer run(graph, options, "main");
  const Plan plan(graph, NeededNodes(graph, ends));
  Operands values(plan.offsets.back());
  Operands bound;
  std::vector<Compiled::Slot> parameters;
  for (Input& input : ends.inputs) {
    const Node& node = graph[input.port.node];
    run.builder.SetOrigin({"", node.name(), node.op()});
    Operand operand;
    if (input.obstacles.empty()) {
      operand = run.builder.Parameter(
          run.builder.ArrayType(input.slot.type, input.slot.shape.dims()), node.name());
    } else {
      operand = run.failures.Add(std::move(input.obstacles));
      run.failures.Count(operand);
      input.is_resource = false;
    }
    if (input.is_resource) {
      operand = run.resources.Add(
          operand, input.read_only ? Resources::Access::kReadOnly : Resources::Access::kFree,
          node.name());
      run.resources.Share(operand, ops::SharedVariableName(node.form()));
    }
    if (plan.covers(input.port)) values[plan.position(input.port)] = operand;
    bound.push_back(operand);
  }
  run.LowerNodes(plan, values, "");

  Outcome outcome(run);
  for (size_t i = 0; i < ends.fetches.size(); ++i) {
    const Port fetch = ends.fetches[i];
    const Node& node = graph[fetch.node];
    Require(!node.removed(), "{} is inside a loop or a conditional, and cannot be fetched",
            node.name());
    if (!plan.covers(fetch)) continue;  // It is wanted for its effect, or has failed.
    outcome.Add(values[plan.position(fetch)], {interface.fetches[i], graph.type(fetch)}, graph,
                fetch.node);
  }
  for (size_t i = 0; i < ends.inputs.size(); ++i) {
    Input& input = ends.inputs[i];
    const bool written = input.is_resource && run.resources.written(bound[i]);
    if (!input.read_only && (written || !input.only_if_written)) {
      outcome.Add(input.is_resource ? run.resources[bound[i]] : bound[i], input.slot, graph,
                  input.port.node);
    }
    parameters.push_back(std::move(input.slot));
  }
  const hlo::Value root = outcome.Root(/*tupled=*/true);
  return outcome.Finish(root, std::move(parameters));
}

}  // namespace

Shape ShapeOfInput(const Graph& graph, Port port, const Shape& given, bool is_variable) {
  const Shape stated = StatedShape(graph, port, is_variable);
  Require(Compatible(given, stated), "it has the shape {}, but is listed with {}", stated, given);
  const Shape merged = Merge(given, stated);
  return merged.has_rank() ? merged : LikelyShape(graph, port);
}

absl::StatusOr<Compiled> Compile(const Graph& graph, const Interface& interface,
                                 const CompileOptions& options) {
  return Guarded([&] {
    Endpoints ends = FindEndpoints(graph, interface, options.target);
    if (!NeedsPreparing(graph)) return Lower(graph, interface, std::move(ends), options);
    Graph prepared = graph;
    Isolate(prepared, ends);
    try {
      Prepare(prepared);
    } catch (const Error& error) {
      throw WithMissingKernels(error, graph, FindEndpoints(graph, interface, options.target),
                               options);
    }
    return Lower(prepared, interface, std::move(ends), options);
  });
}

}  // namespace trestle

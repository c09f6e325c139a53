// A variable that the device uses comes in as a value, and goes out as another if it is written.
// In between, each op sees the value that the write before it left, in an order that the edges
// allow.
#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/tpu/cluster.h"
#include "passes/tpu/variable_ops.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"

namespace trestle::tpu {
namespace {

using outside::Flow;
using outside::Region;

class Lifter {
 public:
  Lifter(Program& program, Cluster& cluster)
      : traits_(program.traits),
        cluster_(cluster),
        function_(*cluster.function),
        ops_(program.options.ops),
        resources_(cluster.inputs.size()) {}

  void Run() {
    std::vector<int> arguments(resources_.size(), kNoVariable);
    for (int i = 0; i < std::ssize(resources_); ++i) {
      resources_[i].leader = i;
      if (function_.argument_type(i) != DType::kResource) continue;
      arguments[i] = i;
      const std::vector<Held>& held = cluster_.inputs[i].fact.held;
      if (held.size() == 1) resources_[i].held = held[0];
    }
    if (std::ranges::count(arguments, kNoVariable) == std::ssize(arguments)) return;
    Survey(cluster_.root, arguments, {});
    for (size_t i = 0; i < function_.results.size(); ++i) {
      Obstruct(ResourceAt(cluster_.root, function_.result(i)), function_.body,
               function_.result(i).node, "the cluster returns this handle");
    }
    Decide();
    Export(Rewrite(cluster_.root));
  }

 private:
  // One for each argument of the cluster. Those that one op touches are lifted together, or not.
  struct Resource {
    int leader = 0;
    Held held;
    bool on_device = false;
    bool held_by_host = false;  // A host op needs the handle itself.
    bool lifted = false;
    std::optional<Diagnostic> obstacle;
  };
  struct Surveyed {
    std::vector<NodeId> users;  // Of resources, each after those that it depends on.
    absl::flat_hash_map<Port, int> resource_at;
  };
  struct Context {
    bool on_host = false;
    bool in_condition = false;
  };
  // The variables at the end of a region.
  struct State {
    absl::flat_hash_map<int, Port> values;
    std::vector<int> written;  // Sorted once the region is done.
  };

  int Leader(int resource) {
    while (resources_[resource].leader != resource) {
      resource = resources_[resource].leader = resources_[resources_[resource].leader].leader;
    }
    return resource;
  }

  int ResourceAt(const Region& region, Port port) {
    if (region.body().type(port) != DType::kResource) return kNoVariable;
    const auto& resource_at = surveys_[&region].resource_at;
    const auto found = resource_at.find(port);
    return found == resource_at.end() ? kNoVariable : found->second;
  }

  void Obstruct(int resource, const Graph& body, NodeId node, std::string_view why) {
    if (resource == kNoVariable || resources_[resource].obstacle) return;
    resources_[resource].obstacle =
        body.Blame(node, Cause::kUnsupported,
                   Format("the variable {} cannot become a value on the TPU: {}",
                          (*cluster_.graph)[cluster_.inputs[resource].at(0).node].name(), why));
  }

  void Survey(Region& region, absl::Span<const int> arguments, Context context) {
    const Graph& body = region.body();
    Surveyed& surveyed = surveys_[&region];
    surveyed.resource_at.reserve(arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] != kNoVariable)
        surveyed.resource_at[{region.function->arguments[i]}] = arguments[i];
    }
    if (surveyed.resource_at.empty()) return;
    for (const NodeId node : TopologicalOrder(body)) {
      const outside::Traits::Row row = traits_[body[node]];
      if (!row.takes_resource) continue;
      surveyed.users.push_back(node);
      const Context inside{context.on_host || row.mark != nullptr, context.in_condition};
      if (Flow* flow = region.FlowAt(node)) {
        SurveyFlow(region, node, *flow, inside);
      } else {
        SurveyOp(region, node, inside);
      }
    }
  }

  void SurveyOp(const Region& region, NodeId node, Context context) {
    const Graph& body = region.body();
    int first = kNoVariable;
    bool mixed = false;
    for (const Edge edge : body.data_inputs(node)) {
      const int index = ResourceAt(region, edge.source());
      mixed |= index == kNoVariable && body.type(edge.source()) == DType::kResource;
      if (index == kNoVariable) continue;
      if (first == kNoVariable) {
        first = index;
        VerifyNode(body, node);
      }
      resources_[Leader(index)].leader = Leader(first);
      Resource& resource = resources_[index];
      resource.on_device |= !context.on_host;
      const auto use = ops_.Describe(body[node].form(), resource.held.shape);
      if (!use && context.on_host) {
        resource.held_by_host = true;
      } else if (!use) {
        Obstruct(index, body, node, "this op has no equivalent on values");
      } else if (use->writes && context.in_condition) {
        Obstruct(index, body, node, "a loop's condition writes it");
      } else if (resource.held.type == DType::kInvalid) {
        resource.held.type = use->type;
      } else if (use->type != DType::kInvalid && use->type != resource.held.type) {
        throw Error(
            body.Blame(node, Cause::kInvalid,
                       Format("it takes a variable of {} as {}", resource.held.type, use->type)));
      }
    }
    if (mixed) Obstruct(first, body, node, "this op also takes a handle that is made at run time");
  }

  void SurveyFlow(Region& region, NodeId node, Flow& flow, Context context) {
    const Graph& body = region.body();
    std::vector<int> arguments;
    for (const Edge edge : body.data_inputs(node)) {
      if (edge.input >= flow.first_input()) arguments.push_back(ResourceAt(region, edge.source()));
    }
    for (Region& inner : flow.bodies) {
      const bool is_condition = flow.is_loop() && &inner == flow.bodies.data();
      Survey(inner, arguments, {context.on_host, context.in_condition || is_condition});
    }
    for (int i = 0; i < body[node].num_outputs(); ++i) {
      if (body[node].output_type(i) != DType::kResource) continue;
      std::vector<int> candidates;
      if (flow.is_loop()) candidates.push_back(arguments[i]);
      for (const Region& inner : flow.producers()) {
        candidates.push_back(ResourceAt(inner, inner.function->result(i)));
      }
      if (std::ranges::count(candidates, candidates[0]) == std::ssize(candidates)) {
        if (candidates[0] != kNoVariable) surveys_[&region].resource_at[{node, i}] = candidates[0];
        continue;
      }
      for (const int candidate : candidates) {
        Obstruct(candidate, body, node, "this chooses at run time which handle it returns");
        if (candidate != kNoVariable) resources_[candidate].on_device |= !context.on_host;
      }
    }
  }

  void Decide() {
    for (int i = 0; i < std::ssize(resources_); ++i) {
      Resource& resource = resources_[i];
      Resource& leader = resources_[Leader(i)];
      leader.on_device |= resource.on_device;
      leader.held_by_host |= resource.held_by_host || !outside::CanCross(resource.held.type);
      if (!leader.obstacle) leader.obstacle = resource.obstacle;
    }
    std::vector<Diagnostic> obstacles;
    for (int i = 0; i < std::ssize(resources_); ++i) {
      Resource& leader = resources_[Leader(i)];
      resources_[i].lifted = leader.on_device && !leader.held_by_host && !leader.obstacle;
      if (Leader(i) != i || !leader.on_device || !leader.obstacle) continue;
      obstacles.push_back(*leader.obstacle);
      obstacles.back().remedy = "turn on soft device placement, and its ops will run on the host";
    }
    if (!obstacles.empty() && !cluster_.option("allow_soft_placement").boolean()) {
      throw Error(std::move(obstacles));
    }
  }

  int VariableAt(const Region& region, Port port) {
    const auto& resource_at = surveys_[&region].resource_at;
    const auto found = resource_at.find(port);
    return found != resource_at.end() && resources_[found->second].lifted ? found->second
                                                                          : kNoVariable;
  }

  const Form& ValueForm(Graph& body, std::string_view op, int variable) {
    return ops_.Typed(body, op, resources_[variable].held.type);
  }

  State Rewrite(Region& region) {
    Graph& body = region.body();
    State state;
    for (const NodeId argument : region.function->arguments) {
      const int variable = VariableAt(region, {argument});
      if (variable == kNoVariable) continue;
      body.SetForm(argument, ValueForm(body, "_Arg", variable));
      state.values.try_emplace(variable, Port{argument});
    }
    for (const NodeId node : surveys_[&region].users) RewriteUser(region, node, state);
    for (const Function::Result& result : region.function->results) {
      const int variable = VariableAt(region, body.input(result.node, 0));
      if (variable == kNoVariable) continue;
      body.SetForm(result.node, ValueForm(body, "_Retval", variable));
      body.SetInput(result.node, 0, state.values[variable]);
    }
    Sort(state.written);
    return state;
  }

  static void Sort(std::vector<int>& variables) {
    std::ranges::sort(variables);
    variables.erase(std::unique(variables.begin(), variables.end()), variables.end());
  }

  void RewriteUser(Region& region, NodeId node, State& state) {
    Graph& body = region.body();
    absl::InlinedVector<int, 4> variables(body[node].num_inputs(), kNoVariable);
    int any = kNoVariable;
    for (const Edge edge : body.data_inputs(node)) {
      const int variable = variables[edge.input] = VariableAt(region, edge.source());
      if (variable == kNoVariable) continue;
      any = variable;
      body.SetInput(node, edge.input, state.values[variable]);
    }
    if (any == kNoVariable) return;
    const auto write = [&](int variable, Port value) {
      state.values[variable] = value;
      state.written.push_back(variable);
    };
    Flow* flow = region.FlowAt(node);
    if (flow == nullptr) {
      for (const auto& [input, value] : ops_.Convert(body, node, resources_[any].held.type)) {
        write(variables[input], value);
      }
      return;
    }
    std::vector<State> ends;
    std::vector<int> written;
    for (Region& inner : flow->bodies) {
      ends.push_back(Rewrite(inner));
      written.append_range(ends.back().written);
    }
    Sort(written);
    if (flow->is_loop()) {
      for (int i = 0; i < std::ssize(variables); ++i) {
        if (std::ranges::binary_search(written, variables[i])) write(variables[i], {node, i});
      }
    } else {
      for (const int variable : written) {
        write(variable, {node, static_cast<int>(flow->bodies[0].function->results.size())});
        for (size_t i = 0; i < ends.size(); ++i) {
          AddUpdate(*flow->bodies[i].function, ends[i].values[variable], variable);
        }
      }
    }
    body.SetForm(node, outside::FlowForm(body, body[node].form(), flow->kind, flow->functions()));
  }

  void AddUpdate(Function& function, Port value, int variable) {
    function.AddResult(Format("updated_{}", variable), value, resources_[variable].held.type);
  }

  void Export(const State& end) {
    for (int i = 0; i < std::ssize(resources_); ++i) {
      if (!resources_[i].lifted) continue;
      Input& input = cluster_.inputs[i];
      input.variable = static_cast<int>(cluster_.variables.size());
      input.fact = resources_[i].held.shape;
      cluster_.variables.push_back(input);
    }
    for (const int variable : end.written) {
      const Input& input = cluster_.inputs[variable];
      AddUpdate(function_, end.values.at(variable), variable);
      cluster_.outputs.push_back({.shape = input.fact.shape, .variable = input.variable});
    }
  }

  outside::Traits& traits_;
  Cluster& cluster_;
  Function& function_;
  VariableOps ops_;
  std::vector<Resource> resources_;
  std::map<const Region*, Surveyed> surveys_;  // Only looked up.
};

}  // namespace

void LiftVariables(Program& program, Cluster& cluster) { Lifter(program, cluster).Run(); }

}  // namespace trestle::tpu

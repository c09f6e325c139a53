#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/functionalize.h"
#include "graph/specialize.h"
#include "passes/inline.h"
#include "passes/markers.h"
#include "trestle/base/limits.h"
#include "trestle/graph/device.h"
#include "trestle/graph/walk.h"
#include "trestle/passes.h"

namespace trestle {
namespace {

struct Launch {
  std::string_view name;
  std::string_view device;
};

class Hoister {
 public:
  explicit Hoister(Graph& graph) : graph_(graph) {}

  void Run() {
    if (!Launches(graph_).empty()) SpecializeFunctions(graph_);
    HoistLaunches(graph_);
    while (!reached_.empty()) {
      const Function& function = *graph_.FindFunction(reached_.front());
      reached_.pop_front();
      // A function that is not edited is written back as it came.
      if (Launches(function.body).empty()) {
        Reach(function.body);
      } else {
        HoistLaunches(graph_.EditFunction(function.name).body);
      }
    }
  }

 private:
  static std::vector<NodeId> Launches(const Graph& graph) {
    std::vector<NodeId> launches;
    for (const NodeId node : graph.nodes()) {
      if (IsLaunch(graph[node].form())) launches.push_back(node);
    }
    return launches;
  }

  void Reach(const Graph& graph) {
    for (const NodeId node : graph.nodes()) {
      if (!graph[node].form().has_callees) continue;
      ForEachCallee(graph[node].form(), [&](std::string_view name) {
        if (graph.FindFunction(name) != nullptr && seen_.insert(name).second) {
          reached_.push_back(name);
        }
      });
    }
  }

  void HoistLaunches(Graph& graph) {
    std::vector<NodeId> launches = Launches(graph);
    bool v1_control_flow = HasV1ControlFlow(graph);
    for (int depth = 0; !launches.empty(); ++depth) {
      for (const NodeId node : std::exchange(launches, {})) {
        try {
          Require(depth < kMaxNesting, Cause::kLimit, "launches are nested more than {} deep",
                  kMaxNesting);
          Hoist(graph, node, v1_control_flow, launches);
        } catch (Error& error) {
          graph.Blame(node, error);
          throw;
        }
      }
    }
    Reach(graph);
  }

  void Hoist(Graph& graph, NodeId node, bool& v1_control_flow, std::vector<NodeId>& nested) {
    const Form& form = graph[node].form();
    const Launch launch{graph[node].name(), form.device};
    const Function& function = graph.GetFunction(form.attr("f").function().name);
    Admit(function, launch);
    std::vector<const Attr*> markers;
    for (const std::string_view key : {kTpuReplicateAttr, kReplicationInfoAttr,
                                       kCompileDeviceTypeAttr, kOutsideCompilationAttr}) {
      if (const Attr* marker = FindAttr(form.attrs, key)) markers.push_back(marker);
    }
    const std::vector<NodeId> added =
        InlineCall(graph, node, {.inherited = markers, .v1_control_flow = v1_control_flow});
    v1_control_flow = v1_control_flow || HasV1ControlFlow(function.body);
    for (const NodeId member : added) {
      Place(graph, member, launch);
      if (IsLaunch(graph[member].form())) nested.push_back(member);
    }
    while (!unplaced_.empty()) {
      Graph& body = unplaced_.front()->body;
      unplaced_.pop_front();
      for (const NodeId member : body.nodes()) Place(body, member, launch);
    }
  }

  // Checks that one more copy of the function may go on the launch's device.
  void Admit(const Function& function, const Launch& launch) {
    const Graph& body = function.body;
    if (!copied_.insert(&function).second) expanded_nodes_ += body.num_nodes() + 1;
    Require(expanded_nodes_ <= kMaxExpandedNodes, Cause::kLimit,
            "the launches expand to more than {} nodes", kMaxExpandedNodes);
    const DeviceName device = DeviceName::Parse(launch.device);
    std::vector<Diagnostic> conflicts;
    for (const NodeId node : body.nodes()) {
      const Form& form = body[node].form();
      if (form.device.empty() || IsLaunch(form) ||
          DeviceName::Parse(form.device).CompatibleWith(device)) {
        continue;
      }
      conflicts.push_back(body.Blame(node, Cause::kInvalid,
                                     Format("it names the device {}, but the launch {} is on {}",
                                            form.device, launch.name, launch.device)));
      conflicts.back().remedy = "clear the node's device, or give the node a launch of its own";
    }
    if (!conflicts.empty()) throw Error(std::move(conflicts));
  }

  // Puts the node on the launch's device, and makes it run functions that are there too.
  void Place(Graph& graph, NodeId node, const Launch& launch) {
    const Form& form = graph[node].form();
    if (IsLaunch(form) || form.op == "_Arg" || form.op == "_Retval") return;
    if (!form.has_callees) {
      graph.SetDevice(node, DeviceUnder(form, launch.device));
      return;
    }
    std::vector<const Attr*> attrs;
    for (const Attr* attr : form.attrs) attrs.push_back(&Placed(*attr, launch));
    graph.SetForm(node, graph.MakeForm(form.is_call ? Placed(form.op, launch) : form.op, attrs,
                                       DeviceUnder(form, launch.device)));
  }

  const Attr& Placed(const Attr& attr, const Launch& launch) {
    std::vector<FunctionName> callees(attr.callees().begin(), attr.callees().end());
    if (callees.empty()) return attr;
    for (FunctionName& callee : callees) callee.name = Placed(callee.name, launch);
    return WithCallees(graph_, attr, callees);
  }

  std::string_view Placed(std::string_view name, const Launch& launch) {
    if (graph_.FindFunction(name) == nullptr) return name;
    std::string_view& placed = placed_[{name, launch.device}];
    if (placed.empty()) {
      const Function& original = graph_.GetFunction(name);
      Admit(original, launch);
      unplaced_.push_back(&graph_.CopyFunction(original, Format("{}_placed", name)));
      placed = unplaced_.back()->name;
    }
    return placed;
  }

  Graph& graph_;
  std::deque<std::string_view> reached_;
  absl::flat_hash_set<std::string_view> seen_;
  // By the name of the original, and the device.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, std::string_view> placed_;
  std::deque<Function*> unplaced_;
  absl::flat_hash_set<const Function*> copied_;
  size_t expanded_nodes_ = 0;
};

}  // namespace

namespace passes {

void LaunchToDevice(Graph& graph, const PassOptions& /*options*/) { Hoister(graph).Run(); }

}  // namespace passes

absl::Status LaunchToDevice(Graph& graph) {
  return Atomically(graph, [](Graph& copy) { Hoister(copy).Run(); });
}

}  // namespace trestle

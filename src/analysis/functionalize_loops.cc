// A V1 loop variable is a ring of nodes, in a frame that its Enter names:
//
//   Enter -> Merge -> Switch -(true)-> body -> NextIteration -> back to Merge
//              |        ^ '---(false)-> Exit
//              '-> condition -> LoopCond
#include <utility>

#include "analysis/functionalize_parts.h"
#include "trestle/graph/walk.h"

namespace trestle::analysis {
namespace {

constexpr int kTopLevel = 0;

struct LoopFrame {
  int parent = kTopLevel;
  bool selected = false;
  int converted_with = kTopLevel;  // The outermost selected frame around it, or itself.
  std::vector<NodeId> nodes;       // Not those of inner frames; in topological order.
};

class LoopConverter {
 public:
  explicit LoopConverter(Conversion& conversion)
      : conversion_(conversion), graph_(conversion.graph), frame_of_(graph_, kTopLevel) {}

  void Run() {
    FindFrames();
    sides_ = NodeTable<Outliner::Side>(graph_, Outliner::Side::kInside);
    for (int frame = 1; frame < std::ssize(frames_); ++frame) {
      if (frames_[frame].converted_with == frame) Convert(frame);
    }
    for (const NodeId node : graph_.nodes()) {
      if (Owner(node) != kTopLevel) graph_.RemoveNode(node);
    }
  }

 private:
  // The frame that a node's outputs are in.
  int OutputFrame(NodeId node) const {
    return IsOp(graph_[node], "Exit") ? frames_[frame_of_[node]].parent : frame_of_[node];
  }
  int Owner(NodeId node) const {
    return frame_of_.covers(node) ? frames_[frame_of_[node]].converted_with : kTopLevel;
  }

  // What comes straight from the top level, as in a frozen graph, is taken as an invariant.
  int InputFrame(NodeId node) const {
    int frame = kTopLevel;
    for (const Edge edge : graph_.inputs(node)) {
      if (IsOp(graph_[edge.from], "NextIteration")) continue;
      const int source = OutputFrame(edge.from);
      if (frame != kTopLevel && source != kTopLevel && source != frame) {
        conversion_.Refuse(node, Cause::kInvalid, "its inputs come from different loop frames");
      }
      if (source != kTopLevel) frame = source;
    }
    return frame;
  }

  void FindFrames() {
    absl::flat_hash_map<std::string_view, int> by_name;
    for (const NodeId node : TopologicalOrder(graph_)) {
      int frame = InputFrame(node);
      if (IsOp(graph_[node], "Enter")) {
        const auto [named, is_new] =
            by_name.emplace(graph_[node].attr("frame_name").string(), frames_.size());
        if (is_new) frames_.push_back({.parent = frame});
        if (frames_[named->second].parent != frame) {
          conversion_.Refuse(node, Cause::kInvalid, "its frame is entered from two others");
        }
        frame = named->second;
        frames_[frame].selected |= conversion_.Selects(node);
      } else if (frame == kTopLevel && IsOp(graph_[node], "Exit")) {
        conversion_.Refuse(node, Cause::kInvalid, "it is not in any loop");
      }
      frame_of_[node] = frame;
      if (frame != kTopLevel) frames_[frame].nodes.push_back(node);
    }
    for (int i = 1; i < std::ssize(frames_); ++i) {
      const int outer = frames_[frames_[i].parent].converted_with;
      frames_[i].converted_with = outer == kTopLevel && frames_[i].selected ? i : outer;
    }
  }

  // The parts of one loop, found in one pass over its frame.
  struct Loop {
    NodeId condition = kNoNode;
    std::vector<NodeId> merges;
    std::vector<NodeId> exits;
    std::vector<NodeId> switches;
    absl::flat_hash_map<NodeId, Port> behind_identity;

    Port Origin(Port port) const {
      const auto found = behind_identity.find(port.node);
      return found == behind_identity.end() ? port : found->second;
    }
  };

  Loop Survey(int frame) {
    Loop loop;
    for (const NodeId id : frames_[frame].nodes) {
      const Node& node = graph_[id];
      if (node.op() == "Identity" && node.num_inputs() == 1) {
        const Port origin = loop.Origin(graph_.input(id, 0));
        loop.behind_identity[id] = origin;
      } else if (IsOp(node, "Enter")) {
        sides_[id] = Outliner::Side::kGate;
      } else if (IsOp(node, "LoopCond")) {
        if (std::exchange(loop.condition, id) != kNoNode) {
          conversion_.Refuse(id, Cause::kInvalid, "its loop has another LoopCond");
        }
      } else if (IsOp(node, "Merge") && BackInput(id) >= 0) {
        loop.merges.push_back(id);
        sides_[id] = Outliner::Side::kBound;
      } else if (IsOp(node, "Switch") && node.num_inputs() == 2 &&
                 loop.Origin(graph_.input(id, 1)).node == loop.condition) {
        loop.switches.push_back(id);
        sides_[id] = Outliner::Side::kBound;
      } else if (IsOp(node, "Exit")) {
        loop.exits.push_back(id);
        sides_[id] = Outliner::Side::kBound;
      }
    }
    return loop;
  }

  int BackInput(NodeId merge) const {
    for (const Edge edge : graph_.data_inputs(merge)) {
      if (IsOp(graph_[edge.from], "NextIteration")) return edge.input;
    }
    return -1;
  }

  void Convert(int frame) {
    const Loop loop = Survey(frame);
    if (loop.exits.empty()) return;
    if (loop.condition == kNoNode) {
      conversion_.Refuse(loop.exits[0], Cause::kInvalid, "its loop has no LoopCond");
    }
    Outliner outliner(conversion_, [&](NodeId node) {
      return Owner(node) == frame ? sides_[node] : Outliner::Side::kOutside;
    });
    const std::string_view name = graph_[loop.condition].name();
    Outliner::Part condition{.name = Format("{}_cond", name), .results = {{loop.condition}}};
    Outliner::Part body{.name = Format("{}_body", name)};
    conversion_.Become(loop.condition, "Identity", DType::kBool);

    const Variables variables = BindVariables(frame, loop, outliner, body);
    for (const auto* nodes : {&loop.merges, &loop.switches, &loop.exits}) {
      for (const NodeId node : *nodes) {
        for (const Edge edge : graph_.control_inputs(node)) {
          condition.control_results.push_back(edge.from);
        }
      }
    }
    outliner.Collect(condition);
    outliner.Collect(body);
    const std::vector<DType>& types = outliner.types();
    const std::string_view condition_name = outliner.Build(condition, {DType::kBool}).name;
    Function& body_function = outliner.Build(body, types);
    for (size_t i = body.results.size(); i < types.size(); ++i) {
      body_function.AddResult(Format("result{}", i), {body_function.arguments[i]}, types[i]);
    }
    const NodeId node = conversion_.AddBeside(loop.condition, "While",
                                              outliner.stateful() ? "While" : "StatelessWhile",
                                              outliner.arguments(),
                                              {{"T", AttrValue::Types(types)},
                                               {"cond", AttrValue::Function(condition_name)},
                                               {"body", AttrValue::Function(body_function.name)}});
    outliner.AddWaits(node);
    ReplaceExits(loop, variables, node);
  }

  // The place in the While of the variable that each Merge and Switch belongs to.
  using Variables = absl::flat_hash_map<NodeId, int>;

  Variables BindVariables(int frame, const Loop& loop, Outliner& outliner, Outliner::Part& body) {
    Variables variables;
    for (const NodeId merge : loop.merges) {
      const int back = BackInput(merge);
      const NodeId enter = graph_.input(merge, back == 0 && graph_[merge].num_inputs() > 1).node;
      const NodeId next = graph_.input(merge, back).node;
      if (graph_[merge].num_inputs() != 2 || !IsOp(graph_[enter], "Enter") ||
          frame_of_[enter] != frame || frame_of_[next] != frame) {
        conversion_.Refuse(merge, Cause::kInvalid,
                           "a loop's Merge must join one Enter and one NextIteration of its frame");
      }
      variables[merge] = outliner.AddArgument(enter);
      outliner.Bind({merge, 0}, variables[merge]);
      body.results.push_back({next});
    }
    for (const Port next : body.results) {
      conversion_.Become(next.node, "Identity", graph_.type(next));
    }
    for (const NodeId node : loop.switches) {
      const NodeId source = loop.Origin(graph_.input(node, 0)).node;
      const bool invariant =
          frame_of_.covers(source) && frame_of_[source] == frame && IsOp(graph_[source], "Enter");
      if (!invariant && !variables.contains(source)) {
        conversion_.Refuse(node, Cause::kUnsupported, "it does not switch a variable of its loop");
      }
      const int variable = invariant ? outliner.AddArgument(source) : variables[source];
      variables[node] = variable;
      outliner.Bind({node, 1}, variable);
    }
    return variables;
  }

  void ReplaceExits(const Loop& loop, const Variables& variables, NodeId result) {
    for (const NodeId exit : loop.exits) {
      const Port source = loop.Origin(graph_.input(exit, 0));
      if (!variables.contains(source.node) || !IsOp(graph_[source.node], "Switch") ||
          source.index != 0) {
        conversion_.Refuse(exit, Cause::kUnsupported,
                           "its input is not the false output of one of its loop's Switch nodes");
      }
      for (const Edge edge : graph_.control_inputs(exit)) graph_.RemoveEdge(edge.id);
      conversion_.Become(exit, "Identity", graph_[exit].output_type(0));
      graph_.SetInputs(exit, {{result, variables.at(source.node)}});
      frame_of_[exit] = frames_[frame_of_[exit]].parent;
    }
  }

  Conversion& conversion_;
  Graph& graph_;
  std::vector<LoopFrame> frames_{1};
  NodeTable<int> frame_of_;
  NodeTable<Outliner::Side> sides_;
};

}  // namespace

void ConvertLoops(Conversion& conversion) { LoopConverter(conversion).Run(); }

}  // namespace trestle::analysis

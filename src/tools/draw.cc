// A graph becomes a sketch of items in boxes, the items fold into shapes, and those are printed.
#include "trestle/draw.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/nearest.h"
#include "tools/text.h"
#include "trestle/attributes.h"
#include "trestle/base/limits.h"
#include "trestle/base/status.h"
#include "trestle/graph/tables.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

enum class Side : uint8_t { kPlain, kDevice, kHost };
enum class Flow : uint8_t { kTransfer, kData, kControl };

struct Sketch {
  struct Box {
    std::string label;
    Side side = Side::kPlain;
    int depth = 0;
    std::vector<size_t> boxes;
    std::vector<size_t> items;
  };
  struct Item {
    std::string_view name;
    std::string_view op;
  };
  struct Link {
    size_t from;
    size_t to;
    Flow flow;
  };

  std::vector<Box> boxes = {{}};  // The first is the page.
  std::vector<Item> items;
  std::vector<Link> links;
};

std::string_view Text(const Node& node, std::string_view key) {
  const Attr* attr = node.find_attr(key);
  const bool is_text = attr != nullptr && attr->kind() == Attr::Kind::kString && !attr->is_list();
  return is_text ? attr->string() : "";
}

std::string_view ClusterOf(const Node& node) {
  for (const auto key : {kTpuReplicateAttr, kReplicationInfoAttr, kCompileIdAttr, kClusterAttr}) {
    if (const std::string_view cluster = Text(node, key); !cluster.empty()) return cluster;
  }
  return "";
}

// The node that gives a callee its arguments: the caller, unless that only compiles it.
NodeId RunnerOf(const Graph& graph, NodeId caller) {
  if (graph[caller].op() != "TPUCompile" && graph[caller].op() != "_XlaCompile") return caller;
  for (const Edge use : graph.uses(caller)) {
    const std::string_view op = graph[use.to].op();
    if (op.starts_with("TPUExecute") || op == "_XlaRun") return use.to;
  }
  return caller;
}

class Sketcher {
 public:
  Sketch Run(const Graph& graph) && {
    AddBody(graph, 0);
    for (const auto& [channel, ends] : channels_) {
      for (const size_t from : ends.senders) {
        for (const size_t to : ends.receivers) sketch_.links.push_back({from, to, Flow::kTransfer});
      }
    }
    return std::move(sketch_);
  }

 private:
  struct Ends {
    std::vector<size_t> senders;
    std::vector<size_t> receivers;
  };

  size_t BoxIn(size_t parent, Side side, const std::string& label) {
    const auto [found, is_new] = box_ids_.try_emplace({parent, label}, sketch_.boxes.size());
    if (is_new) {
      sketch_.boxes[parent].boxes.push_back(found->second);
      sketch_.boxes.push_back({label, side, sketch_.boxes[parent].depth + 1});
    }
    return found->second;
  }

  NodeTable<size_t> AddBody(const Graph& graph, size_t outer_box) {
    NodeTable<size_t> items(graph);
    NodeTable<size_t> boxes(graph, outer_box);
    for (const NodeId id : graph.nodes()) {
      const Node& node = graph[id];
      size_t& box = boxes[id];
      if (const auto cluster = ClusterOf(node); !cluster.empty()) {
        box = BoxIn(box, Side::kDevice, Format("cluster {}", cluster));
      }
      if (const auto group = Text(node, kOutsideCompilationAttr); !group.empty()) {
        box = BoxIn(box, Side::kHost, Format("host group {}", group));
      } else if (box != 0 && (node.op().starts_with("_XlaRecvAtHost") ||
                              node.op().starts_with("_XlaSendFromHost"))) {
        sketch_.boxes[box].side = Side::kHost;  // The host's half of a cluster.
      }
      items[id] = sketch_.items.size();
      sketch_.boxes[box].items.push_back(items[id]);
      sketch_.items.push_back({node.name(), node.op()});
      NoteChannels(node, items[id]);
    }
    for (const NodeId id : graph.nodes()) {
      for (const Edge edge : graph.inputs(id)) {
        if (edge.from == kNoNode) continue;
        const auto sides =
            std::minmax(sketch_.boxes[boxes[edge.from]].side, sketch_.boxes[boxes[id]].side);
        const bool crosses = sides.first == Side::kDevice && sides.second == Side::kHost;
        const Flow data = crosses ? Flow::kTransfer : Flow::kData;
        sketch_.links.push_back(
            {items[edge.from], items[id], edge.is_control() ? Flow::kControl : data});
      }
      AddCallees(graph, id, items, boxes[id]);
    }
    return items;
  }

  // Each function is drawn once, where it is first met.
  void AddCallees(const Graph& graph, NodeId id, const NodeTable<size_t>& outer, size_t outer_box) {
    const Node& caller = graph[id];
    if (!caller.form().has_callees || sketch_.boxes[outer_box].depth > kMaxNesting) return;
    const bool compiles = caller.op() == "TPUCompile" || caller.op() == "_XlaCompile" ||
                          caller.op().ends_with("Launch") || caller.op() == "XlaLaunchV2" ||
                          caller.find_attr(kMustCompileAttr) != nullptr;
    ForEachCallee(caller.form(), [&](std::string_view name) {
      const Function* function = graph.FindFunction(name);
      if (function == nullptr || !drawn_.insert(function).second) return;
      const Side side = compiles ? Side::kDevice : sketch_.boxes[outer_box].side;
      const size_t box =
          BoxIn(outer_box, side, Format("{} {}", compiles ? "cluster" : "function", name));
      const NodeTable<size_t> items = AddBody(function->body, box);
      const size_t runner = outer[RunnerOf(graph, id)];
      for (const NodeId argument : function->arguments) {
        sketch_.links.push_back({runner, items[argument], Flow::kData});
      }
      for (const Function::Result& result : function->results) {
        sketch_.links.push_back({items[result.node], runner, Flow::kData});
      }
    });
  }

  void NoteChannels(const Node& node, size_t item) {
    const std::string_view op = node.op();
    const auto channel = [&](std::string_view direction, std::string_view attr = "key") -> Ends& {
      const std::string_view key = Text(node, attr).empty() ? Text(node, "key") : Text(node, attr);
      return channels_[key.ends_with(direction) ? std::string(key)
                                                : Format("{}{}", key, direction)];
    };
    if (op == "XlaHostCompute" || op == "XlaSendToHost") {
      channel("_dtoh_0", "send_key").senders.push_back(item);
    }
    if (op == "XlaHostCompute" || op == "XlaRecvFromHost") {
      channel("_htod_0", "recv_key").receivers.push_back(item);
    }
    if (op.starts_with("_XlaRecvAtHost")) channel("_dtoh_0").receivers.push_back(item);
    if (op.starts_with("_XlaSendFromHost")) channel("_htod_0").senders.push_back(item);
  }

  Sketch sketch_;
  absl::flat_hash_map<std::pair<size_t, std::string>, size_t> box_ids_;
  absl::flat_hash_set<const Function*> drawn_;
  std::map<std::string, Ends> channels_;
};

// Items of one box that are drawn as one shape. Their names agree in the first `scope` characters.
struct Bundle {
  size_t box = 0;
  std::vector<size_t> items;
  size_t scope = 0;
  std::string label;
};

// By the next part of their names, at first with layer_1, layer_2... as one; if those are too many,
// by its next word; as a last resort, by op.
enum class Grain : uint8_t { kStem, kName, kWord, kOp };

std::vector<Bundle> Split(const Sketch& sketch, const Bundle& whole, Grain grain) {
  std::vector<Bundle> parts;
  absl::flat_hash_map<std::string_view, size_t> part_of;
  for (const size_t item : whole.items) {
    const auto& [name, op] = sketch.items[item];
    const size_t end = std::min(
        name.find_first_of(grain == Grain::kWord ? "/_" : "/", whole.scope + 1), name.size());
    std::string_view key = name.substr(0, end);
    if (grain == Grain::kStem) key = key.substr(0, key.find_last_not_of("0123456789_") + 1);
    if (grain == Grain::kOp) key = op;
    const auto [found, is_new] = part_of.try_emplace(key, parts.size());
    if (is_new) {
      parts.push_back({whole.box,
                       {},
                       grain == Grain::kName || grain == Grain::kWord ? end : whole.scope,
                       grain == Grain::kName ? std::string(key) : Format("{}*", key)});
    }
    parts[found->second].items.push_back(item);
  }
  return parts;
}

std::vector<Bundle> Fold(const Sketch& sketch, size_t max_shapes) {
  const auto smaller = [](const Bundle& a, const Bundle& b) {
    return std::pair(a.items.size(), b.items[0]) < std::pair(b.items.size(), a.items[0]);
  };
  std::vector<Bundle> open;  // A heap.
  for (size_t box = 0; box < sketch.boxes.size(); ++box) {
    if (!sketch.boxes[box].items.empty()) open.push_back({box, sketch.boxes[box].items});
  }
  std::ranges::make_heap(open, smaller);
  std::vector<Bundle> shapes;
  while (!open.empty()) {
    std::ranges::pop_heap(open, smaller);
    Bundle whole = std::move(open.back());
    open.pop_back();
    const size_t others = open.size() + shapes.size();
    const size_t room = max_shapes > others ? max_shapes - others : 1;
    std::vector<Bundle> parts;
    for (const Grain grain : {Grain::kStem, Grain::kName, Grain::kWord, Grain::kOp}) {
      if (whole.items.size() == 1 || (grain == Grain::kOp && !whole.label.empty())) break;
      parts = Split(sketch, whole, grain);
      const bool enters_scope = grain == Grain::kName && parts[0].scope > whole.scope;
      if (parts.size() <= room && (parts.size() > 1 || enters_scope)) break;
      parts.clear();
    }
    if (parts.empty()) shapes.push_back(std::move(whole));
    for (Bundle& part : parts) {
      open.push_back(std::move(part));
      std::ranges::push_heap(open, smaller);
    }
  }
  std::ranges::sort(shapes, {}, [](const Bundle& shape) { return shape.items[0]; });
  return shapes;
}

std::string Shortened(std::string_view text) {
  constexpr size_t kLongest = 36;
  std::string tail = text.size() > kLongest
                         ? Format("...{}", text.substr(text.size() - kLongest + 3))
                         : std::string(text);
  std::ranges::replace_if(tail, [](char c) { return c < ' ' || c > '~'; }, '?');
  return tail;
}

class Printer {
 public:
  Printer(const Sketch& sketch, std::vector<Bundle> shapes)
      : sketch_(sketch), shapes_(std::move(shapes)), shapes_in_(sketch.boxes.size()) {
    for (size_t shape = 0; shape < shapes_.size(); ++shape) {
      shapes_in_[shapes_[shape].box].push_back(shape);
    }
  }

  std::string Run() && {
    dot_ = R"(digraph {
graph [fontname=Helvetica fontsize=11 labeljust=l ranksep=0.3 nodesep=0.2]
node [fontname=Helvetica fontsize=10 shape=box style="rounded,filled" fillcolor=white color=gray40]
edge [fontname=Helvetica fontsize=9 color=gray40 arrowsize=0.7]
)";
    PrintBox(0);
    PrintLinks();
    return std::move(dot_) + "}\n";
  }

 private:
  void PrintBox(size_t index) {
    for (const size_t shape : shapes_in_[index]) {
      const auto& [box, items, scope, label] = shapes_[shape];
      const auto& [name, op] = sketch_.items[items[0]];
      const std::string text = items.size() == 1 ? Format("{}\n{}", Shortened(name), Shortened(op))
                                                 : Format("{}{}{} nodes", Shortened(label),
                                                          label.empty() ? "" : "\n", items.size());
      dot_ += Format("n{} [label={}{}]\n", shape, Quoted(text),
                     items.size() == 1 ? "" : " shape=box3d style=filled");
    }
    for (const size_t inner : sketch_.boxes[index].boxes) {
      constexpr std::string_view kFills[] = {"#f4f4f4", "#dbe9fb", "#fdebcf"};
      const Sketch::Box& box = sketch_.boxes[inner];
      dot_ += Format(
          "subgraph cluster_{} {{\nlabel={} style=\"rounded,filled\" color=gray60 "
          "fillcolor=\"{}\"\n",
          inner, Quoted(Shortened(box.label)), kFills[static_cast<int>(box.side)]);
      PrintBox(inner);
      dot_ += "}\n";
    }
  }

  // Of several links between two shapes, the weightiest kind is drawn.
  void PrintLinks() {
    std::vector<size_t> shape_of(sketch_.items.size());
    for (size_t shape = 0; shape < shapes_.size(); ++shape) {
      for (const size_t item : shapes_[shape].items) shape_of[item] = shape;
    }
    std::map<std::pair<size_t, size_t>, Flow> arrows;
    for (const auto& [from, to, flow] : sketch_.links) {
      if (shape_of[from] == shape_of[to]) continue;
      Flow& drawn = arrows.try_emplace({shape_of[from], shape_of[to]}, flow).first->second;
      drawn = std::min(drawn, flow);
    }
    constexpr std::string_view kStyles[] = {
        R"( [color="#c62828" fontcolor="#c62828" penwidth=2 label=" transfer"])", "",
        " [style=dashed color=gray65]"};
    for (const auto& [ends, flow] : arrows) {
      dot_ += Format("n{} -> n{}{}\n", ends.first, ends.second, kStyles[static_cast<int>(flow)]);
    }
  }

  const Sketch& sketch_;
  std::vector<Bundle> shapes_;
  std::vector<std::vector<size_t>> shapes_in_;  // For each box.
  std::string dot_;
};

const Graph& BodyOf(const Graph& graph, const std::string& function) {
  if (graph.FindFunction(function) == nullptr) {
    std::vector<std::string_view> names;
    for (const Function* each : graph.functions()) names.push_back(each->name);
    Fail("function {} is not in the library{}", function, DidYouMean(function, names));
  }
  return graph.GetFunction(function).body;
}

}  // namespace

absl::StatusOr<std::string> Draw(const Graph& graph, const DrawOptions& options) {
  return Guarded([&] {
    const Sketch sketch =
        Sketcher().Run(options.function.empty() ? graph : BodyOf(graph, options.function));
    return Printer(sketch, Fold(sketch, std::max(options.max_shapes, 1))).Run();
  });
}

}  // namespace trestle

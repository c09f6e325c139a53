#include "trestle/interface.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/inputs.h"
#include "graph/tensor_name.h"
#include "legalize/feeds.h"
#include "tools/text.h"
#include "trestle/base/status.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

using Bindings = std::vector<Model::Binding>;

bool IsPlaceholder(const Node& node) {
  return node.op() == "Placeholder" || node.op() == "PlaceholderV2" || node.op() == "_Arg";
}

bool IsResult(const Node& node) { return node.op() == "_Retval" && node.num_inputs() == 1; }

bool IsTensor(const Graph& graph, std::string_view name) {
  return graph.Find(SplitTensorName(name).node) != kNoNode;
}

// Null if the selection does without.
const Model::Entry* ChooseSignature(const Model& model, const Selection& selection) {
  const auto& signatures = model.signatures;
  const auto& fetches = selection.given.fetches;
  std::string name = selection.signature;
  if (name.empty()) {
    const auto is_tensor = [&](const std::string& fetch) { return IsTensor(model.graph, fetch); };
    if (signatures.empty() || (!fetches.empty() && std::ranges::all_of(fetches, is_tensor))) {
      return nullptr;
    }
    name = signatures.size() == 1 ? signatures.begin()->first : "serving_default";
  }
  if (const auto found = signatures.find(name); found != signatures.end()) return &found->second;
  Diagnostic missing{.message = Format("the model has no signature \"{}\"", name)};
  for (const auto& [key, entry] : signatures) {
    missing.remedy += (missing.remedy.empty() ? "choose one with --signature: " : ", ") + key;
  }
  throw Error(std::move(missing));
}

class Selector {
 public:
  Selector(const Model& model, const Selection& selection)
      : graph_(model.graph), selection_(selection) {
    if (const Model::Entry* chosen = ChooseSignature(model, selection)) signature_ = *chosen;
  }

  NamedInterface Run() && {
    AddFetches();
    for (const Interface::Feed& feed : selection_.given.feeds) AddGivenFeed(feed);
    const std::map<std::string, std::string> keys = CheckpointNames(graph_);
    absl::flat_hash_map<std::string, std::string> node_of_key;
    for (const auto& [node, key] : keys) node_of_key.try_emplace(key, node);
    for (Interface::Variable variable : selection_.given.variables) {
      if (!IsTensor(graph_, variable.node) && node_of_key.contains(variable.node)) {
        variable.node = node_of_key[variable.node];
      }
      if (const Port handle = Resolve(variable.node, {})) bound_.insert(handle);
      out_.interface.variables.push_back(variable);
    }
    if (!wrong_names_.empty()) throw Error(std::move(wrong_names_));
    if (selection_.add_needed) AddWhatIsNeeded();
    for (Interface::Feed& feed : out_.interface.feeds) ApplyBatchSize(feed);

    for (const Interface::Variable& variable : out_.interface.variables) {
      const auto key = keys.find(variable.node);
      out_.variables.push_back(key == keys.end() ? variable.node : key->second);
    }
    return std::move(out_);
  }

 private:
  // An empty Port if there is no such key or tensor, which is noted.
  Port Resolve(std::string_view name, const Bindings& bindings) {
    const auto binding = std::ranges::find(bindings, name, &Model::Binding::key);
    const absl::StatusOr<Port> tensor = Guarded(
        [&] { return graph_.FindTensor(binding == bindings.end() ? name : binding->tensor); });
    for (Diagnostic& diagnostic : DiagnosticsOf(tensor.status())) {
      std::string keys;
      for (const Model::Binding& each : bindings) keys += (keys.empty() ? "" : ", ") + each.key;
      if (!keys.empty()) diagnostic.notes.push_back("the signature has " + keys);
      wrong_names_.push_back(std::move(diagnostic));
    }
    return tensor.value_or(Port());
  }

  void AddFetches() {
    out_.fetches = selection_.given.fetches;
    if (out_.fetches.empty()) {
      for (const Model::Binding& output : signature_.outputs) out_.fetches.push_back(output.key);
    }
    if (out_.fetches.empty()) {
      std::vector<std::string> unused = UnusedTensors();
      if (!selection_.fetch_unused || unused.empty()) FailWithoutFetches(unused);
      out_.fetches = std::move(unused);
    }
    for (const std::string& name : out_.fetches) {
      if (Port tensor = Resolve(name, signature_.outputs)) {
        if (IsResult(graph_[tensor.node])) tensor = graph_.input(tensor.node, 0);
        out_.interface.fetches.push_back(graph_.TensorName(tensor));
        roots_.push_back(tensor);
      }
    }
  }

  // The first output of each node that nothing reads, and what a _Retval returns.
  std::vector<std::string> UnusedTensors() const {
    std::vector<std::string> names;
    for (const NodeId node : graph_.nodes()) {
      if (IsResult(graph_[node])) names.push_back(graph_.TensorName(graph_.input(node, 0)));
      const bool is_array =
          !graph_[node].form().typed() || kArrayTypes.contains(graph_.type({node}));
      if (is_array && graph_.uses(node).empty()) names.emplace_back(graph_[node].name());
    }
    return names;
  }

  [[noreturn]] static void FailWithoutFetches(absl::Span<const std::string> unused) {
    Diagnostic diagnostic{.message = "nothing is fetched, and there is no signature to go by",
                          .remedy = "name the results with --fetch or --config"};
    for (const std::string& name : unused.subspan(0, 8)) {
      diagnostic.notes.push_back(Format("{} may be one: nothing uses it", name));
    }
    throw Error(std::move(diagnostic));
  }

  void AddFeed(Port tensor, std::string name, Interface::Feed feed = {}) {
    feed.tensor = graph_.TensorName(tensor);
    bound_.insert(tensor);
    out_.interface.feeds.push_back(std::move(feed));
    out_.feeds.push_back(std::move(name));
  }

  void AddGivenFeed(const Interface::Feed& feed) {
    if (const Port tensor = Resolve(feed.tensor, signature_.inputs)) {
      AddFeed(tensor, feed.tensor, feed);
    }
  }

  void AddWhatIsNeeded() {
    std::vector<NodeId> roots;
    for (const Port root : roots_) {
      if (!bound_.contains(root)) roots.push_back(root.node);
    }
    // The signature's inputs cut the graph too, but only those that are reached become feeds.
    absl::flat_hash_map<Port, bool> reached;
    for (const Model::Binding& input : signature_.inputs) reached[graph_.FindTensor(input.tensor)];
    const NodeSet needed = Dependencies(graph_, roots, [&](const Edge& edge) {
      const Port source = {edge.from, std::max(edge.output, 0)};
      const auto input = reached.find(source);
      if (input != reached.end()) input->second = true;
      return input == reached.end() && !bound_.contains(source);
    });

    // While the signature is taken as it is, so are its inputs, even those that go unused.
    const bool whole =
        selection_.given.fetches.empty() &&
        std::ranges::all_of(bound_, [&](Port each) { return reached.contains(each); });
    for (const auto& [key, name, shape] : signature_.inputs) {
      const Port tensor = graph_.FindTensor(name);
      const bool wanted = reached[tensor] || (whole && kArrayTypes.contains(graph_.type(tensor)));
      if (wanted && !bound_.contains(tensor)) AddFeed(tensor, key, {.shape = shape});
    }
    for (const NodeId node : graph_.nodes()) {
      if (!needed[node] || bound_.contains(Port{node})) continue;
      const std::string name(graph_[node].name());
      if (IsPlaceholder(graph_[node])) AddFeed({node}, name);
      if (IsVariable(graph_[node])) {
        out_.interface.variables.push_back({.node = name, .only_if_written = true});
      }
    }
  }

  void ApplyBatchSize(Interface::Feed& feed) const {
    if (selection_.batch_size < 0) return;
    // Compile has more to say about a contradiction.
    const auto shape = [&] {
      return ShapeOfInput(graph_, graph_.FindTensor(feed.tensor), feed.shape, false);
    };
    Dims dims = Guarded(shape).value_or(Shape()).dims();
    if (dims.empty() || dims[0] != kUnknown) return;
    dims[0] = selection_.batch_size;
    feed.shape = std::move(dims);
  }

  const Graph& graph_;
  const Selection& selection_;
  Model::Entry signature_;
  NamedInterface out_;
  std::vector<Port> roots_;
  absl::flat_hash_set<Port> bound_;  // Feeds, and the variables that were given.
  std::vector<Diagnostic> wrong_names_;
};

}  // namespace

absl::StatusOr<NamedInterface> Select(const Model& model, const Selection& selection) {
  return Guarded([&] { return Selector(model, selection).Run(); });
}

std::string Manifest(const Compiled& compiled, const NamedInterface& names) {
  absl::flat_hash_map<std::string_view, std::string_view> variable_names;
  for (size_t i = 0; i < names.variables.size(); ++i) {
    variable_names[names.interface.variables[i].node] = names.variables[i];
  }
  const auto list = [&](const std::vector<Compiled::Slot>& slots,
                        const std::vector<std::string>& tensor_names) {
    return JsonArray(slots, "  ", [&](const Compiled::Slot& slot) {
      const size_t position = &slot - slots.data();
      std::string_view name = slot.name;
      if (position < tensor_names.size()) {
        name = tensor_names[position];
      } else if (const auto found = variable_names.find(name); found != variable_names.end()) {
        name = found->second;
      }
      return Format(R"({{"name": {}, "node": {}, "kind": "{}", "type": "{}", "shape": {}}})",
                    Quoted(name), Quoted(slot.name), slot.is_variable ? "variable" : "tensor",
                    slot.type, slot.shape.dims());
    });
  };
  return Format("{{\n  \"parameters\": {},\n  \"results\": {},\n  \"unchecked\": {}\n}}\n",
                list(compiled.parameters, names.feeds), list(compiled.results, names.fetches),
                JsonArray(compiled.unchecked, "  ", Quoted));
}

}  // namespace trestle

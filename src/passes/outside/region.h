// A cluster as outside compilation sees it: a tree of function bodies, one for the cluster and one
// for each branch, loop or call in it that needs rewriting. No function is in the tree twice or has
// a caller outside it, so each may be edited freely.
//
// A node runs on the host if it has the group attribute. On an _Arg or a _Retval, the attribute
// says that the value exists only on the host.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"
#include "trestle/ops/registry.h"
#include "trestle/shapes.h"

namespace trestle::outside {

// The group of the nodes that the bridge itself sends to the host.
inline constexpr std::string_view kAutomaticGroup = "auto";

// Whether a tensor of this type can pass between the host and the device.
constexpr bool CanCross(DType type) { return TypesOn(Target::kTpu).contains(type); }

// What the passes ask about nodes, worked out once for each form.
class Traits {
 public:
  struct Row {
    const Attr* mark = nullptr;
    const OpSpec* spec = nullptr;
    bool needs_host = false;  // It has no lowering, or takes or gives a string.
    // It has no lowering, but no host kernel either, and a TPU's runtime lowers it.
    bool left_to_runtime = false;
    bool has_effects = false;
    bool is_constant = false;  // A Const that either side may hold.
    bool is_argument = false;
    bool is_result = false;
    bool is_check = false;  // An Assert or a CheckNumerics.
    bool only_forwards = false;
    bool takes_resource = false;
  };

  Traits(const OpRegistry& ops, std::string_view group_attr) : ops_(ops), group_attr_(group_attr) {}

  const OpRegistry& ops() const { return ops_; }
  std::string_view group_attr() const { return group_attr_; }

  Row operator[](const Node& node) {
    return rows_.Get(node.form(), [this](const Form& form) { return Describe(form); });
  }
  bool OnHost(const Node& node) { return (*this)[node].mark != nullptr; }
  // Some node that passes the test, in the function or in one that it reaches; null if none.
  const Node* FindBelow(const Function& function, absl::FunctionRef<bool(const Row&)> test);
  // Returns whether it was on the device until now.
  bool SendToHost(Graph& graph, NodeId node);
  // The form without its host group, its device and its colocations.
  const Form& Unplaced(Graph& graph, const Form& form);
  // Why a form that `needs_host` does.
  Diagnostic WhyHost(const Form& form) const;
  // Whether the node, or anything that it runs, is a concern of these passes.
  bool NeedsRewriting(const Graph& graph, const Form& form, int depth = 0);

 private:
  Row Describe(const Form& form) const;

  const OpRegistry& ops_;
  std::string_view group_attr_;
  FormTable<Row> rows_;
  FormTable<const Form*> unplaced_;
  absl::flat_hash_map<std::string_view, bool> rewritten_;
};

struct Region;

// A node that runs functions.
struct Flow {
  enum class Kind : uint8_t { kCall, kIf, kCase, kWhile };

  bool is_loop() const { return kind == Kind::kWhile; }
  // The input that is the bodies' first argument.
  int first_input() const { return kind == Kind::kIf || kind == Kind::kCase ? 1 : 0; }
  // The bodies whose results are the node's outputs.
  absl::Span<Region> producers();
  // Whether this is a loop whose body returns the argument as it is.
  bool IsInvariant(size_t position) const;
  std::vector<Function*> functions() const;

  Kind kind = Kind::kCall;
  std::vector<Region> bodies;  // Of a loop: the condition, then the body.
};

struct Region {
  Graph& body() const { return function->body; }
  Flow* FlowAt(NodeId node);

  Function* function = nullptr;
  std::map<NodeId, Flow> flows;
  // Set by Analyze.
  std::optional<ShapeAnalysis> shapes;
  // Arguments that reach the host only by a transfer. The others are given to both sides.
  absl::flat_hash_set<NodeId> device_arguments;
};

// The tree below `function`. On the way, V1 control flow becomes If and While, calls that need
// rewriting are inlined, Identity nodes are bypassed, and a loop's invariants are taken from before
// the loop. All but the root are pruned.
Region MakeRegions(Function& function, Traits& traits);
void PruneRegion(Region& region);

// The region, then those below it, leaving out whatever runs on the host as a whole.
void ForEachRegion(Region& root, Traits& traits, absl::FunctionRef<void(Region&)> visit);
// Whether any node of those regions passes the test.
bool AnyNode(Region& root, Traits& traits, absl::FunctionRef<bool(const Traits::Row&)> test);

// Sets `shapes` in those regions, from a fact for each argument of the root.
void Analyze(Region& root, Traits& traits, absl::Span<const ShapeFact> arguments);
// The facts of `graph`. The function that `call` runs is not looked into, unless that could change
// what is known of its inputs; this saves analysing a lone cluster twice. `call` may be kNoNode.
ShapeAnalysis AnalyzeAround(Graph& graph, NodeId call, const OpRegistry& ops,
                            absl::Span<const ShapeAnalysis::Given> given);
// Whether a value is worth asking for: a few integers, such as a lowering may need as a constant.
bool IsSmallInteger(DType type, const Shape& shape);

// The form of a flow over `functions`, with those attributes of `like` that still hold.
const Form& FlowForm(Graph& graph, const Form& like, Flow::Kind kind,
                     absl::Span<Function* const> functions);

}  // namespace trestle::outside

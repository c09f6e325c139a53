#include "passes/markers.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "trestle/attributes.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

const Attr* FindOfKind(Attrs attrs, std::string_view key, Attr::Kind kind) {
  const Attr* attr = FindAttr(attrs, key);
  return attr != nullptr && attr->kind() == kind && !attr->is_list() ? attr : nullptr;
}

}  // namespace

std::optional<bool> FindFlag(Attrs attrs, std::string_view key) {
  const Attr* attr = FindOfKind(attrs, key, Attr::Kind::kBool);
  return attr ? std::optional(attr->boolean()) : std::nullopt;
}

std::optional<std::string_view> FindText(Attrs attrs, std::string_view key) {
  const Attr* attr = FindOfKind(attrs, key, Attr::Kind::kString);
  return attr ? std::optional(attr->string()) : std::nullopt;
}

bool MustCompile(const Graph& graph, const Form& form) {
  if (!form.has_callees || !form.typed()) return false;
  const std::optional<FunctionName> callee = CalleeOf(form);
  if (!callee) return false;
  if (const std::optional<bool> flag = FindFlag(form.attrs, kMustCompileAttr)) return *flag;
  const Function* function = graph.FindFunction(callee->name);
  return function != nullptr && FindFlag(function->attrs, kMustCompileAttr).value_or(false);
}

std::optional<std::string_view> MarkedCluster(const Form& form) {
  for (const std::string_view key : {kCompileIdAttr, kClusterAttr}) {
    const std::optional<std::string_view> name = FindText(form.attrs, key);
    if (name && !name->empty()) return name;
  }
  return std::nullopt;
}

bool IsReplicated(const Form& form) {
  return FindAttr(form.attrs, kTpuReplicateAttr) != nullptr ||
         (FindText(form.attrs, kReplicationInfoAttr) &&
          FindText(form.attrs, kCompileDeviceTypeAttr) == "TPU");
}

bool IsOutsideCompiled(const Form& form) {
  return FindAttr(form.attrs, kOutsideCompilationAttr) != nullptr;
}

bool IsRunTimeCheck(std::string_view op) {
  return op == "Assert" || op.starts_with("CheckNumerics");
}

std::optional<FunctionName> CalleeOf(const Form& form) {
  if (form.is_call) return FunctionName{form.op, form.attrs};
  if (form.op != "PartitionedCall" && form.op != "StatefulPartitionedCall") return std::nullopt;
  return form.attr("f").function();
}

bool IsLaunch(const Form& form) {
  if (form.device.empty() || form.is_call || !form.op.ends_with("PartitionedCall")) return false;
  const Attr* launch = FindAttr(form.attrs, kDeviceLaunchAttr);
  return launch != nullptr && launch->boolean() && CalleeOf(form).has_value();
}

bool RunsBodies(const Form& form) {
  if (!form.has_callees || !form.typed()) return false;
  std::string_view op = form.op;
  if (op.starts_with("Stateless")) op.remove_prefix(std::string_view("Stateless").size());
  return op == "If" || op == "Case" || op == "While" || CalleeOf(form).has_value();
}

std::vector<Diagnostic> ObstaclesAmong(
    const Graph& graph, absl::FunctionRef<bool(const Form&)> selects,
    absl::FunctionRef<std::optional<Diagnostic>(const Form&)> why_not) {
  std::vector<Diagnostic> obstacles;
  FormTable<std::optional<Diagnostic>> answers;
  absl::flat_hash_set<std::string_view> compiled;
  const auto walk = [&](const Graph& body, const NodeSet* all_of) {
    for (const NodeId node : body.nodes()) {
      const Form& form = body[node].form();
      if (!(all_of ? (*all_of)[node] : selects(form)) || IsOutsideCompiled(form)) continue;
      if (form.op == "_Arg" || form.op == "_Retval") continue;
      if (const std::optional<Diagnostic>& why = answers.Get(form, why_not)) {
        obstacles.push_back(body.Blame(node, why->cause, why->message));
        obstacles.back().remedy = why->remedy;
      }
      if (form.has_callees) ForEachCallee(form, [&](auto callee) { compiled.insert(callee); });
    }
  };
  walk(graph, nullptr);
  std::vector<const Function*> functions = ReachableFunctions(graph);
  std::ranges::reverse(functions);
  for (const Function* function : functions) {
    if (compiled.contains(function->name)) {
      const NodeSet needed = Dependencies(function->body, FunctionRoots(*function));
      walk(function->body, &needed);
    } else {
      walk(function->body, nullptr);
    }
  }
  return obstacles;
}

}  // namespace trestle

#include "graph/specialize.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/context.h"
#include "graph/graph_tables.h"
#include "graph/reader.h"
#include "trestle/base/limits.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

bool IsGeneral(const LibraryEntry* entry) {
  return entry != nullptr && entry->signature != nullptr && !entry->signature->attrs.empty();
}

class Specializer {
 public:
  explicit Specializer(Graph& graph) : graph_(graph) {}

  void Run() {
    Rewrite(graph_);
    while (!pending_.empty()) {
      const Function& function = *pending_.back();
      pending_.pop_back();
      Rewrite(function.body);
    }
  }

 private:
  void Rewrite(const Graph& body) {
    for (const NodeId node : body.nodes()) {
      const Form& form = body[node].form();
      if (!form.has_callees) continue;
      try {
        const Form& special = Specialized(form);
        if (&special != &form) {
          (&body == &graph_ ? graph_ : graph_.EditFunction(body.function_name()).body)
              .SetForm(node, special);
        }
        ForEachCallee(special, [&](std::string_view name) {
          const Function* callee = graph_.FindFunction(name);
          if (callee != nullptr && seen_.insert(name).second) pending_.push_back(callee);
        });
      } catch (Error& error) {
        body.Blame(node, error);
        throw;
      }
    }
  }

  const Form& Specialized(const Form& form) {
    const std::string_view op = form.is_call ? Instance({form.op, form.attrs}) : form.op;
    std::vector<const Attr*> attrs;
    for (const Attr* attr : form.attrs) attrs.push_back(&Specialized(*attr));
    if (op == form.op && std::ranges::equal(attrs, form.attrs)) return form;
    return graph_.MakeForm(op, Attrs(attrs), form.device);
  }

  const Attr& Specialized(const Attr& attr) {
    std::vector<FunctionName> callees(attr.callees().begin(), attr.callees().end());
    bool changed = false;
    for (FunctionName& callee : callees) {
      if (!TakesAttributes(graph_, callee.name)) continue;
      callee = {Instance(callee), {}};
      changed = true;
    }
    if (!changed) return attr;
    return WithCallees(graph_, attr, callees);
  }

  std::string_view Instance(const FunctionName& callee) {
    if (!TakesAttributes(graph_, callee.name)) return callee.name;
    std::string_view& name =
        instances_[std::string(AttrValue::Function(callee.name, callee.attrs).bytes())];
    if (name.empty()) {
      const Function& instance = InstantiateFunction(graph_, callee.name, callee.attrs);
      added_nodes_ += static_cast<int64_t>(instance.body.num_nodes()) + kCostOfFunction;
      Require(added_nodes_ <= kMaxExpandedNodes, Cause::kLimit,
              "binding the attributes of functions makes more than {} nodes", kMaxExpandedNodes);
      name = instance.name;
    }
    return name;
  }

  // In nodes, so that endless empty instances reach the limit too.
  static constexpr int64_t kCostOfFunction = 100;

  Graph& graph_;
  std::vector<const Function*> pending_;
  std::set<std::string_view> seen_;
  std::map<std::string, std::string_view> instances_;
  int64_t added_nodes_ = 0;
};

}  // namespace

bool TakesAttributes(const Graph& graph, std::string_view function) {
  return IsGeneral(GraphWire::context(graph).FindEntry(function));
}

const Attr& WithCallees(Graph& graph, const Attr& attr, absl::Span<const FunctionName> callees) {
  return graph.MakeAttr(attr.key(), attr.is_list()
                                        ? AttrValue::Functions(callees)
                                        : AttrValue::Function(callees[0].name, callees[0].attrs));
}

void SpecializeFunctions(Graph& graph) {
  const auto is_general = [](const auto& entry) { return IsGeneral(entry.get()); };
  if (std::ranges::any_of(GraphWire::context(graph).entries(), is_general))
    Specializer(graph).Run();
}

}  // namespace trestle

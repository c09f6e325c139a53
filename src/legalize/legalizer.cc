#include "legalize/legalizer.h"

#include <algorithm>
#include <utility>

#include "trestle/base/limits.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

bool IsSignatureNode(const Node& node) { return node.op() == "_Arg" || node.op() == "_Retval"; }

NodeSet NodesToLower(const Function& function) {
  NodeSet needed = Dependencies(function.body, FunctionRoots(function));
  for (const NodeId argument : function.arguments) needed[argument] = false;
  for (const Function::Result& result : function.results) needed[result.node] = false;
  return needed;
}

// Every result must be connected, and of its declared type, before a table is indexed by it.
void VerifyResults(const Function& function) {
  for (const Function::Result& result : function.results) VerifyNode(function.body, result.node);
}

}  // namespace

Plan::Plan(const Graph& body, const NodeSet& needed)
    : graph(&body), order(TopologicalOrder(body, needed)), offsets(PortOffsets(body)) {}

Legalizer::Legalizer(const Graph& library, const CompileOptions& run_options,
                     std::string_view module_name)
    : graph(library), options(run_options), builder(module_name), budget_(kMaxExpandedNodes) {
  builder.KeepAlive(graph.storage());
}

const Dispatch& Legalizer::DispatchOf(const Form& form) {
  return dispatch_.Get(form, [&](const Form& /*form*/) {
    Dispatch dispatch{options.ops.Find(form)};
    if (std::optional<Diagnostic> refusal = options.ops.WhyNotLowered(form, options.target)) {
      dispatch.refusal = std::make_shared<const Diagnostic>(*std::move(refusal));
    }
    return dispatch;
  });
}

void Legalizer::Spend(int64_t nodes) {
  budget_ -= nodes;
  exhausted = budget_ < 0 || depth_ >= kMaxNesting;
  Require(budget_ >= 0, Cause::kLimit, "expanding the calls makes more than {} nodes",
          kMaxExpandedNodes);
  Require(depth_ < kMaxNesting, Cause::kLimit,
          "functions are nested more than {} deep; one of them may be calling itself", kMaxNesting);
}

Operands Legalizer::Call(const Function& function, absl::Span<const Operand> arguments,
                         std::string_view scope) {
  Require(arguments.size() == function.arguments.size(),
          "function {} takes {} arguments, but is given {}", function.name,
          function.arguments.size(), arguments.size());
  auto found = plans_.find(&function);
  if (found == plans_.end()) {
    VerifyResults(function);
    found = plans_.try_emplace(&function, function.body, NodesToLower(function)).first;
    budget_ += 2 * static_cast<int64_t>(found->second.offsets.back() + found->second.order.size());
  }
  const Plan& plan = found->second;
  constexpr int64_t kBytesPerNode = 16;
  Spend(std::max<int64_t>(std::ssize(plan.order), plan.offsets.back()) + 1 +
        (std::ssize(scope) / kBytesPerNode));

  Operands values(plan.offsets.back());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Operand& given = arguments[i];
    const DType wanted = function.argument_type(i);
    Require(given.kind() != Operand::Kind::kArray || given.value().type() == StorageType(wanted),
            "argument {} of function {} must be {}", i, function.name, wanted);
    values[plan.position({function.arguments[i]})] = given;
  }
  ++depth_;
  LowerNodes(plan, values, scope);  // It throws only when the whole run is over.
  --depth_;

  Operands results;
  results.reserve(function.results.size());
  for (size_t i = 0; i < function.results.size(); ++i) {
    results.push_back(values[plan.position(function.result(i))]);
  }
  return results;
}

std::vector<Diagnostic> Legalizer::ObstaclesInside(const Form& form) {
  std::vector<Diagnostic> found;
  std::vector<const Form*> callers = {&form};
  while (!callers.empty()) {
    const Form& caller = *callers.back();
    callers.pop_back();
    ForEachCallee(caller, [&](std::string_view name) {
      const Function* function = graph.FindFunction(name);
      if (function == nullptr || !scanned_.insert(function).second) return;
      const Graph& body = function->body;
      for (const NodeId node : body.nodes()) {
        if (IsSignatureNode(body[node])) continue;
        callers.push_back(&body[node].form());
        const auto refusal = DispatchOf(body[node].form()).refusal;
        // A string may be there only for a check to print, so types are not held against it.
        if (!refusal || refusal->cause != Cause::kNoKernel) continue;
        found.push_back(body.Blame(node, refusal->cause, refusal->message));
        found.back().remedy = refusal->remedy;
      }
    });
  }
  return found;
}

const List& Legalizer::ListOf(const Operand& list) const {
  Require(list.kind() == Operand::Kind::kList, Cause::kType,
          "a TensorList is needed here; no other variant can be lowered");
  return lists_[list.index()];
}

Operand Legalizer::MakeList(const List& list) {
  int depth = 0;
  for (const List* level = &list; !level->nested.empty(); level = level->nested.data()) ++depth;
  Require(depth < kMaxNesting, Cause::kLimit, "lists are nested more than {} deep", kMaxNesting);
  lists_.push_back(list);
  return {Operand::Kind::kList, static_cast<uint32_t>(lists_.size() - 1)};
}

}  // namespace trestle

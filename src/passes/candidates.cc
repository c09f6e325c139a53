#include "passes/candidates.h"

#include <algorithm>
#include <initializer_list>

#include "absl/container/flat_hash_set.h"
#include "analysis/functionalize.h"
#include "passes/markers.h"
#include "trestle/attributes.h"
#include "trestle/base/limits.h"
#include "trestle/graph/walk.h"

namespace trestle {
namespace {

using Words = std::initializer_list<std::string_view>;

bool IsOneOf(std::string_view op, Words ops) { return std::ranges::contains(ops, op); }

bool Mentions(std::string_view op, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return op.contains(word); });
}

// XLA's versions are far slower than the ordinary kernels, or less accurate.
bool IsBetterOnHost(std::string_view op) {
  return IsOneOf(
      op, {"MatrixInverse", "MatrixSolve", "Qr", "ResizeBilinearGrad", "SelfAdjointEigV2", "Svd"});
}

bool Draws(std::string_view op) {
  return Mentions(op,
                  {"Random", "Rng", "Multinomial", "Normal", "Uniform", "Stochastic", "Shuffle"}) &&
         !Mentions(op, {"Normalization", "quantize", "Quantize"});
}

// Trestle's lowerings of these give the numbers that the ordinary kernels give.
bool DrawsAsKernelsDo(std::string_view op) {
  return op.starts_with("StatelessRandomUniform") || op.starts_with("StatelessRandomNormal") ||
         op == "StatelessRandomGetKeyCounter";
}

}  // namespace

bool HasDataDependentShape(std::string_view op) {
  return op.starts_with("Unique") || op.starts_with("NonMaxSuppression") ||
         IsOneOf(op, {"DynamicPartition", "Where", "XlaSetDynamicDimensionSize"});
}

std::string Candidates::WhyNotOp(const Form& form) const {
  const std::string_view op = form.op;
  if (FindFlag(form.attrs, kCompileAttr) == false) return "_XlaCompile is false";
  if (IsOutsideCompiled(form)) return "it is marked for outside compilation";
  if (IsOneOf(op, {"_Arg", "_Retval", "Placeholder", "PlaceholderV2"})) {
    return "it is an input or an output of the graph";
  }
  if (IsV1ControlFlow(op)) return "it is V1 control flow";
  if (HasReferences(form)) return "it has a reference variable";
  if (std::ranges::contains(form.output_types, DType::kResource))
    return "it makes or passes on a handle";
  if (const std::optional<Diagnostic> why = lowerer_.WhyNot(form)) return why->message;
  for (const DType type : {DType::kString, DType::kVariant}) {
    if (std::ranges::contains(form.input_types, type) ||
        std::ranges::contains(form.output_types, type)) {
      return Format("it has a {} tensor", type);
    }
  }
  const bool takes_handle = std::ranges::contains(form.input_types, DType::kResource);
  if (RunsBodies(form)) return takes_handle ? "its functions use resources" : "";
  if (op == "SymbolicGradient") return "its function is made at run time";

  const OpSpec* spec = lowerer_.ops->Find(form);
  const auto has = [&](Trait trait) { return spec != nullptr && spec->has(trait); };
  if (IsRunTimeCheck(op) || (has(kCheck) && op != "EnsureShape")) {
    return "its check would be lost";
  }
  if (has(kRandom) || (Draws(op) && (lowerer_.stock || !DrawsAsKernelsDo(op)))) {
    return "it would draw other random numbers";
  }
  if (HasDataDependentShape(op)) return "the shape of its result depends on the data";
  if (IsBetterOnHost(op)) return "its ordinary kernel is faster or more accurate";
  if (takes_handle && Mentions(op, {"Stack", "TensorArray", "Destroy"})) {
    return "its resource is not a variable's value";
  }
  if (has(kCommunicates) || (form.signature->stateful && !takes_handle))
    return "it has side effects";
  return {};
}

std::string Candidates::WhyNot(const Graph& graph, const Form& form) {
  std::string why = WhyNotOp(form);
  if (!why.empty() || !form.has_callees) return why;
  ForEachCallee(form, [&](std::string_view name) {
    if (why.empty()) why = WhyNotFunction(graph, name);
  });
  return why;
}

std::string Candidates::WhyNotFunction(const Graph& graph, std::string_view name) {
  const auto [known, is_new] = functions_.try_emplace(name, "it is recursive");
  if (!is_new) return known->second;
  const Function* function = graph.FindFunction(name);
  if (function == nullptr) return known->second = Format("the library has no function {}", name);
  if (depth_ == kMaxNesting) return known->second = "its functions nest too deeply";
  ++depth_;
  std::string why;
  absl::flat_hash_set<const Form*> seen;
  for (const NodeId id : function->body.nodes()) {
    const Node& node = function->body[id];
    if (node.op() == "_Arg" || node.op() == "_Retval" || !seen.insert(&node.form()).second)
      continue;
    why = WhyNot(graph, node.form());
    if (why.empty()) continue;
    if (!node.form().has_callees) why = Format("{} in {}: {}", node.name(), name, why);
    break;
  }
  --depth_;
  return functions_[name] = why;
}

}  // namespace trestle

#include "analysis/lowerer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace trestle {
namespace {

struct StockKernel {
  std::string_view op;
  uint32_t constant_arguments;  // A bit for each input of the signature.
  std::string_view types;       // "T=6 Tidx=208": for each attribute, a bit for each allowed DType.
};

constexpr StockKernel kStockKernels[] = {
#include "analysis/stock_kernels.inc"
};

std::span<const StockKernel> StockKernelsOf(std::string_view op) {
  const auto found = std::ranges::equal_range(kStockKernels, op, {}, &StockKernel::op);
  return {found.begin(), found.end()};
}

// The first type in the form's attributes that the kernel does not take.
std::optional<DType> RefusedType(const StockKernel& kernel, const Form& form) {
  for (std::string_view rest = kernel.types; !rest.empty();) {
    const std::string_view constraint = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), constraint.size() + 1));
    const size_t equals = constraint.find('=');
    uint64_t allowed = 0;
    std::from_chars(constraint.data() + equals + 1, constraint.data() + constraint.size(), allowed,
                    16);
    const Attr* attr = form.find_attr(constraint.substr(0, equals));
    if (attr == nullptr || attr->kind() != Attr::Kind::kType) continue;
    const auto refuses = [&](DType type) { return (allowed >> static_cast<int>(type) & 1) == 0; };
    if (!attr->is_list()) {
      if (refuses(attr->type())) return attr->type();
      continue;
    }
    for (const DType type : attr->types()) {
      if (refuses(type)) return type;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Diagnostic> Lowerer::WhyNot(const Form& form) const {
  if (form.signature == nullptr) return Diagnostic{Cause::kNoKernel, "the op is unknown"};
  if (!form.typed()) return Diagnostic{Cause::kInvalid, std::string(form.problem)};
  if (!stock) return ops->WhyNotLowered(form, target);
  if (form.is_call) return std::nullopt;
  std::optional<DType> refused;
  for (const StockKernel& kernel : StockKernelsOf(form.op)) {
    refused = RefusedType(kernel, form);
    if (!refused) return std::nullopt;
  }
  if (refused) {
    return Diagnostic{Cause::kType, Format("TensorFlow cannot lower the op for {}", *refused)};
  }
  return Diagnostic{Cause::kNoKernel, "TensorFlow cannot lower the op"};
}

std::vector<int> Lowerer::ConstantInputs(const Form& form) const {
  std::vector<int> inputs;
  if (!form.typed() || form.is_call) return inputs;
  const OpSpec* spec = ops->Find(form);
  const std::span<const StockKernel> kernels = StockKernelsOf(form.op);
  uint32_t arguments = stock && !kernels.empty() ? kernels.front().constant_arguments : 0;
  const int total = static_cast<int>(form.input_types.size());
  int input = 0;
  for (const Signature::Arg& arg : form.signature->inputs) {
    for (const int end = input + form.count(arg); input < end; ++input) {
      if ((arguments & 1) != 0 || (spec && spec->constant_inputs.contains(input, total))) {
        inputs.push_back(input);
      }
    }
    arguments >>= 1;
  }
  return inputs;
}

std::vector<bool> Lowerer::PassedThrough(const Function& loop_body) const {
  const Graph& body = loop_body.body;
  const auto forwards = [&](const Form& form) {
    if (stock) return form.op == "Identity" || form.op == "IdentityN";
    const OpSpec* spec = ops->Find(form);
    return spec != nullptr && spec->has(kForwards);
  };
  // A walk ends where one has been before, as the body may be a cycle, or one long chain that every
  // result ends.
  absl::flat_hash_map<Port, NodeId> origins;
  std::vector<bool> passed;
  std::vector<Port> path;
  for (size_t i = 0; i < loop_body.results.size(); ++i) {
    Port port = loop_body.result(i);
    path.clear();
    while (origins.try_emplace(port, port.node).second && port &&
           forwards(body[port.node].form()) && port.index < body[port.node].num_inputs()) {
      path.push_back(std::exchange(port, body.input(port.node, port.index)));
    }
    const NodeId origin = origins.at(port);
    for (const Port step : path) origins.at(step) = origin;
    passed.push_back(origin == loop_body.arguments[i]);
  }
  return passed;
}

bool HasReferences(const Form& form) {
  return form.signature != nullptr &&
         (std::ranges::any_of(form.signature->inputs, &Signature::Arg::is_ref) ||
          std::ranges::any_of(form.signature->outputs, &Signature::Arg::is_ref));
}

Diagnostic ReferenceInCluster() {
  return {.cause = Cause::kUnsupported,
          .message = "a reference variable is inside a cluster",
          .remedy = "use resource variables"};
}

}  // namespace trestle

// Follows shapes and constants into functions, once for each distinct list of arguments.
#include <algorithm>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "analysis/frame.h"
#include "analysis/lowerer.h"
#include "trestle/base/limits.h"
#include "trestle/graph/walk.h"

namespace trestle::analysis {
namespace {

std::string CallKey(const Function& function, absl::Span<const Input> arguments) {
  std::string key(function.name);
  const auto append = [&key](const auto& plain) {
    key.append(reinterpret_cast<const char*>(&plain), sizeof(plain));  // NOLINT(*-reinterpret-cast)
  };
  for (const auto& [fact, constant] : arguments) {
    append(static_cast<const void*>(fact));
    const std::string_view bytes = constant.whole == nullptr ? "" : constant.whole->bytes();
    append(bytes.size());
    key.append(bytes);
    append(constant.elements.size());
    for (const std::optional<int64_t>& element : constant.elements) {
      append(element.has_value());
      append(element.value_or(0));
    }
  }
  return key;
}

}  // namespace

Frame& Inference::Analyze(const Graph& graph, Frame::Inputs given, absl::Span<const NodeId> order) {
  Frame& frame = frames_.emplace_back(*this, graph, std::move(given));
  frame.Run(order);
  return frame;
}

Frame* Inference::Call(const Function& function, absl::Span<const Input> arguments) {
  std::string key = CallKey(function, arguments);
  if (const auto known = calls_.find(key); known != calls_.end()) return known->second;
  if (active_.contains(&function) || active_.size() >= kMaxNesting ||
      expanded_nodes_ > kMaxExpandedNodes) {
    return nullptr;
  }
  Frame* frame = &Enter(function, arguments);
  calls_.emplace(std::move(key), frame);
  return frame;
}

Frame& Inference::Enter(const Function& function, absl::Span<const Input> arguments) {
  // A frame costs more than its nodes do, which counts when there are very many small ones.
  constexpr int64_t kFrameCost = 32;
  auto order = orders_.find(&function);
  if (order == orders_.end()) {
    order = orders_.emplace(&function, TopologicalOrder(function.body)).first;
  } else {
    expanded_nodes_ += kFrameCost + std::ssize(order->second);
  }
  Frame::Inputs given;
  for (size_t i = 0; i < std::min(arguments.size(), function.arguments.size()); ++i) {
    given[Port{function.arguments[i], 0}] = arguments[i];
  }
  active_.insert(&function);
  const absl::Cleanup leave = [&] { active_.erase(&function); };
  return Analyze(function.body, std::move(given), order->second);
}

std::vector<Input> Inference::Arguments(Frame& frame, NodeId node, int first) {
  std::vector<Input> arguments;
  for (const Edge edge : frame.graph().data_inputs(node)) {
    if (edge.input < first) continue;
    arguments.push_back({frame.fact(edge.source()), frame.Export(edge.source())});
  }
  return arguments;
}

std::vector<bool> Inference::PassedThrough(const Function& loop_body) const {
  return Lowerer{.ops = &ops_, .stock = false}.PassedThrough(loop_body);
}

std::vector<Input> Inference::LoopArguments(Frame& frame, NodeId node, const Function& body) {
  std::vector<Input> state = Arguments(frame, node, 0);
  Require(body.arguments.size() == state.size() && body.results.size() == state.size(),
          "the body {} does not take and return the loop's {} values", body.name, state.size());
  const std::vector<bool> passed = PassedThrough(body);
  for (size_t i = 0; i < state.size(); ++i) {
    if (!passed[i]) state[i].constant = {};
  }
  for (int round = 0;; ++round) {
    const Frame* callee = round < kMaxLoopRounds ? Call(body, state) : nullptr;
    bool changed = false;
    for (size_t i = 0; i < state.size(); ++i) {
      if (passed[i]) continue;
      const Fact* result = callee == nullptr ? facts_.unknown() : callee->fact(body.result(i));
      const Fact* relaxed = facts_.Either(state[i].fact, result);
      changed |= std::exchange(state[i].fact, relaxed) != relaxed;
    }
    if (!changed) return state;
  }
}

}  // namespace trestle::analysis

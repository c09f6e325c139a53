#include "trestle/pipeline.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "trestle/base/status.h"
#include "trestle/graph/inspect.h"

namespace trestle {
namespace {

template <typename Work>
void WithNote(std::string_view relation, const Pass& pass, Work work) {
  try {
    work();
  } catch (const Error& error) {
    std::vector<Diagnostic> diagnostics = error.diagnostics();
    for (Diagnostic& diagnostic : diagnostics) {
      diagnostic.notes.push_back(Format("{} the pass {}", relation, pass.name));
    }
    throw Error(std::move(diagnostics));
  }
}

const Pass& FindPass(std::string_view name, absl::Span<const Pass> passes) {
  const auto* found = std::ranges::find(passes, name, &Pass::name);
  if (found != passes.end()) return *found;
  const auto append_name = [](std::string* text, const Pass& pass) { text->append(pass.name); };
  throw Error({.message = Format("there is no pass called '{}'", name),
               .remedy = "choose from " + absl::StrJoin(passes, ", ", append_name)});
}

}  // namespace

absl::StatusOr<std::vector<Pass>> SelectPasses(absl::Span<const std::string> names,
                                               absl::Span<const Pass> from) {
  return Guarded([&] {
    std::vector<Pass> passes;
    for (const std::string& name : names) passes.push_back(FindPass(name, from));
    return passes;
  });
}

absl::StatusOr<Graph> RunPipeline(Graph graph, absl::Span<const Pass> passes,
                                  const PassOptions& options, const PipelineOptions& pipeline) {
  using Clock = std::chrono::steady_clock;
  return Guarded([&] {
    if (pipeline.verify_each) OrThrow(Verify(graph));
    for (const Pass& pass : passes) {
      const Clock::time_point start = Clock::now();
      WithNote("found by", pass, [&] { pass.run(graph, options); });
      if (pipeline.after_each) pipeline.after_each(pass, graph, Clock::now() - start);
      if (pipeline.verify_each) WithNote("left by", pass, [&] { OrThrow(Verify(graph)); });
    }
    return std::move(graph);
  });
}

absl::Status Atomically(Graph& graph, absl::FunctionRef<void(Graph&)> change) {
  return Guarded([&] {
    Graph copy = graph;
    change(copy);
    graph = std::move(copy);
  });
}

}  // namespace trestle

#include <vector>

#include "trestle/pipeline.h"

namespace trestle {
namespace passes {

// Each is defined beside the public function that wraps it. They are declared here, where they are
// used, so that adding a pass recompiles no other.
void AutoCluster(Graph& graph, const PassOptions& options);
void Encapsulate(Graph& graph, const PassOptions& options);
void ExtractOutside(Graph& graph, const PassOptions& options);
void InferShapes(Graph& graph, const PassOptions& options);
void LaunchToDevice(Graph& graph, const PassOptions& options);
void PostprocessOutside(Graph& graph, const PassOptions& options);
void PreprocessOutside(Graph& graph, const PassOptions& options);

}  // namespace passes

absl::Span<const Pass> BuiltinPasses() {
  // clang-format off
  static const std::vector<Pass> kPasses = {
      {"infer-shapes", "Record the shape of every tensor", passes::InferShapes},
      {"preprocess-outside", "Cut the edges between host groups", passes::PreprocessOutside},
      {"postprocess-outside", "Restore the edges between host groups", passes::PostprocessOutside},
      {"auto-cluster", "Mark large clusters that are safe to compile", passes::AutoCluster},
      {"encapsulate", "Turn each cluster into a function and a call", passes::Encapsulate},
      {"extract-outside", "Split each cluster into device and host parts", passes::ExtractOutside},
      {"launch-to-device", "Replace each launch by its body, on its device", passes::LaunchToDevice},
  };
  // clang-format on
  return kPasses;
}

}  // namespace trestle

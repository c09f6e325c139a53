// Steps of the bridge, one at a time, for people who write their own graph optimizer.
// Each function that changes a graph leaves it as it was on failure, at the price of one copy of
// its tables. RunPipeline runs the same steps by name, without the copies.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "trestle/attributes.h"
#include "trestle/graph/graph.h"
#include "trestle/pipeline.h"

namespace trestle {

// "infer-shapes". Sets kInferredShapesAttr on every node of the graph itself; functions are read,
// but not changed. Uses `ops` and `feed_shapes`. Fails with InvalidArgument on a contradiction,
// and shows both shapes. ShapeAnalysis gives the same facts without writing them down.
absl::Status InferShapes(Graph& graph, const PassOptions& options = {});

// "preprocess-outside". Cuts every edge between two different host groups:
//   - a control edge becomes an entry in its consumer's kControlDependenciesAttr;
//   - a data edge comes from a Placeholder instead, one for each tensor and consuming group, which
//     is named "<source>_oc_to_oc_placeholder_<output>" unless that is taken.
// A control edge between a host op and a device op stays, and is noted on the host op in
// kConnectedToDeviceAttr or kConnectedFromDeviceAttr.
absl::Status PreprocessOutside(Graph& graph, std::string_view group_attr = kOutsideCompilationAttr);

// "postprocess-outside". Restores what PreprocessOutside, or TensorFlow's like pass, has cut, and
// removes the placeholders and the attributes. Fails with InvalidArgument if an original is
// missing.
absl::Status PostprocessOutside(Graph& graph);

// For each host group, the other groups that it has an edge from, sorted. An edge that
// PreprocessOutside has cut counts too.
using GroupDependencyMap = std::map<std::string, std::vector<std::string>, std::less<>>;
absl::StatusOr<GroupDependencyMap> GroupDependencies(
    const Graph& graph, std::string_view group_attr = kOutsideCompilationAttr);

// "auto-cluster". Sets kClusterAttr on the members of large clusters that are safe to compile, with
// unplaced nodes on the CPU. Uses `ops`. Bridge does the same with more choices, and gives reasons.
absl::Status AutoCluster(Graph& graph, const PassOptions& options = {});

// "launch-to-device". Replaces each call that has a device and kDeviceLaunchAttr, in the graph and
// in the functions that it reaches, by its body. Every node of that body, and of the functions that
// the body runs, gets the launch's device; those functions are copied first. A nested launch keeps
// its own device. Fails with InvalidArgument if a node names a device that contradicts its
// launch's.
absl::Status LaunchToDevice(Graph& graph);

}  // namespace trestle

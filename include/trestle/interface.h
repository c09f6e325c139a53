// From a model, and what little its user says, to a complete Interface and a manifest.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "trestle/compile.h"
#include "trestle/graph/model.h"

namespace trestle {

struct Selection {
  // Feeds and fetches may go by their keys in the signature. What is given here comes first.
  Interface given;
  // Empty: none if there are fetches that are all tensors; else "serving_default", or the only one.
  std::string signature;
  // For each feed whose first size is unknown.
  int64_t batch_size = kUnknown;
  // Whether to add the inputs that the fetches need, and that are not given.
  bool add_needed = true;
  // With neither fetches nor a signature, whether to fetch each tensor that nothing uses.
  bool fetch_unused = false;
};

struct NamedInterface {
  Interface interface;
  // What people call each feed, fetch and variable: its key in the signature, its key in the
  // checkpoint, or else its name in the graph.
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  std::vector<std::string> variables;
};

// Adds the signature's inputs and outputs, and then each placeholder and each variable that the
// fetches need. A variable that nothing needed can write is read-only.
// Fails with InvalidArgument, and offers the nearest names, if a name is not in the model.
absl::StatusOr<NamedInterface> Select(const Model& model, const Selection& selection = {});

// JSON that gives the name, node, kind, type and shape of each parameter and each result, in order.
// `names` are those of the interface that was compiled, if there was one.
std::string Manifest(const Compiled& compiled, const NamedInterface& names = {});

}  // namespace trestle

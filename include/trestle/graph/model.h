// The files that graphs come in: GraphDef, MetaGraphDef and SavedModel, binary or text.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/io.h"

namespace trestle {

struct Model {
  // One input or output of a signature. A sparse or composite one has an entry for each part.
  struct Binding {
    std::string key;
    std::string tensor;  // "node:0".
    Shape shape;
  };
  struct Entry {  // A SignatureDef. Both lists are sorted by key.
    std::vector<Binding> inputs;
    std::vector<Binding> outputs;
  };

  Graph graph;
  std::map<std::string, Entry> signatures;
  // A serialized GraphDebugInfo, if a SavedModel has one beside it.
  std::string debug_info;
};

struct ModelOptions : ReadOptions {
  // Picks the graph of a SavedModel that has exactly these. Without any: the only graph, or else
  // the one that is tagged just "serve".
  std::vector<std::string> tags;
  // Has ReadModelFile map the file in place of copying it. Nothing may then write into that file
  // while the graph, a copy of it or a module from it lives; replacing it by a rename is safe.
  bool map_file = false;
};

// Reads whichever of the formats the bytes are in. Custom ops get their signatures from the
// model's own list as well as from the options. Borrows and fails as ReadGraph does; the message
// for an ONNX, TFLite or Keras model, a checkpoint or a Git LFS pointer says which it is.
absl::StatusOr<Model> ReadModel(std::string_view bytes, std::shared_ptr<const void> owner,
                                const ModelOptions& options = {});
// The same for a file, or the folder of a SavedModel. Fails with Unavailable if it cannot be read.
absl::StatusOr<Model> ReadModelFile(const std::string& path, const ModelOptions& options = {});

// For ReadOptions::op_list: the OpList in a binary or text file.
absl::StatusOr<std::string> ReadOpListFile(const std::string& path);

// For each variable that the graph knows how to restore, from its node's name to its key in the
// checkpoint. A part of a partitioned variable has its slice after the key and a colon.
std::map<std::string, std::string> CheckpointNames(const Graph& graph);

}  // namespace trestle

#include "trestle/graph/model.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/text_format.h"
#include "base/wire.h"
#include "graph/foreign.h"
#include "graph/reader.h"
#include "graph/tensor_wire.h"
#include "trestle/base/status.h"
#include "trestle/model.pb.h"

namespace trestle {
namespace {

using proto::MetaGraphDef;

enum class Container : uint8_t { kGraph, kMetaGraph, kSavedModel };

// A serialized node has a control character just after its name; text has none.
bool LooksLikeText(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char byte) {
    return byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t' && byte != '\f';
  });
}

// By the first word outside comments. The three have no field's name in common.
Container ContainerOfText(std::string_view text) {
  const auto in_name = [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; };
  while (!text.empty() && !in_name(text[0])) {
    text.remove_prefix(text[0] == '#' ? std::min(text.find('\n'), text.size()) : 1);
  }
  const std::string word(text.begin(), std::ranges::find_if_not(text, in_name));
  if (proto::SavedModel::descriptor()->FindFieldByName(word) != nullptr) {
    return Container::kSavedModel;
  }
  return word.ends_with("_def") ? Container::kMetaGraph : Container::kGraph;
}

// Whether the message's first field 1 is a node. A function and a MetaInfoDef have no op's name.
bool StartsWithNode(std::string_view message) {
  wire::Reader reader(message);
  if (!reader.next(proto::GraphDef::kNodeFieldNumber, protozero::pbf_wire_type::length_delimited)) {
    return false;
  }
  const std::string_view op = wire::FindBytes(reader.Bytes(), proto::NodeDef::kOpFieldNumber);
  return !op.empty() && op[0] > ' ';
}

// Field 2 is the library of a GraphDef, the graph of a MetaGraphDef, and each MetaGraphDef of a
// SavedModel, which alone has a number for field 1.
Container ContainerOfBytes(std::string_view bytes) {
  if (StartsWithNode(bytes)) return Container::kGraph;
  if (wire::FindInteger(bytes, proto::SavedModel::kSavedModelSchemaVersionFieldNumber) != 0) {
    return Container::kSavedModel;
  }
  const std::string_view second = wire::FindBytes(bytes, MetaGraphDef::kGraphDefFieldNumber);
  const bool is_graph = StartsWithNode(second) ||
                        !wire::FindBytes(second, proto::GraphDef::kVersionsFieldNumber).empty();
  return is_graph ? Container::kMetaGraph : Container::kGraph;
}

template <typename Message>
FileBytes Serialized(std::string_view text, std::string_view what) {
  Message message;
  ParseText(text, what, message);
  const auto bytes = std::make_shared<const std::string>(message.SerializeAsString());
  return {*bytes, bytes};
}

// The graph stays where it lies, and the rest is parsed.
struct MetaGraph {
  explicit MetaGraph(std::string_view bytes) {
    std::string small_parts;
    for (wire::Reader reader(bytes); reader.Next();) {
      if (reader.key() == wire::Bytes(MetaGraphDef::kGraphDefFieldNumber)) {
        graph_def = reader.Bytes();
      } else if (reader.tag() == MetaGraphDef::kMetaInfoDefFieldNumber ||
                 reader.tag() == MetaGraphDef::kSignatureDefFieldNumber) {
        small_parts += reader.SkipField();
      } else {
        reader.skip();
      }
    }
    Require(rest.ParseFromString(small_parts), "the model's signatures or op list are damaged");
    tags = {rest.meta_info_def().tags().begin(), rest.meta_info_def().tags().end()};
  }

  std::string_view graph_def;
  MetaGraphDef rest;
  std::set<std::string> tags;
};

MetaGraph ChooseByTags(absl::Span<const std::string_view> graphs,
                       const std::vector<std::string>& tags) {
  Require(!graphs.empty(), "the SavedModel has no graph");
  if (tags.empty() && graphs.size() == 1) return MetaGraph(graphs[0]);
  std::set<std::string> wanted(tags.begin(), tags.end());
  if (wanted.empty()) wanted.insert("serve");
  Diagnostic missing{
      .message = Format("the model has no graph tagged {}", absl::StrJoin(wanted, ",")),
      .remedy = "choose one with --tags"};
  for (const std::string_view bytes : graphs) {
    MetaGraph graph(bytes);
    if (graph.tags == wanted) return graph;
    missing.notes.push_back(Format("one is tagged \"{}\"", absl::StrJoin(graph.tags, ",")));
  }
  throw Error(std::move(missing));
}

// Protobuf's parser has bounded the depth.
void Bind(const std::string& key, const proto::TensorInfo& info, std::vector<Model::Binding>& out) {
  if (!info.name().empty()) {
    Shape shape;
    if (info.has_tensor_shape()) shape = DecodeShape(info.tensor_shape().SerializeAsString());
    out.push_back({key, info.name(), std::move(shape)});
  }
  if (info.has_coo_sparse()) {
    out.push_back({key + "/dense_shape", info.coo_sparse().dense_shape_tensor_name()});
    out.push_back({key + "/indices", info.coo_sparse().indices_tensor_name()});
    out.push_back({key + "/values", info.coo_sparse().values_tensor_name()});
  }
  for (int i = 0; i < info.composite_tensor().components_size(); ++i) {
    Bind(Format("{}/{}", key, i), info.composite_tensor().components(i), out);
  }
}

std::vector<Model::Binding> Bindings(const auto& entries) {
  std::vector<Model::Binding> bindings;
  for (const auto& entry : entries) Bind(entry.key(), entry.value(), bindings);
  std::ranges::stable_sort(bindings, {}, &Model::Binding::key);
  return bindings;
}

Model Decode(Container container, const FileBytes& file, const ModelOptions& options) {
  if (container == Container::kGraph) {
    Require(options.tags.empty(),
            "tags choose among the graphs of a SavedModel; this is a GraphDef");
    return {.graph = DecodeGraph(file.bytes, file.owner, options.op_list, options.second_thread)};
  }
  std::vector<std::string_view> graphs;
  if (container == Container::kMetaGraph) {
    graphs.push_back(file.bytes);
  } else {
    wire::Reader reader(file.bytes);
    while (reader.next(proto::SavedModel::kMetaGraphsFieldNumber,
                       protozero::pbf_wire_type::length_delimited)) {
      graphs.push_back(reader.Bytes());
    }
  }
  const MetaGraph chosen = ChooseByTags(graphs, options.tags);
  // Two serialized lists in a row are one list, in which a later signature wins.
  const std::string op_list =
      chosen.rest.meta_info_def().stripped_op_list().SerializeAsString() + options.op_list;
  Model model{.graph = DecodeGraph(chosen.graph_def, file.owner, op_list, options.second_thread)};
  for (const auto& entry : chosen.rest.signature_def()) {
    if (entry.key().starts_with("__saved_model_")) continue;  // Hooks for TensorFlow's loader.
    model.signatures[entry.key()] = {Bindings(entry.value().inputs()),
                                     Bindings(entry.value().outputs())};
  }
  return model;
}

Model DecodeAny(FileBytes file, const std::string& path, const ModelOptions& options) {
  RefuseForeignFile(file.bytes, path);
  return wire::Parsing("a GraphDef, a MetaGraphDef or a SavedModel", [&] {
    if (!LooksLikeText(file.bytes)) return Decode(ContainerOfBytes(file.bytes), file, options);
    const Container container = ContainerOfText(file.bytes);
    if (container == Container::kGraph) {
      file = Serialized<proto::GraphDef>(file.bytes, "a GraphDef");
    } else if (container == Container::kMetaGraph) {
      file = Serialized<MetaGraphDef>(file.bytes, "a MetaGraphDef");
    } else {
      file = Serialized<proto::SavedModel>(file.bytes, "a SavedModel");
    }
    return Decode(container, file, options);
  });
}

bool Exists(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0;
}

// The path itself, unless it is a folder or the prefix of a checkpoint.
std::string FileOf(const std::string& path) {
  if (!Exists(path) && Exists(path + ".index")) return path + ".index";
  if (path.empty() || !Exists(path + "/")) return path;
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    std::string file = path + (path.ends_with('/') ? "" : "/") + name;
    if (Exists(file)) return file;
  }
  Fail(Cause::kFile, "{} is a folder, and not a SavedModel: it has no saved_model.pb", path);
}

}  // namespace

absl::StatusOr<Model> ReadModel(std::string_view bytes, std::shared_ptr<const void> owner,
                                const ModelOptions& options) {
  return Guarded([&] { return DecodeAny({bytes, std::move(owner)}, "", options); });
}

absl::StatusOr<Model> ReadModelFile(const std::string& path, const ModelOptions& options) {
  return Guarded([&] {
    const std::string file = FileOf(path);
    const FileBytes bytes = options.map_file ? MapFile(file) : ReadFile(file);
    Model model = Naming(file, [&] { return DecodeAny(bytes, file, options); });
    const std::string debug =
        file.substr(0, file.rfind('/') + 1) + "debug/saved_model_debug_info.pb";
    if (Exists(debug)) model.debug_info = ReadFile(debug).bytes;
    return model;
  });
}

absl::StatusOr<Graph> ReadGraphFile(const std::string& path, const ReadOptions& options) {
  return Guarded([&] { return OrThrow(ReadModelFile(path, {options})).graph; });
}

absl::StatusOr<std::string> ReadOpListFile(const std::string& path) {
  return Guarded([&] {
    const FileBytes file = ReadFile(path);
    return Naming(path, [&] {
      if (LooksLikeText(file.bytes)) {
        return std::string(Serialized<proto::OpList>(file.bytes, "an OpList").bytes);
      }
      std::string bytes(file.bytes);
      Require(proto::OpList().ParseFromString(bytes), "the bytes are not an OpList");
      return bytes;
    });
  });
}

}  // namespace trestle

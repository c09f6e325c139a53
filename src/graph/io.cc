#include "trestle/graph/io.h"

#include <google/protobuf/text_format.h>

#include <utility>

#include "base/files.h"
#include "base/text_format.h"
#include "graph/reader.h"
#include "graph/writer.h"
#include "trestle/base/status.h"
#include "trestle/graph.pb.h"

namespace trestle {

absl::StatusOr<Graph> ReadGraph(std::string bytes, const ReadOptions& options) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return ReadGraph(*owner, owner, options);
}

absl::StatusOr<Graph> ReadGraph(std::string_view bytes, std::shared_ptr<const void> owner,
                                const ReadOptions& options) {
  return Guarded(
      [&] { return DecodeGraph(bytes, std::move(owner), options.op_list, options.second_thread); });
}

absl::StatusOr<Graph> ReadGraphText(std::string_view text, const ReadOptions& options) {
  return Guarded([&] {
    proto::GraphDef graph_def;
    ParseText(text, "a GraphDef", graph_def);
    return OrThrow(ReadGraph(graph_def, options));
  });
}

absl::Status WriteGraph(const Graph& graph, Sink sink) {
  return Guarded([&] { EncodeGraph(graph, sink); });
}

absl::StatusOr<std::string> WriteGraph(const Graph& graph) {
  return Guarded([&] { return EncodeGraph(graph); });
}

absl::StatusOr<std::string> WriteGraphText(const Graph& graph) {
  return Guarded([&] {
    proto::GraphDef graph_def;
    OrThrow(WriteGraph(graph, graph_def));
    // The printer would give such fields by number, which no parser reads back.
    const size_t size = graph_def.ByteSizeLong();
    graph_def.DiscardUnknownFields();
    Require(graph_def.ByteSizeLong() == size, Cause::kUnsupported,
            "the graph has fields that this version cannot name, so only the binary format can "
            "keep them");
    std::string text;
    Require(google::protobuf::TextFormat::PrintToString(graph_def, &text), Cause::kInternal,
            "the graph could not be printed");
    return text;
  });
}

absl::Status WriteGraphFile(const Graph& graph, const std::string& path) {
  return Guarded([&] {
    PendingFile(path, [&](Sink sink) {
      if (NamesTextFile(path)) return sink(OrThrow(WriteGraphText(graph)));
      EncodeGraph(graph, sink);
    }).Commit();
  });
}

}  // namespace trestle

#include "trestle/graph/io.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/text_format.h>

#include <deque>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/pages.h"
#include "base/text_format.h"
#include "base/wire_output.h"
#include "graph/reader.h"
#include "graph/writer.h"
#include "trestle/base/limits.h"
#include "trestle/base/status.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

namespace pb = google::protobuf;

void RequireGraphDef(const pb::MessageLite& message) {
  const std::string type(message.GetTypeName());
  Require(type == "GraphDef" || type.ends_with(".GraphDef"), "the message is a {}, not a GraphDef",
          type);
}

}  // namespace

absl::StatusOr<Graph> ReadGraph(std::string bytes, const ReadOptions& options) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return ReadGraph(*owner, owner, options);
}

absl::StatusOr<Graph> ReadGraph(std::string_view bytes, std::shared_ptr<const void> owner,
                                const ReadOptions& options) {
  return Guarded(
      [&] { return DecodeGraph(bytes, std::move(owner), options.op_list, options.second_thread); });
}

absl::StatusOr<Graph> ReadGraph(const pb::MessageLite& graph_def, const ReadOptions& options) {
  return Guarded([&] {
    RequireGraphDef(graph_def);
    const size_t size = graph_def.ByteSizeLong();
    Require(size <= kMaxFileBytes, Cause::kLimit, "the message is larger than 2 GB");
    const std::shared_ptr<char[]> bytes(new char[size]);
    PreferHugePages(bytes.get(), size);
    {
      pb::io::ArrayOutputStream array(bytes.get(), static_cast<int>(size));
      pb::io::CodedOutputStream stream(&array);
      stream.SetSerializationDeterministic(true);
      graph_def.SerializeWithCachedSizes(&stream);
    }
    return DecodeGraph({bytes.get(), size}, bytes, options.op_list, options.second_thread);
  });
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

absl::Status WriteGraph(const Graph& graph, pb::MessageLite& graph_def) {
  return Guarded([&] {
    RequireGraphDef(graph_def);
    // Weights go from the graph straight into the message.
    std::deque<std::string> copies;
    std::deque<pb::io::ArrayInputStream> pieces;
    std::vector<pb::io::ZeroCopyInputStream*> streams;
    EncodeGraph(graph, [&](std::string_view piece) {
      if (piece.size() <= wire::Stream::kCapacity) piece = copies.emplace_back(piece);
      streams.push_back(&pieces.emplace_back(piece.data(), static_cast<int>(piece.size())));
    });
    pb::io::ConcatenatingInputStream whole(streams.data(), static_cast<int>(streams.size()));
    Require(graph_def.ParseFromZeroCopyStream(&whole),
            "protobuf refuses the graph: a name is not UTF-8, or a part that was carried over is "
            "damaged or nested too deeply");
  });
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
    Require(pb::TextFormat::PrintToString(graph_def, &text), Cause::kInternal,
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

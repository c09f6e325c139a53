#include "graph/message.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/message.h>

#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/pages.h"
#include "base/wire.h"
#include "base/wire_output.h"
#include "graph/message_patch.h"
#include "graph/reader.h"
#include "graph/writer.h"
#include "trestle/base/limits.h"
#include "trestle/base/status.h"

namespace trestle {
namespace {

namespace pb = google::protobuf;

void RequireGraphDef(const pb::MessageLite& message) {
  const std::string type(message.GetTypeName());
  Require(type == "GraphDef" || type.ends_with(".GraphDef"), "the message is a {}, not a GraphDef",
          type);
}

// Merges a message's own serialization into it. The parser alone would refuse what a program may
// well have put there: a name that is not UTF-8, or very deep nesting.
void MergeUnchecked(pb::Message& message, std::string_view bytes) {
  const pb::Reflection& fields = *message.GetReflection();
  for (wire::Reader reader(bytes); reader.Next();) {
    const auto number = static_cast<int>(reader.tag());
    const pb::FieldDescriptor* field = message.GetDescriptor()->FindFieldByNumber(number);
    const bool has_bytes = field != nullptr && reader.key() == wire::Bytes(number);
    if (has_bytes && field->type() == pb::FieldDescriptor::TYPE_MESSAGE) {
      MergeUnchecked(field->is_repeated() ? *fields.AddMessage(&message, field)
                                          : *fields.MutableMessage(&message, field),
                     reader.Bytes());
    } else if (!has_bytes || field->type() != pb::FieldDescriptor::TYPE_STRING) {
      message.MergeFromString(std::string(reader.SkipField()));
    } else if (field->is_repeated()) {
      fields.AddString(&message, field, std::string(reader.Bytes()));
    } else {
      fields.SetString(&message, field, std::string(reader.Bytes()));
    }
  }
}

// A graph's bytes, of which the weights stay where the graph has them.
class Pieces {
 public:
  explicit Pieces(const Graph& graph) {
    EncodeGraph(graph, [&](std::string_view piece) {
      if (piece.size() > wire::Stream::kCapacity) {
        borrowed_ += piece.size();
      } else {
        piece = copies_.emplace_back(piece);
      }
      pieces_.push_back(piece);
      size_ += piece.size();
    });
  }

  size_t borrowed() const { return borrowed_; }

  std::string Joined() const {
    std::string whole;
    ReserveHuge(whole, size_);
    for (const std::string_view piece : pieces_) whole += piece;
    return whole;
  }

  void ParseInto(pb::MessageLite& message) const {
    std::deque<pb::io::ArrayInputStream> arrays;
    std::vector<pb::io::ZeroCopyInputStream*> streams;
    streams.reserve(pieces_.size());
    for (const std::string_view piece : pieces_) {
      streams.push_back(&arrays.emplace_back(piece.data(), static_cast<int>(piece.size())));
    }
    pb::io::ConcatenatingInputStream whole(streams.data(), static_cast<int>(streams.size()));
    if (message.ParseFromZeroCopyStream(&whole)) return;
    message.Clear();
    Fail(
        "protobuf refuses the graph: a name is not UTF-8, or a part that was carried over is "
        "damaged or nested too deeply");
  }

 private:
  std::deque<std::string> copies_;
  std::vector<std::string_view> pieces_;
  size_t size_ = 0;
  size_t borrowed_ = 0;
};

}  // namespace

MessageSnapshot::MessageSnapshot(const pb::MessageLite& graph_def) {
  RequireGraphDef(graph_def);
  const size_t size = graph_def.ByteSizeLong();
  Require(size <= kMaxFileBytes, Cause::kLimit, "the message is larger than 2 GB");
  owner_.reset(new char[size]);
  bytes_ = {owner_.get(), size};
  PreferHugePages(owner_.get(), size);
  pb::io::ArrayOutputStream array(owner_.get(), static_cast<int>(size));
  pb::io::CodedOutputStream stream(&array);
  stream.SetSerializationDeterministic(true);
  graph_def.SerializeWithCachedSizes(&stream);
}

Graph MessageSnapshot::Read(const ReadOptions& options) const {
  return DecodeGraph(bytes_, owner_, options.op_list, options.second_thread);
}

void MessageSnapshot::Update(pb::MessageLite& graph_def, const Graph& graph) const {
  constexpr size_t kMostWeightsToCopy = size_t{16} << 20;  // Patching needs the bytes in one piece.
  const Pieces pieces(graph);
  auto* const message = dynamic_cast<pb::Message*>(&graph_def);
  if (message == nullptr) {  // Without reflection, it could not always be restored.
    const std::unique_ptr<pb::MessageLite> parsed(graph_def.New());
    pieces.ParseInto(*parsed);
    graph_def.Clear();
    return graph_def.CheckTypeAndMergeFrom(*parsed);
  }
  try {
    if (pieces.borrowed() > kMostWeightsToCopy ||
        !PatchGraphDef(*message, bytes_, pieces.Joined())) {
      pieces.ParseInto(*message);
    }
  } catch (...) {
    if (!message->ParseFromArray(bytes_.data(), static_cast<int>(bytes_.size()))) {
      message->Clear();
      MergeUnchecked(*message, bytes_);
    }
    throw;
  }
}

absl::StatusOr<Graph> ReadGraph(const pb::MessageLite& graph_def, const ReadOptions& options) {
  return Guarded([&] { return MessageSnapshot(graph_def).Read(options); });
}

absl::Status WriteGraph(const Graph& graph, pb::MessageLite& graph_def) {
  return Guarded([&] {
    RequireGraphDef(graph_def);
    Pieces(graph).ParseInto(graph_def);
  });
}

absl::Status EditGraph(pb::MessageLite& graph_def,
                       absl::FunctionRef<absl::StatusOr<Graph>(Graph)> change,
                       const ReadOptions& options) {
  absl::Status status;  // The caller's own, which comes back as it is.
  status.Update(Guarded([&] {
    const MessageSnapshot snapshot(graph_def);
    const absl::StatusOr<Graph> changed = change(snapshot.Read(options));
    status = changed.status();
    if (status.ok()) snapshot.Update(graph_def, *changed);
  }));
  return status;
}

}  // namespace trestle

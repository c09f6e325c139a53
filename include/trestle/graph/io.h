// Reading and writing GraphDefs. Unknown ops, attributes and fields, the library, versions and
// debug info all survive, and nodes may come in any order.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "trestle/base/sink.h"
#include "trestle/graph/graph.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace trestle {

struct ReadOptions {
  // The signatures of custom ops, as a serialized OpList. Built-in ones win. An op without a
  // signature is still read and written, but stays on the host.
  std::string op_list;
  // Lets a large graph be read on two threads, which is quicker and gives the same graph.
  bool second_thread = false;
};

// Each reader fails with InvalidArgument if the input is not a GraphDef, two nodes share a name,
// or an input names no node; and with ResourceExhausted past a limit in limits.h. Cycles and
// types are left to Verify, and to whatever uses the nodes concerned. So is a function's body,
// which is read when it is first used.

// Takes over the serialized GraphDef, without copying it.
absl::StatusOr<Graph> ReadGraph(std::string bytes, const ReadOptions& options = {});
// Borrows `bytes`, and holds on to `owner` for as long as it needs them.
absl::StatusOr<Graph> ReadGraph(std::string_view bytes, std::shared_ptr<const void> owner,
                                const ReadOptions& options = {});
// Takes any GraphDef message, such as a tensorflow::GraphDef, and keeps no reference to it.
absl::StatusOr<Graph> ReadGraph(const google::protobuf::MessageLite& graph_def,
                                const ReadOptions& options = {});
absl::StatusOr<Graph> ReadGraphText(std::string_view text, const ReadOptions& options = {});
// Binary or text, whichever the file holds. Fails with Unavailable if it cannot be read.
absl::StatusOr<Graph> ReadGraphFile(const std::string& path, const ReadOptions& options = {});

// Equal graphs give equal bytes. Each writer fails with InvalidArgument if an input is not
// connected, or if a function uses an output that has no name because its op is unknown.
absl::StatusOr<std::string> WriteGraph(const Graph& graph);
absl::Status WriteGraph(const Graph& graph, Sink sink);
// Replaces the contents of any GraphDef message. If protobuf refuses them, it is left empty.
absl::Status WriteGraph(const Graph& graph, google::protobuf::MessageLite& graph_def);
absl::StatusOr<std::string> WriteGraphText(const Graph& graph);
// Text if the name ends in .pbtxt, .txt, .textproto or .txtpb. The file is written whole or
// not at all.
absl::Status WriteGraphFile(const Graph& graph, const std::string& path);

// Reads any GraphDef message, and makes it hold what `change` returns. That is quicker than reading
// and writing, as it touches only what differs. After a failure the message is as it was.
absl::Status EditGraph(google::protobuf::MessageLite& graph_def,
                       absl::FunctionRef<absl::StatusOr<Graph>(Graph)> change,
                       const ReadOptions& options = {});

// One serialized FunctionDef. Throws as the writers fail.
std::string SerializeFunction(const Function& function);

}  // namespace trestle

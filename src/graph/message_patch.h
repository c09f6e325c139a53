// Brings a GraphDef message up to date by changing only the parts that differ. Freeing a node and
// parsing it anew takes longer than most passes do.
#pragma once

#include <string_view>

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace trestle {

// `before` is the message's own serialization. On success, the message equals a parse of `after`.
// Otherwise it is half changed: protobuf refused some bytes, or the schema is not the usual one.
bool PatchGraphDef(google::protobuf::Message& graph_def, std::string_view before,
                   std::string_view after);

}  // namespace trestle

#pragma once

#include <string_view>

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace trestle {

// Parses protobuf's text format. Throws an Error with the line and column, in which `what` names
// the message, such as "a GraphDef".
void ParseText(std::string_view text, std::string_view what, google::protobuf::Message& message);

}  // namespace trestle

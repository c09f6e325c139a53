// Graphs to and from GraphDef messages of any class.
#pragma once

#include <memory>
#include <string_view>

#include "trestle/graph/io.h"

namespace trestle {

// A message as it was when this was made.
class MessageSnapshot {
 public:
  explicit MessageSnapshot(const google::protobuf::MessageLite& graph_def);

  Graph Read(const ReadOptions& options) const;
  // Makes that same message, unchanged since, hold `graph`. A failure leaves it as it was.
  void Update(google::protobuf::MessageLite& graph_def, const Graph& graph) const;

 private:
  std::shared_ptr<char[]> owner_;
  std::string_view bytes_;
};

}  // namespace trestle

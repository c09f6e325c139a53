#include "graph/debug_info.h"

#include <cstdint>
#include <vector>

#include "graph/context.h"
#include "graph/graph_tables.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

using proto::GraphDebugInfo;

bool IsFramework(const std::string& file) {
  return file.contains("tensorflow/python/") || file.contains("-packages/") ||
         file.contains("__autograph");
}

class Traces {
 public:
  explicit Traces(const GraphDebugInfo& info) : info_(info) {
    for (const auto& entry : info.frames_by_id()) frames_[entry.key()] = &entry.value();
  }

  // The innermost frame outside installed packages, or failing that the innermost.
  std::string Describe(const GraphDebugInfo::StackTrace& trace) const {
    // The older form lists the innermost first, and the newer one last.
    std::vector<const GraphDebugInfo::FileLineCol*> frames;
    for (const auto& frame : trace.file_line_cols()) frames.push_back(&frame);
    for (int i = trace.frame_id_size() - 1; i >= 0; --i) {
      const uint64_t id = trace.frame_id(i);
      if (frames_.contains(id)) frames.push_back(frames_.at(id));
    }
    std::string best;
    for (const auto* frame : frames) {
      if (frame->file_index() < 0 || frame->file_index() >= info_.files_size()) continue;
      const std::string& file = info_.files(frame->file_index());
      if (!best.empty() && IsFramework(file)) continue;
      best = Format("{}:{}{}{}", file, frame->line(), frame->func().empty() ? "" : " in ",
                    frame->func());
      if (!IsFramework(file)) break;
    }
    return best;
  }

 private:
  const GraphDebugInfo& info_;
  absl::flat_hash_map<uint64_t, const GraphDebugInfo::FileLineCol*> frames_;
};

}  // namespace

SourceLines::SourceLines(const Model& model) {
  std::string other_fields;
  for (const auto field : GraphWire::context(model.graph).rest().graph_fields)
    other_fields += field;
  proto::GraphDef rest;
  const bool parsed = model.debug_info.empty()
                          ? rest.ParseFromString(other_fields)
                          : rest.mutable_debug_info()->ParseFromString(model.debug_info);
  if (!parsed) return;

  const GraphDebugInfo& info = rest.debug_info();
  const Traces traces(info);
  absl::flat_hash_map<uint64_t, std::string> by_id;
  for (const auto& entry : info.traces_by_id()) by_id[entry.key()] = traces.Describe(entry.value());
  for (const auto& entry : info.name_to_trace_id()) lines_[entry.key()] = by_id[entry.value()];
  for (const auto& entry : info.traces()) lines_[entry.key()] = traces.Describe(entry.value());
}

std::string SourceLines::Of(std::string_view node, std::string_view function) const {
  auto found = lines_.find(Format("{}@{}", node, function));
  if (found == lines_.end() && function.empty()) found = lines_.find(std::string(node));
  return found == lines_.end() ? "" : found->second;
}

}  // namespace trestle

#include "graph/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/wire_output.h"
#include "graph/context.h"
#include "graph/graph_tables.h"
#include "graph/sources.h"
#include "trestle/base/limits.h"
#include "trestle/graph.pb.h"
#include "trestle/graph/io.h"

namespace trestle {
namespace {

using proto::FunctionDef;
using proto::NodeDef;
using proto::OpDef;
using wire::WriteBytes;
using wire::WriteNumber;

[[noreturn, gnu::noinline]] void RefuseNode(const Graph& graph, NodeId node, std::string message,
                                            std::string remedy = "") {
  Diagnostic diagnostic = graph.Blame(node, Cause::kInvalid, std::move(message));
  diagnostic.remedy = std::move(remedy);
  throw Error(std::move(diagnostic));
}

[[noreturn, gnu::noinline]] void RefuseOpaque(const Graph& graph, NodeId node) {
  const std::string_view problem = graph[node].form().problem;
  if (!problem.empty()) RefuseNode(graph, node, std::string(problem));
  RefuseNode(graph, node, "its op is unknown, so it cannot move into or out of a function",
             "give the op's signature in an op list");
}

template <typename Out>
void WriteAttr(Out& out, int field, const Attr& attr) {
  out.Message(field, [&](auto& entry) {
    WriteBytes(entry, proto::AttrEntry::kKeyFieldNumber, attr.key());
    WriteBytes(entry, proto::AttrEntry::kValueFieldNumber, attr.bytes());
  });
}

template <typename Out>
void WriteNumberedTensor(Out& out, int field, const Graph& graph, const Edge& edge) {
  const Node& source = graph[edge.from];
  if (!GraphWire::extra(graph, edge.from).output_names.empty()) RefuseOpaque(graph, edge.from);
  const std::vector<bool>& spells_zero = GraphWire::spells_zero(graph);
  if (edge.output == 0 && !(Index(edge.id) < spells_zero.size() && spells_zero[Index(edge.id)])) {
    return WriteBytes(out, field, source.name());
  }
  const fmt::format_int index(edge.output);
  WriteBytes(out, field, source.name(), ":", std::string_view(index.data(), index.size()));
}

// In a function, a tensor goes by the name of its op's output.
template <typename Out>
void WriteNamedTensor(Out& out, int field, const Graph& graph, const Edge& edge) {
  const Node& source = graph[edge.from];
  const Form& form = source.form();
  if (form.op == "_Arg") return WriteBytes(out, field, source.name());
  if (!form.typed()) {
    const auto& names = GraphWire::extra(graph, edge.from).output_names;
    if (edge.output >= std::ssize(names)) RefuseOpaque(graph, edge.from);
    return WriteBytes(out, field, source.name(), ":", names[edge.output]);
  }
  if (edge.output >= source.num_outputs()) RequireSource(graph, edge);
  const Signature::Arg* arg = form.signature->outputs.data();
  if (form.output_types.size() == 1 && form.signature->outputs.size() == 1) {
    return WriteBytes(out, field, source.name(), ":", arg->name, ":0");
  }
  int position = edge.output;
  if (form.is_call && form.signature->attrs.empty()) arg += std::exchange(position, 0);
  while (position >= form.count(*arg)) position -= form.count(*arg++);
  const fmt::format_int index(position);
  WriteBytes(out, field, source.name(), ":", arg->name, ":",
             std::string_view(index.data(), index.size()));
}

template <typename Out>
void WriteInput(Out& out, int field, const Graph& graph, const Edge& edge, bool in_function) {
  if (edge.from == kNoNode) RequireSource(graph, edge);
  if (edge.is_control()) {
    WriteBytes(out, field, "^", graph[edge.from].name());
  } else if (in_function) {
    WriteNamedTensor(out, field, graph, edge);
  } else {
    WriteNumberedTensor(out, field, graph, edge);
  }
}

// Flattened, since calls for each field of a few bytes would cost more than the writing.
template <typename Out>
[[gnu::flatten]] void WriteNode(Out& out, const Graph& graph, NodeId id, bool in_function) {
  const Node& node = graph[id];
  WriteBytes(out, NodeDef::kNameFieldNumber, node.name());
  WriteBytes(out, NodeDef::kOpFieldNumber, node.op());
  for (const Edge edge : graph.inputs(id)) {
    WriteInput(out, NodeDef::kInputFieldNumber, graph, edge, in_function);
  }
  if (!node.device().empty()) WriteBytes(out, NodeDef::kDeviceFieldNumber, node.device());
  for (const Attr* attr : node.form().attrs) WriteAttr(out, NodeDef::kAttrFieldNumber, *attr);
  if (const std::string_view rest = GraphWire::extra(graph, id).fields; !rest.empty())
    out.Raw(rest);
}

template <typename Out>
void WriteSignature(Out& out, const LibraryEntry& entry) {
  const Function& function = entry.function;
  const auto write_arg = [&](int field, std::string_view name, NodeId node) {
    out.Message(field, [&](auto& arg) {
      WriteBytes(arg, OpDef::ArgDef::kNameFieldNumber, name);
      WriteNumber(arg, OpDef::ArgDef::kTypeFieldNumber,
                  static_cast<int>(function.body[node].attr("T").type()));
      arg.Raw(GraphWire::extra(function.body, node).fields);
    });
  };
  WriteBytes(out, OpDef::kNameFieldNumber, function.name);
  for (const NodeId node : function.arguments) {
    write_arg(OpDef::kInputArgFieldNumber, function.body[node].name(), node);
  }
  for (const auto& [name, node] : function.results) {
    write_arg(OpDef::kOutputArgFieldNumber, name, node);
  }
  if (function.stateful) WriteNumber(out, OpDef::kIsStatefulFieldNumber, 1);
  for (const Function::Result& result : function.control_results) {
    WriteBytes(out, OpDef::kControlOutputFieldNumber, result.name);
  }
  out.Raw(entry.other_signature_fields);
}

template <typename Out>
void WriteArgumentAttrs(Out& out, size_t index, Attrs attrs) {
  const auto is_own = [](const Attr* attr) {
    return attr->key() != "T" && attr->key() != "index" && attr->key() != kResourceIdAttr;
  };
  if (std::ranges::any_of(attrs, is_own)) {
    out.Message(FunctionDef::kArgAttrFieldNumber, [&](auto& entry) {
      WriteNumber(entry, FunctionDef::ArgAttrEntry::kKeyFieldNumber, index);
      entry.Message(FunctionDef::ArgAttrEntry::kValueFieldNumber, [&](auto& value) {
        for (const Attr* attr : attrs) {
          if (is_own(attr)) WriteAttr(value, FunctionDef::ArgAttrs::kAttrFieldNumber, *attr);
        }
      });
    });
  }
  if (const Attr* id = FindAttr(attrs, kResourceIdAttr)) {
    out.Message(FunctionDef::kResourceArgUniqueIdFieldNumber, [&](auto& entry) {
      WriteNumber(entry, FunctionDef::ResourceIdEntry::kKeyFieldNumber, index);
      WriteNumber(entry, FunctionDef::ResourceIdEntry::kValueFieldNumber, id->integer());
    });
  }
}

// Counts a function once, and remembers its nodes' sizes for the writing.
class FunctionWriter {
 public:
  explicit FunctionWriter(const LibraryEntry& entry) : entry_(entry) {
    const Graph& body = entry.function.body;
    if (entry.original.empty()) {
      for (const NodeId node : body.nodes()) {
        if (body[node].op() == "_Arg" || body[node].op() == "_Retval") continue;
        wire::Counter counter;
        WriteNode(counter, body, node, /*in_function=*/true);
        nodes_.emplace_back(node, static_cast<uint32_t>(counter.size()));
      }
    }
    wire::Counter counter;
    Write(counter);
    size_ = counter.size();
  }

  size_t size() const { return size_; }

  template <typename Out>
  void Write(Out& out) const {
    if (!entry_.original.empty()) return out.Raw(entry_.original);
    const Function& function = entry_.function;
    const Graph& body = function.body;
    out.Message(FunctionDef::kSignatureFieldNumber,
                [&](auto& signature) { WriteSignature(signature, entry_); });
    for (const auto& [node, size] : nodes_) {
      out.Message(FunctionDef::kNodeDefFieldNumber, size,
                  [&, id = node](auto& def) { WriteNode(def, body, id, /*in_function=*/true); });
    }
    for (const Function::Result& result : function.results) {
      out.Message(FunctionDef::kRetFieldNumber, [&](auto& entry) {
        WriteBytes(entry, FunctionDef::NameEntry::kKeyFieldNumber, result.name);
        WriteInput(entry, FunctionDef::NameEntry::kValueFieldNumber, body,
                   *body.data_inputs(result.node), /*in_function=*/true);
      });
    }
    for (const Attr* attr : function.attrs) WriteAttr(out, FunctionDef::kAttrFieldNumber, *attr);
    for (const Function::Result& result : function.control_results) {
      out.Message(FunctionDef::kControlRetFieldNumber, [&](auto& entry) {
        WriteBytes(entry, FunctionDef::NameEntry::kKeyFieldNumber, result.name);
        WriteBytes(entry, FunctionDef::NameEntry::kValueFieldNumber, body[result.node].name());
      });
    }
    for (size_t i = 0; i < function.arguments.size(); ++i) {
      WriteArgumentAttrs(out, i, body[function.arguments[i]].form().attrs);
    }
    out.Raw(entry_.other_fields);
  }

 private:
  const LibraryEntry& entry_;
  std::vector<std::pair<NodeId, uint32_t>> nodes_;
  size_t size_ = 0;
};

class GraphWriter {
 public:
  explicit GraphWriter(const Graph& graph) : graph_(graph) {
    for (const auto& entry : GraphWire::context(graph).entries()) {
      if (entry) functions_.emplace_back(*entry);
    }
  }

  template <typename Out>
  void Write(Out& out) const {
    for (const NodeId node : graph_.nodes()) {
      out.SmallMessage(proto::GraphDef::kNodeFieldNumber,
                       [&](auto& def) { WriteNode(def, graph_, node, /*in_function=*/false); });
    }
    const Context::Rest& rest = GraphWire::context(graph_).rest();
    if (rest.has_library || !functions_.empty()) {
      out.Message(proto::GraphDef::kLibraryFieldNumber, [&](auto& library) {
        for (const FunctionWriter& function : functions_) {
          library.Message(proto::FunctionDefLibrary::kFunctionFieldNumber, function.size(),
                          [&](auto& def) { function.Write(def); });
        }
        for (const std::string_view field : rest.library_fields) library.Raw(field);
      });
    }
    for (const std::string_view field : rest.graph_fields) out.Raw(field);
  }

 private:
  const Graph& graph_;
  std::vector<FunctionWriter> functions_;
};

void RequireFits(size_t size) {
  Require(size <= kMaxFileBytes, Cause::kLimit,
          "the graph has grown past the 2 GB that a protocol buffer can hold");
}

}  // namespace

void EncodeGraph(const Graph& graph, Sink sink) {
  size_t written = 0;
  const GraphWriter writer(graph);
  wire::WriteTo(writer, [&](std::string_view piece) {
    RequireFits(written += piece.size());
    sink(piece);
  });
}

std::string EncodeGraph(const Graph& graph) {
  const GraphWriter writer(graph);
  wire::Counter counter;
  writer.Write(counter);
  RequireFits(counter.size());
  return wire::WriteToString(writer, counter.size());
}

std::string SerializeFunction(const Function& function) {
  const FunctionWriter writer(*GraphWire::context(function.body).FindEntry(function.name));
  return wire::WriteToString(writer, writer.size());
}

}  // namespace trestle

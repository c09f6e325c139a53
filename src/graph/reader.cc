#include "graph/reader.h"

#include <algorithm>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "base/wire.h"
#include "graph/body_reader.h"
#include "graph/context.h"
#include "graph/form.h"
#include "graph/graph_tables.h"
#include "graph/signature_table.h"
#include "trestle/base/limits.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

using proto::FunctionDef;
using proto::GraphDef;
using proto::OpDef;

// The fields of an ArgDef that its name and type do not already say.
std::string OtherArgFields(std::string_view arg_def) {
  std::string fields;
  for (wire::Reader reader(arg_def); reader.Next();) {
    const auto number = static_cast<int>(reader.tag());
    const std::string_view field = reader.SkipField();
    if (number != OpDef::ArgDef::kNameFieldNumber &&
        (number < OpDef::ArgDef::kTypeFieldNumber ||
         number > OpDef::ArgDef::kTypeListAttrFieldNumber)) {
      fields += field;
    }
  }
  return fields;
}

class FunctionReader {
 public:
  // `call` gives the types of the arguments and results.
  FunctionReader(LibraryEntry& entry, const Form& call, FormCache& forms)
      : entry_(entry),
        function_(entry.function),
        body_(function_.body),
        call_(call),
        forms_(forms),
        nodes_(body_, GraphWire::context(body_).arena()) {}

  void Read(std::string_view function_def) {
    Require(call_.typed(), "{}", call_.problem);
    function_.stateful = call_.signature->stateful;
    ReadSignature(wire::FindBytes(function_def, FunctionDef::kSignatureFieldNumber));
    AddArguments();
    std::string other_fields;
    for (wire::Reader reader(function_def); reader.Next();) {
      if (!ReadField(reader)) other_fields += reader.SkipField();
    }
    entry_.other_fields = body_.Keep(other_fields);
    nodes_.CatchUp();
    AddResults();
    nodes_.Finish();
  }

 private:
  void ReadSignature(std::string_view op_def) {
    std::string other_fields;
    for (wire::Reader reader(op_def); reader.Next();) {
      switch (reader.key()) {
        case wire::Bytes(OpDef::kInputArgFieldNumber):
          argument_fields_.push_back(body_.Keep(OtherArgFields(reader.Bytes())));
          break;
        case wire::Bytes(OpDef::kOutputArgFieldNumber):
          result_fields_.push_back(body_.Keep(OtherArgFields(reader.Bytes())));
          break;
        case wire::Bytes(OpDef::kNameFieldNumber):
        case wire::Bytes(OpDef::kAttrFieldNumber):
        case wire::Bytes(OpDef::kControlOutputFieldNumber):
        case wire::Varint(OpDef::kIsStatefulFieldNumber):
          reader.skip();
          break;
        default:
          other_fields += reader.SkipField();
      }
    }
    entry_.other_signature_fields = body_.Keep(other_fields);
  }

  // The name of one tensor of an argument or a result, which may be a list.
  std::string_view ItemName(const Signature::Arg& arg, int item) {
    return IsList(arg) ? body_.Keep(Format("{}_{}", arg.name, item)) : arg.name;
  }
  static bool IsList(const Signature::Arg& arg) {
    return !arg.count_attr.empty() || !arg.type_list_attr.empty();
  }
  void KeepFields(NodeId node, std::string_view fields) {
    if (!fields.empty()) GraphWire::MutableExtra(body_, node).fields = fields;
  }
  const Form& Typed(std::string_view op, DType type) {
    return body_.MakeForm(op, {{"T", AttrValue::Type(type)}});
  }

  void AddArguments() {
    std::vector<NodeId>& arguments = function_.arguments;
    for (size_t i = 0; i < argument_fields_.size(); ++i) {
      const Signature::Arg& arg = call_.signature->inputs[i];
      const int count = call_.count(arg);
      for (int item = 0; item < count; ++item) {
        const Form& form = Typed("_Arg", call_.input_types[arguments.size()]);
        arguments.push_back(nodes_.AddArgument(ItemName(arg, item), form));
        KeepFields(arguments.back(), argument_fields_[i]);
      }
      if (IsList(arg)) nodes_.NameArguments(arg.name, {arguments.end() - count, arguments.end()});
    }
  }

  void AddResults() {
    for (size_t i = 0; i < result_fields_.size(); ++i) {
      const Signature::Arg& arg = call_.signature->outputs[i];
      const auto source = returns_.find(arg.name);
      Require(source != returns_.end(), "nothing is returned for its result {}", arg.name);
      for (int item = 0; item < call_.count(arg); ++item) {
        const std::string_view name = ItemName(arg, item);
        const Form& form = Typed("_Retval", call_.output_types[function_.results.size()]);
        const NodeId node = body_.AddNode(name, form, {Port{}});
        function_.results.push_back({name, node});
        KeepFields(node, result_fields_[i]);
        nodes_.Connect(
            GraphWire::InputEdge(body_, node, 0),
            IsList(arg) ? body_.Keep(Format("{}:{}", source->second, item)) : source->second);
      }
    }
    for (const auto& [name, target] : control_returns_) {
      const NodeId node = body_.Find(target);
      Require(node != kNoNode, "its control result {} does not exist", target);
      function_.control_results.push_back({name, node});
    }
    // A map's order in the file means nothing.
    std::ranges::sort(function_.control_results, {}, &Function::Result::node);
  }

  NodeId ArgumentOf(std::string_view entry) const {
    const int64_t index = wire::FindInteger(entry, FunctionDef::ArgAttrEntry::kKeyFieldNumber);
    Require(index >= 0 && index < std::ssize(function_.arguments),
            "it has attributes for argument {}, which does not exist", index);
    return function_.arguments[index];
  }

  void ReadArgumentAttrs(std::string_view entry) {
    const NodeId argument = ArgumentOf(entry);
    const auto attrs = wire::FindBytes(entry, FunctionDef::ArgAttrEntry::kValueFieldNumber);
    for (wire::Reader reader(attrs); reader.Next();) {
      if (reader.key() == wire::Bytes(FunctionDef::ArgAttrs::kAttrFieldNumber)) {
        const Attr& attr = ReadAttr(reader.Bytes());
        if (attr.key() != "T") body_.SetAttr(argument, attr);
      } else {
        reader.skip();
      }
    }
  }

  const Attr& ReadAttr(std::string_view entry) {
    return GraphWire::context(body_).InternAttr(entry, /*lasting=*/true);
  }

  static std::pair<std::string_view, std::string_view> NamePair(std::string_view entry) {
    return {wire::FindBytes(entry, FunctionDef::NameEntry::kKeyFieldNumber),
            wire::FindBytes(entry, FunctionDef::NameEntry::kValueFieldNumber)};
  }

  bool ReadField(wire::Reader& reader) {
    switch (reader.key()) {
      case wire::Bytes(FunctionDef::kSignatureFieldNumber):
        reader.skip();
        return true;
      case wire::Bytes(FunctionDef::kNodeDefFieldNumber):
        fields_.Read(reader.Bytes());
        nodes_.AddNode(fields_, forms_.Get(body_, fields_.form));
        return true;
      case wire::Bytes(FunctionDef::kRetFieldNumber):
        returns_.insert(NamePair(reader.Bytes()));
        return true;
      case wire::Bytes(FunctionDef::kControlRetFieldNumber):
        control_returns_.push_back(NamePair(reader.Bytes()));
        return true;
      case wire::Bytes(FunctionDef::kAttrFieldNumber):
        function_.attrs.push_back(&ReadAttr(reader.Bytes()));
        return true;
      case wire::Bytes(FunctionDef::kArgAttrFieldNumber):
        ReadArgumentAttrs(reader.Bytes());
        return true;
      case wire::Bytes(FunctionDef::kResourceArgUniqueIdFieldNumber): {
        const std::string_view entry = reader.Bytes();
        const int64_t id =
            wire::FindInteger(entry, FunctionDef::ResourceIdEntry::kValueFieldNumber);
        body_.SetAttr(ArgumentOf(entry), kResourceIdAttr, AttrValue::Int(id));
        return true;
      }
      default:
        return false;
    }
  }

  LibraryEntry& entry_;
  Function& function_;
  Graph& body_;
  const Form& call_;
  FormCache& forms_;
  BodyReader nodes_;
  NodeFields fields_;
  std::vector<std::string_view> argument_fields_;
  std::vector<std::string_view> result_fields_;
  StringMap<std::string_view> returns_;
  std::vector<std::pair<std::string_view, std::string_view>> control_returns_;
};

// Declares the function, so that bodies and nodes can call it by name.
void DeclareFunction(Context& context, std::string_view function_def) {
  const Signature& signature = DecodeSignature(
      wire::FindBytes(function_def, FunctionDef::kSignatureFieldNumber), context.arena());
  Require(!signature.name.empty(), "a library function has no name");
  if (const LibraryEntry* earlier = context.FindEntry(signature.name)) {
    Require(earlier->original == function_def, "two different functions are named {}",
            signature.name);
    return;
  }
  LibraryEntry& entry = context.AddEntry(signature.name);
  entry.original = function_def;
  entry.signature = &signature;
  entry.unread = true;
}

void DeclareLibrary(Context& context, std::string_view library) {
  using proto::FunctionDefLibrary;
  context.rest().has_library = true;
  for (wire::Reader reader(library); reader.Next();) {
    if (reader.key() == wire::Bytes(FunctionDefLibrary::kFunctionFieldNumber)) {
      DeclareFunction(context, reader.Bytes());
      continue;
    }
    if (reader.key() == wire::Bytes(FunctionDefLibrary::kGradientFieldNumber)) {
      const std::string_view gradient = reader.Bytes();
      context.rest().gradients.emplace(
          wire::FindBytes(gradient, proto::GradientDef::kFunctionNameFieldNumber),
          wire::FindBytes(gradient, proto::GradientDef::kGradientFuncFieldNumber));
    } else {
      reader.skip();
    }
    context.rest().library_fields.push_back(reader.LastField());
  }
}

Form CallOf(const Signature& signature, Attrs attrs, Arena& arena) {
  Form call{.op = signature.name, .attrs = attrs, .signature = &signature};
  ResolveTypes(call, arena);
  return call;
}

// Each field's place depends on the one before, so a walk over a large message would otherwise wait
// for memory once for each field.
class ReadAhead {
 public:
  explicit ReadAhead(std::string_view message) : message_(message) {}

  void Of(const wire::Reader& reader) {
    constexpr size_t kLine = 64;
    constexpr size_t kDistance = 2048;
    const size_t at = reader.position() - message_.data();
    const size_t end = std::min(at + kDistance, message_.size());
    for (next_ = std::max(next_, at); next_ < end; next_ += kLine) {
      __builtin_prefetch(&message_[next_]);
    }
  }

 private:
  std::string_view message_;
  size_t next_ = 0;
};

// Reads all but the nodes and the functions' bodies, and returns the number of nodes.
size_t ReadOutline(Context& context, std::string_view bytes) {
  size_t num_nodes = 0;
  ReadAhead ahead(bytes);
  for (wire::Reader reader(bytes); reader.Next(); ahead.Of(reader)) {
    if (reader.key() == wire::Bytes(GraphDef::kNodeFieldNumber)) {
      reader.skip();
      ++num_nodes;
    } else if (reader.key() == wire::Bytes(GraphDef::kLibraryFieldNumber)) {
      DeclareLibrary(context, reader.Bytes());
    } else if (reader.key() == wire::Bytes(GraphDef::kVersionsFieldNumber)) {
      context.rest().producer = static_cast<int>(
          wire::FindInteger(reader.Bytes(), proto::VersionDef::kProducerFieldNumber));
      context.rest().graph_fields.push_back(reader.LastField());
    } else {
      context.rest().graph_fields.push_back(reader.SkipField());
    }
  }
  return num_nodes;
}

template <typename Visit>
void ForEachNodeDef(std::string_view graph_def, const Visit& visit) {
  ReadAhead ahead(graph_def);
  NodeFields fields;
  for (wire::Reader reader(graph_def); reader.Next(); ahead.Of(reader)) {
    if (reader.key() == wire::Bytes(GraphDef::kNodeFieldNumber)) {
      fields.Read(reader.Bytes());
      visit(fields);
    } else {
      reader.skip();
    }
  }
}

void ReadNodes(Graph& graph, std::string_view graph_def) {
  FormCache forms;
  BodyReader nodes(graph, GraphWire::context(graph).arena());
  ForEachNodeDef(graph_def, [&](const NodeFields& fields) {
    nodes.AddNode(fields, forms.Get(graph, fields.form));
  });
  nodes.Finish();
}

// One thread has the Context and makes the forms. The other has the tables of nodes and edges.
void ReadNodesOnTwoThreads(Graph& graph, std::string_view graph_def, size_t num_nodes) {
  const auto text = std::make_shared<Arena>();
  GraphWire::context(graph).KeepAlive(text);
  std::future<std::vector<const Form*>> made = std::async([&graph, graph_def, num_nodes] {
    std::vector<const Form*> forms;
    forms.reserve(num_nodes);
    FormCache cache;
    ForEachNodeDef(graph_def, [&](const NodeFields& fields) {
      forms.push_back(&cache.Get(graph, fields.form));
    });
    return forms;
  });
  BodyReader nodes(graph, *text);
  const Form blank{};
  ForEachNodeDef(graph_def, [&](const NodeFields& fields) { nodes.AddNode(fields, blank); });
  nodes.CatchUp();
  const std::vector<const Form*> forms = made.get();
  for (const NodeId node : graph.nodes()) graph.SetForm(node, *forms[Index(node)]);
  nodes.Finish();
}

}  // namespace

Graph DecodeGraph(std::string_view bytes, std::shared_ptr<const void> owner,
                  std::string_view op_list, bool second_thread) {
  Require(std::ssize(bytes) <= kMaxFileBytes, Cause::kLimit,
          "the graph is larger than the 2 GB that a protocol buffer can hold");
  Graph graph;
  Context& context = GraphWire::context(graph);
  context.KeepAlive(std::move(owner));
  wire::Parsing("an OpList", [&] { context.AddSignatures(graph.Keep(op_list)); });
  wire::Parsing("a GraphDef", [&] {
    // With room for what passes add, since growing would copy the tables. The bound keeps a file
    // of empty nodes from claiming much memory.
    const size_t num_nodes = std::min(ReadOutline(context, bytes), bytes.size() / 32);
    graph.Reserve(num_nodes + (num_nodes / 4), num_nodes * 5 / 2);

    constexpr size_t kWorthAThread = 2000;  // A millisecond's work; starting takes a tenth.
    if (second_thread && num_nodes >= kWorthAThread) {
      ReadNodesOnTwoThreads(graph, bytes, num_nodes);
    } else {
      ReadNodes(graph, bytes);
    }
  });
  return graph;
}

void ReadFunctionBody(LibraryEntry& entry, FormCache& forms) {
  Function& function = entry.function;
  try {
    Require(entry.signature->attrs.empty(), "it takes attributes, which were not bound");
    const Form call = CallOf(*entry.signature, {}, GraphWire::context(function.body).arena());
    wire::Parsing("a FunctionDef",
                  [&] { FunctionReader(entry, call, forms).Read(entry.original); });
  } catch (const Error& error) {
    const Diagnostic& first = error.diagnostics().front();
    entry.problem =
        first.node.empty() ? first.message : Format("{}: {}", first.node, first.message);
    entry.past_limit = first.cause == Cause::kLimit;
    function.arguments.clear();
    function.results.clear();
    function.control_results.clear();
    GraphWire::Clear(function.body);
  }
}

const Function& InstantiateFunction(Graph& graph, std::string_view name, Attrs bindings) {
  Context& context = GraphWire::context(graph);
  const LibraryEntry& general = *context.FindEntry(name);
  std::vector<const Attr*> attrs(bindings.begin(), bindings.end());
  for (const Signature::AttrRule& rule : general.signature->attrs) {
    if (rule.fallback != nullptr) attrs.push_back(rule.fallback);
  }
  const Form call = CallOf(*general.signature, attrs, context.arena());
  LibraryEntry& special = context.AddEntry(context.UniqueFunctionName(name));
  FormCache forms(attrs);
  wire::Parsing("a FunctionDef",
                [&] { FunctionReader(special, call, forms).Read(general.original); });
  return special.function;
}

}  // namespace trestle

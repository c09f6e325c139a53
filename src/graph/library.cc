// The members of Graph and Function that concern the function library.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "graph/context.h"
#include "trestle/graph/graph.h"

namespace trestle {
namespace {

// TensorFlow wants [a-z][a-z0-9_]* in a signature.
std::string SignatureName(std::string_view name) {
  std::string valid(name);
  for (char& letter : valid)
    letter = absl::ascii_isalnum(letter) ? absl::ascii_tolower(letter) : '_';
  return !valid.empty() && absl::ascii_isalpha(valid.front()) ? valid : "a" + valid;
}

}  // namespace

const Function* Graph::FindFunction(std::string_view name) const {
  LibraryEntry* entry = context_->FindEntry(name);
  return entry == nullptr ? nullptr : &context_->WithBody(*entry);
}

const Function& Graph::GetFunction(std::string_view name) const {
  LibraryEntry* entry = context_->FindEntry(name);
  if (entry == nullptr) Fail("function {} is not in the library", name);
  const Function& function = context_->WithBody(*entry);
  Require(entry->problem.empty(), entry->past_limit ? Cause::kLimit : Cause::kInvalid,
          "function {} cannot be used: {}", name, entry->problem);
  return function;
}

Function& Graph::EditFunction(std::string_view name) {
  LibraryEntry& entry = *context_->FindEntry(GetFunction(name).name);
  context_->BeforeChanging(entry);
  entry.original = {};
  entry.signature = nullptr;
  return entry.function;
}

Function& Graph::AddFunction(std::string_view name) {
  return context_->AddEntry(context_->UniqueFunctionName(name)).function;
}

Function& Graph::CopyFunction(const Function& original, std::string_view name) {
  const LibraryEntry& entry = *context_->FindEntry(GetFunction(original.name).name);
  return context_->CopyEntry(entry, context_->UniqueFunctionName(name)).function;
}

void Graph::RemoveFunction(std::string_view name) { context_->RemoveEntry(name); }

std::vector<const Function*> Graph::functions() const {
  std::vector<const Function*> functions;
  for (const auto& entry : context_->entries()) {
    if (entry) functions.push_back(&context_->WithBody(*entry));
  }
  return functions;
}

std::string_view Graph::GradientOf(std::string_view function) const {
  const auto found = context_->rest().gradients.find(function);
  return found == context_->rest().gradients.end() ? std::string_view() : found->second;
}

Port Function::AddArgument(std::string_view argument_name, DType type) {
  arguments.push_back(
      body.AddNode(SignatureName(argument_name), "_Arg", {}, {{"T", AttrValue::Type(type)}}));
  stateful = stateful || type == DType::kResource;
  return {arguments.back(), 0};
}

NodeId Function::AddResult(std::string_view result_name, Port value, DType type) {
  // The node's name is unique in the body, and so the result's is in the signature.
  const NodeId node =
      body.AddNode(SignatureName(result_name), "_Retval", {value}, {{"T", AttrValue::Type(type)}});
  results.push_back({body[node].name(), node});
  return node;
}

void Function::AddControlResult(NodeId node) {
  control_results.push_back({body[node].name(), node});
  stateful = true;
}

}  // namespace trestle

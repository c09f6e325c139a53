#include "passes/outside/shape_function.h"

#include <vector>

#include "passes/edit.h"
#include "passes/outside/channels.h"

namespace trestle::outside {

const Function& AddShapeFunction(Function& host, NodeId send,
                                 const absl::flat_hash_map<NodeId, Shape>& arguments) {
  Graph& source = host.body;
  Function& function = source.AddFunction(
      Format("outside_compilation_shape_inference_{}", source[send].attr("key").string()));
  function.stateful = true;
  Graph& body = function.body;
  const auto add_placeholder = [&](std::string_view name, DType type, const Shape& shape) {
    return body.AddNode(name, "Placeholder", {},
                        {{"dtype", AttrValue::Type(type)}, {"shape", AttrValue::OfShape(shape)}});
  };
  absl::flat_hash_map<NodeId, NodeId> copies;
  std::vector<NodeId> pending;
  const auto copy_of = [&](NodeId node) {
    const auto [entry, is_new] = copies.try_emplace(node);
    if (!is_new) return entry->second;
    if (const auto argument = arguments.find(node); argument != arguments.end()) {
      return entry->second = add_placeholder(source[node].name(), source[node].output_type(0),
                                             argument->second);
    }
    pending.push_back(node);
    return entry->second = body.CopyNode(source, node);
  };
  function.AddControlResult(copy_of(send));
  while (!pending.empty()) {
    const NodeId node = pending.back();
    pending.pop_back();
    const Form& form = source[node].form();
    std::vector<Port> inputs = DataInputs(source, node);
    // The compiler knows only the transfers that have their ordinal as an attribute.
    if (IsHostReceive(form) || IsHostSend(form)) {
      inputs.pop_back();
      std::vector<const Attr*> attrs(form.attrs.begin(), form.attrs.end());
      attrs.push_back(&body.MakeAttr("device_ordinal", AttrValue::Int(0)));
      body.SetForm(copies[node],
                   body.MakeForm(IsHostSend(form) ? "_XlaSendFromHost" : "_XlaRecvAtHost", attrs));
    }
    for (Port& input : inputs) input.node = copy_of(input.node);
    body.SetInputs(copies[node], inputs);
  }
  return function;
}

}  // namespace trestle::outside

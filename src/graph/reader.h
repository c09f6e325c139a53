#pragma once

#include <memory>
#include <string_view>

#include "trestle/graph/graph.h"

namespace trestle {

class FormCache;
struct LibraryEntry;

// A function that cannot be read is an error only once it is used, and is written back as it was.
void ReadFunctionBody(LibraryEntry& entry, FormCache& forms);

// Links a serialized GraphDef, which `owner` keeps alive, into a graph. Throws.
Graph DecodeGraph(std::string_view bytes, std::shared_ptr<const void> owner,
                  std::string_view op_list, bool second_thread);

// Adds a copy of a function that takes attributes, with `bindings` in place of its placeholders.
const Function& InstantiateFunction(Graph& graph, std::string_view name, Attrs bindings);

}  // namespace trestle

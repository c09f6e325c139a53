// What nodes do to resource variables, and which handles lead to the same one.
#pragma once

#include <string>

#include "trestle/graph/graph.h"
#include "trestle/ops/registry.h"

namespace trestle {

// A cluster does all its reads first and all its writes last, so no path inside one may lead from a
// node that writes to a node that reads, whichever variables they touch.
struct ResourceUse {
  bool reads = false;
  bool writes = false;
};
// Both, for a node that takes a handle and whose op does not say.
ResourceUse ResourceUseOf(const Form& form, const OpRegistry& ops);

// Where a handle comes from, behind the nodes that only pass it on.
Port HandleOrigin(const Graph& graph, Port handle);
// Equal for handles that are known to lead to one variable.
std::string VariableKey(const Graph& graph, Port handle);

}  // namespace trestle

// Turns V1 control flow into If and While.
#pragma once

#include <string_view>

#include "trestle/graph/graph.h"

namespace trestle {

// Switch, Merge, Enter and their kin.
bool IsV1ControlFlow(std::string_view op);

// Whether there is a Switch, a Merge or an Enter; with `marker`, one that has that attribute.
// Does not look into functions.
bool HasV1ControlFlow(const Graph& graph, std::string_view marker = {});

// Each loop frame becomes a While, and each conditional an If, with new library functions as their
// bodies. An Exit or a conditional's Merge keeps its id and its name, as an Identity of the result.
// The nodes inside are removed, and so is whatever would be dead on some runs, having no Merge;
// colocation groups may still name them.
//
// With `marker`, only the loops and conditionals that have that attribute are converted. An If or a
// While takes over the cluster and the host group that its Switch and Merge nodes share.
// `graph` may be the body of a function. Throws if the control flow is not well nested, and may
// then leave the graph half changed.
void Functionalize(Graph& graph, std::string_view marker = {});

}  // namespace trestle

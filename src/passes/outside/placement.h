// The steps that decide which side each node of a cluster runs on.
#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "passes/outside/region.h"

namespace trestle::outside {

// Hears of each node that a step sends to the host.
using OnMoved = absl::FunctionRef<void(const Graph& body, NodeId node, std::string_view reason)>;

// Replaces each If or Case whose choice is known by a call, drops each Assert and CheckNumerics
// that is known to pass, and sends the others to the host.
void SettleChecks(Region& root, Traits& traits, absl::Span<const ShapeFact> arguments,
                  OnMoved moved);

// Sends the nodes that the device cannot run to the host. Unless `soft`, returns them instead.
std::vector<Diagnostic> PlaceUnsupported(Region& root, Traits& traits, bool soft, OnMoved moved);

// How much is known of a tensor's shape.
enum class Extent : uint8_t {
  kStatic,
  kFromArguments,  // It is known once the shapes of the cluster's arguments are.
  kFromData,
};

// Sends to the host whatever must follow the nodes that are there, so that all else can cross:
//   - the producer and the consumers of a string or a handle that a host node touches;
//   - the consumers of a host value whose shape depends on data.
// Both go through branches and loops, and may reach the root's own arguments and results. A small
// integer that would cross, and is known, becomes a constant instead.
// Leaves `shapes` and `device_arguments` set, and returns the extents of the root's tensors.
PortTable<Extent> CompletePlacement(Region& root, Traits& traits,
                                    absl::Span<const ShapeFact> arguments, OnMoved moved);

// Whether the tensor is made on the host.
bool MadeOnHost(Region& region, Traits& traits, Port port);

}  // namespace trestle::outside

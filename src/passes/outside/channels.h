// The ops by which a device function and its host function exchange values.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "trestle/graph/graph.h"

namespace trestle::outside {

// On each device node that is or holds a transfer: its own token, and the ones that it waits for.
// The host's half of a branch or a loop has the first too, with the name of the device's half.
inline constexpr std::string_view kTokenAttr = "_xla_original_oc_node_name";
inline constexpr std::string_view kTokenInputsAttr = "_xla_token_input_nodes";
inline constexpr std::string_view kFirstToken = "_xla_token_arg_node";
inline constexpr std::string_view kHasHostTransferAttr = "_xla_has_host_transfer";

inline std::string ChannelName(std::string_view key, bool to_host, size_t index) {
  return Format("{}_{}_{}", key, to_host ? "dtoh" : "htod", index);
}

// Adds the function from which a TPU's compiler learns the shapes that `send`, a node of `host`,
// returns to the device. `arguments` has the shapes of the arguments of `host`.
const Function& AddShapeFunction(Function& host, NodeId send,
                                 const absl::flat_hash_map<NodeId, Shape>& arguments);

// Throws unless the two functions, and those that they run, can always finish together:
//   - each channel has one sender and one receiver, of one type, in bodies that mirror each other;
//   - every transfer is needed by its function's results or control results;
//   - tokens and edges allow the device just one order of transfers, and in that order the host
//     never needs a value that the device sends later.
// `host` is null if there is none.
void VerifyChannels(const Function& device, const Function* host);

}  // namespace trestle::outside

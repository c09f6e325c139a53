// The ops by which a device function and its host function exchange values.
#pragma once

#include <string>
#include <string_view>

#include "base/attribute_names.h"
#include "trestle/graph/graph.h"

namespace trestle::outside {

// On each device node that is or holds a transfer: its own token.
// The host's half of a branch or a loop has it too, with the name of the device's half.
inline constexpr std::string_view kTokenAttr = "_xla_original_oc_node_name";
inline constexpr std::string_view kFirstToken = "_xla_token_arg_node";
inline constexpr std::string_view kHasHostTransferAttr = "_xla_has_host_transfer";

inline bool IsHostReceive(const Form& form) { return form.op.starts_with("_XlaRecvAtHost"); }
inline bool IsHostSend(const Form& form) { return form.op.starts_with("_XlaSendFromHost"); }

inline std::string ChannelName(std::string_view key, bool to_host, size_t index) {
  return Format("{}_{}_{}", key, to_host ? "dtoh" : "htod", index);
}

// Throws unless the two functions, and those that they run, can always finish together:
//   - each channel has one sender and one receiver, of one type, in bodies that mirror each other;
//   - every transfer is needed by its function's results or control results;
//   - tokens and edges allow the device just one order of transfers, and in that order the host
//     never needs a value that the device sends later.
// `host` is null if there is none.
void VerifyChannels(const Function& device, const Function* host);

}  // namespace trestle::outside

#pragma once

#include <string>
#include <string_view>

#include "trestle/hlo.pb.h"  // IWYU pragma: export
#include "trestle/ops/op.h"

namespace trestle::ops {

// The XLA message that a string attribute holds.
template <typename Message>
Message MessageIn(const Op& op, std::string_view key) {
  Message message;
  Require(message.ParseFromString(std::string(op.attr(key).string())),
          "the attribute {} is not a serialized {}", key,
          std::string(Message::descriptor()->name()));
  return message;
}

}  // namespace trestle::ops

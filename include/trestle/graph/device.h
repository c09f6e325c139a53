#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trestle {

// A device name, of which any part may be left open.
struct DeviceName {
  std::string job;
  std::optional<int> replica;
  std::optional<int> task;
  std::string type;
  std::optional<int> id;

  // Takes "/job:a/replica:0/task:1/device:TPU:2", any subset of those parts, "*" for a number,
  // and the short forms "/cpu:0" and "CPU:0". Throws on anything else.
  static DeviceName Parse(std::string_view text);

  // Whether no part that both give differs.
  bool CompatibleWith(const DeviceName& other) const;
  // This name, with its open parts taken from `other`.
  DeviceName FilledFrom(const DeviceName& other) const;

  auto operator<=>(const DeviceName&) const = default;
};

std::string ToString(const DeviceName& name);

}  // namespace trestle

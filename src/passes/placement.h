#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trestle/graph/device.h"
#include "trestle/graph/graph.h"
#include "trestle/graph/tables.h"
#include "trestle/ops/target.h"

namespace trestle {

// Foresees where TensorFlow's placer will put a node: on the device that it asks for, else on that
// of its variables, and on a GPU if that leaves the choice.
class Placement {
 public:
  struct Site {
    uint32_t device = 0;           // The same for nodes on one device.
    std::optional<Target> target;  // None unless it is a CPU or a GPU that the session has.
  };

  // Without devices, any device exists, and the CPU is preferred.
  explicit Placement(absl::Span<const std::string> devices);

  // Throws if a device's name is malformed.
  Site SiteOf(const Graph& graph, NodeId node);

 private:
  Site Resolve(const Form& form);

  std::vector<DeviceName> devices_;  // By preference.
  bool is_open_;
  FormTable<Site> sites_;
};

}  // namespace trestle

#include "passes/placement.h"

#include <algorithm>

#include "analysis/resources.h"

namespace trestle {

Placement::Placement(absl::Span<const std::string> devices) : is_open_(devices.empty()) {
  for (const std::string& device : devices) devices_.push_back(DeviceName::Parse(device));
  if (is_open_)
    devices_.push_back(DeviceName::Parse("/job:localhost/replica:0/task:0/device:CPU:0"));
  std::ranges::stable_sort(devices_, {}, [](const DeviceName& device) {
    return std::pair(device.type != "GPU", device.type != "CPU");
  });
}

Placement::Site Placement::Resolve(const Form& form) {
  const DeviceName wanted = DeviceName::Parse(form.device);
  auto found = std::ranges::find_if(
      devices_, [&](const DeviceName& device) { return device.CompatibleWith(wanted); });
  if (found == devices_.end()) {
    if (!is_open_) return {};
    found = devices_.insert(found, wanted.FilledFrom(devices_.front()));
  }
  // A short name in the list, such as "CPU:0", fits the devices of many tasks.
  const DeviceName full = wanted.FilledFrom(*found);
  const bool is_elsewhere =
      full.task > 0 || full.replica > 0 || (!full.job.empty() && full.job != "localhost");
  if (full != *found && is_elsewhere) {
    found = std::ranges::find(devices_, full);
    if (found == devices_.end()) found = devices_.insert(found, full);
  }
  Site site{.device = static_cast<uint32_t>(found - devices_.begin())};
  if (found->type == "CPU" || found->type == "GPU") site.target = ParseTarget(found->type);
  return site;
}

Placement::Site Placement::SiteOf(const Graph& graph, NodeId node) {
  const Form* form = &graph[node].form();
  const absl::Span<const DType> types = form->input_types;
  const int count = std::min<int>(graph[node].num_inputs(), static_cast<int>(types.size()));
  for (int i = 0; i < count && form->device.empty(); ++i) {
    if (types[i] != DType::kResource) continue;
    form = &graph[HandleOrigin(graph, graph.input(node, i)).node].form();
  }
  return sites_.Get(*form, [&](const Form& placed) { return Resolve(placed); });
}

}  // namespace trestle

#include <string>

#include "base/text_format.h"
#include "trestle/base/status.h"
#include "trestle/compile.h"
#include "trestle/config.pb.h"

namespace trestle {
namespace {

std::string TensorName(const proto::TensorId& id) {
  return id.output_index() == 0 ? id.node_name()
                                : Format("{}:{}", id.node_name(), id.output_index());
}

template <typename Entry>
Shape ShapeOf(const Entry& entry) {
  if (!entry.has_shape() || entry.shape().unknown_rank()) return {};
  Dims dims = Shape::OfRank(entry.shape().dim_size()).dims();
  for (int axis = 0; axis < entry.shape().dim_size(); ++axis) {
    dims[axis] = entry.shape().dim(axis).size();
    Require(dims[axis] >= kUnknown, "a shape has the size {}", dims[axis]);
  }
  return dims;
}

}  // namespace

absl::StatusOr<Interface> ParseInterface(std::string_view text) {
  return Guarded([&] {
    proto::Config config;
    ParseText(text, "a tf2xla.Config", config);
    Interface interface;
    for (const proto::Feed& feed : config.feed()) {
      interface.feeds.push_back(
          {TensorName(feed.id()), ShapeOf(feed), DTypeFromNumber(feed.type())});
    }
    for (const proto::Fetch& fetch : config.fetch())
      interface.fetches.push_back(TensorName(fetch.id()));
    for (const proto::Variable& variable : config.variable()) {
      interface.variables.push_back({variable.node_name(), ShapeOf(variable),
                                     DTypeFromNumber(variable.type()), variable.readonly()});
    }
    return interface;
  });
}

}  // namespace trestle

#include "hlo/sharding.h"

#include "absl/strings/str_join.h"
#include "hlo/types.h"
#include "trestle/base/error.h"
#include "trestle/hlo.pb.h"

namespace trestle::hlo {
namespace {

using proto::OpSharding;

std::string KindText(int kind) {
  switch (kind) {
    case OpSharding::MANUAL:
      return "manual";
    case OpSharding::UNKNOWN:
      return "unknown";
    default:
      return "replicated";
  }
}

template <typename Items, typename Spell>
std::string List(const Items& items, Spell spell) {
  return absl::StrJoin(items, ", ",
                       [&](std::string* out, const auto& item) { *out += spell(item); });
}

std::string TilingText(const OpSharding& sharding) {
  std::string text =
      Format("devices=[{}]{}", absl::StrJoin(sharding.tile_assignment_dimensions(), ","),
             absl::StrJoin(sharding.tile_assignment_devices(), ","));
  if (!sharding.iota_reshape_dims().empty()) {
    text += Format("<=[{}]", absl::StrJoin(sharding.iota_reshape_dims(), ","));
  }
  if (sharding.iota_transpose_perm_size() > 1) {
    text += Format("T({})", absl::StrJoin(sharding.iota_transpose_perm(), ","));
  }
  if (sharding.replicate_on_last_tile_dim()) text += " last_tile_dim_replicate";
  if (!sharding.last_tile_dims().empty()) {
    text += Format(" last_tile_dims={{{}}}", List(sharding.last_tile_dims(), KindText));
  }
  return text;
}

std::string Text(const OpSharding& sharding) {
  switch (sharding.type()) {
    case OpSharding::TUPLE:
      return Format("{{{}}}", List(sharding.tuple_shardings(), Text));
    case OpSharding::MAXIMAL:
      return Format("{{maximal device={}}}",
                    absl::StrJoin(sharding.tile_assignment_devices(), ","));
    case OpSharding::OTHER:
      return Format("{{{}}}", TilingText(sharding));
    default:
      return Format("{{{}}}", KindText(sharding.type()));
  }
}

}  // namespace

std::string PinnedSharding(const Type& type, int64_t core) {
  OpSharding leaf;
  leaf.set_type(OpSharding::MAXIMAL);
  leaf.add_tile_assignment_dimensions(1);
  leaf.add_tile_assignment_devices(core);
  if (type.kind != Type::Kind::kTuple) return leaf.SerializeAsString();
  OpSharding tuple;
  tuple.set_type(OpSharding::TUPLE);
  for (int64_t i = LeafCount(type); i > 0; --i) *tuple.add_tuple_shardings() = leaf;
  return tuple.SerializeAsString();
}

std::string TupleSharding(absl::Span<const std::string> parts) {
  OpSharding tuple;
  tuple.set_type(OpSharding::TUPLE);
  for (const std::string& part : parts) {
    Require(tuple.add_tuple_shardings()->ParseFromString(part), "a sharding is not an OpSharding");
  }
  return tuple.SerializeAsString();
}

std::string ShardingText(std::string_view sharding) {
  OpSharding parsed;
  return parsed.ParseFromString(std::string(sharding)) ? Text(parsed) : "{unknown}";
}

}  // namespace trestle::hlo

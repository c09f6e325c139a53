// Ops that say how an array is spread over cores, and that cut it into tiles.
#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "base/attribute_names.h"
#include "ops/array/geometry.h"
#include "ops/prelude.h"
#include "ops/xla/message.h"

namespace trestle::ops {
namespace {

using proto::OpSharding;

// ---- Annotations for XLA's partitioner.

Value Annotated(Lowering& op, std::string_view target, Value x, Ints dims,
                std::string_view sharding) {
  const Ints open = op.attr("unspecified_dims").integers();
  const std::string config =
      open.empty() ? "" : Format("unspecified_dims=[{}]", absl::StrJoin(open, ","));
  const Value call =
      CustomCall(target, {x}, op.builder().ArrayType(x.type(), dims), {.config = config});
  op.builder().SetSharding(call, sharding);
  return call;
}

OpSharding ShardingIn(const Op& op, std::string_view key, int rank) {
  auto sharding = MessageIn<OpSharding>(op, key);
  const auto& tiles = sharding.tile_assignment_dimensions();
  if (sharding.type() == OpSharding::OTHER) {
    const int tiled = tiles.size() - sharding.last_tile_dims_size() -
                      (sharding.replicate_on_last_tile_dim() ? 1 : 0);
    Require(rank < 0 || tiled == rank, "{} tiles {} axes, but the array has {}", key, tiled, rank);
    Require(std::ranges::all_of(tiles, [](int64_t count) { return count > 0; }) &&
                (!sharding.iota_reshape_dims().empty() ||
                 Product(tiles) == sharding.tile_assignment_devices_size()),
            "{} does not have one device for each tile", key);
  }
  return sharding;
}

Results LowerSharding(Lowering& op) {
  const Value x = op.input(0);
  const bool is_marked = op.find_attr(kShardingAttr) != nullptr;
  const std::string_view key = is_marked ? kShardingAttr : "sharding";
  if (!is_marked && op.attr(key).string().empty()) return x;
  ShardingIn(op, key, x.rank());
  return Annotated(op, "Sharding", x, x.dims(), op.attr(key).string());
}

// The sharding inside a manually partitioned region: of all axes, or only of the axis `dim`, whose
// tiles then become a last, manual group.
std::string ManualSharding(Lowering& op) {
  const OpSharding outside = ShardingIn(op, "manual_sharding", op.shape(0).rank());
  const int64_t dim = op.attr("dim").integer();
  OpSharding manual;
  manual.set_type(OpSharding::MANUAL);
  if (dim < 0 || outside.type() != OpSharding::OTHER) return manual.SerializeAsString();

  Require(outside.iota_reshape_dims().empty(), Cause::kUnsupported,
          "with dim set, manual_sharding must list its devices");
  const int axis = NormalizeAxis(dim, op.shape(0).rank());
  const Ints tiles = outside.tile_assignment_dimensions();
  const int64_t group = tiles[axis];
  const int64_t inner = Product(tiles.subspan(axis + 1));
  manual.set_type(OpSharding::OTHER);
  for (const int64_t count :
       Joined(tiles.first(axis), {1}, Joined(tiles.subspan(axis + 1), {group}))) {
    manual.add_tile_assignment_dimensions(count);
  }
  for (int64_t i = 0; i < outside.tile_assignment_devices_size(); ++i) {
    const int64_t place = i / group;
    const int64_t source = ((((place / inner) * group) + (i % group)) * inner) + (place % inner);
    manual.add_tile_assignment_devices(outside.tile_assignment_devices(static_cast<int>(source)));
  }
  *manual.mutable_last_tile_dims() = outside.last_tile_dims();
  if (outside.replicate_on_last_tile_dim()) manual.add_last_tile_dims(OpSharding::REPLICATED);
  manual.add_last_tile_dims(OpSharding::MANUAL);
  return manual.SerializeAsString();
}

Shapes ShardShape(Op& op) {
  const Shape& full = op.shape(0);
  const OpSharding sharding = ShardingIn(op, "manual_sharding", full.rank());
  if (!full.has_rank() || sharding.type() != OpSharding::OTHER) return full;
  const int64_t only = op.attr("dim").integer();
  Dims dims = full.dims();
  for (int a = 0; a < full.rank(); ++a) {
    if (dims[a] != kUnknown && (only < 0 || only == a))
      dims[a] = CeilDiv(dims[a], sharding.tile_assignment_dimensions(a));
  }
  return dims;
}

Results LowerFullToShard(Lowering& op) {
  const Value x = op.input(0);
  const Value full = Annotated(op, "Sharding", x, x.dims(), op.attr("manual_sharding").string());
  return Annotated(op, "SPMDFullToShardShape", full, op.output_dims(), ManualSharding(op));
}

Results LowerShardToFull(Lowering& op) {
  const Value x = op.input(0);
  const Value shard = Annotated(op, "Sharding", x, x.dims(), ManualSharding(op));
  return Annotated(op, "SPMDShardToFullShape", shard, op.output_dims(),
                   op.attr("manual_sharding").string());
}

// ---- Tiles, in row-major order. The whole is padded at its far edges to fill them.

struct Tiling {
  Tiling(const Op& op, std::string_view key)
      : counts(op.attr(key).integers()), padding(Joined(op.attr("paddings").integers(), {})) {
    if (padding.empty()) padding.resize(counts.size());
    Require(padding.size() == counts.size() &&
                std::ranges::all_of(padding, [](int64_t size) { return size >= 0; }),
            "paddings is {}, but needs a size for each of {} axes", padding, counts.size());
    Require(std::ranges::all_of(counts, [](int64_t count) { return count > 0; }) &&
                Product(counts) == op.attr("N").integer(),
            "{} is {}, which does not make {} tiles", key, counts, op.attr("N").integer());
  }
  int rank() const { return static_cast<int>(counts.size()); }

  Ints counts;
  Dims padding;
};

Shapes SplitShapes(Op& op) {
  const Tiling tiling(op, "num_splits");
  Dims dims =
      Merge(op.type(0) == kResource ? op.held_shape(0) : op.shape(0), Shape::OfRank(tiling.rank()))
          .dims();
  for (int a = 0; a < tiling.rank(); ++a)
    dims[a] = DivideSize(AddSizes(dims[a], tiling.padding[a]), tiling.counts[a]);
  return Shapes(op.num_outputs(), dims);
}

Results SplitIntoTiles(Lowering& op, Value whole) {
  Require(whole.type() == StorageType(op.output_type()), "the variable holds {}, not {}",
          whole.type(), op.output_type());
  const Tiling tiling(op, "num_splits");
  const Dims& tile = op.output_dims();
  const Value padded = Pad(whole, 0, Dims(tile.size(), 0), tiling.padding);
  Results tiles;
  for (int64_t i = 0; i < op.num_outputs(); ++i) {
    Dims starts = tile;
    Dims limits = tile;
    for (int64_t a = tiling.rank() - 1, rest = i; a >= 0; rest /= tiling.counts[a--]) {
      starts[a] *= rest % tiling.counts[a];
      limits[a] += starts[a];
    }
    tiles.emplace_back(Slice(padded, starts, limits));
  }
  return tiles;
}

Dims WholeDims(Op& op, int first_tile) {
  const Tiling tiling(op, "num_concats");
  Shape tile = Shape::OfRank(tiling.rank());
  for (int i = first_tile; i < op.num_inputs(); ++i) tile = Merge(tile, op.shape(i));
  Dims dims = tile.dims();
  for (int a = 0; a < tiling.rank(); ++a)
    dims[a] = ReduceSize(MultiplySizes(dims[a], tiling.counts[a]), tiling.padding[a]);
  return dims;
}

Value JoinTiles(Lowering& op, int first_tile) {
  const Tiling tiling(op, "num_concats");
  Values parts = op.inputs(first_tile, op.num_inputs() - first_tile);
  for (int axis = tiling.rank() - 1; axis >= 0; --axis) {
    const size_t count = tiling.counts[axis];
    Values joined;
    for (size_t i = 0; i < parts.size(); i += count)
      joined.push_back(Concat(ValueSpan(parts).subspan(i, count), axis));
    parts = joined;
  }
  return Slice(parts[0], Dims(tiling.rank(), 0), WholeDims(op, first_tile));
}

constexpr OpSpec kOps[] = {
    {.name = "XlaSharding", .tier = kFallback, .shape = SameAsInput<0>, .lower = LowerSharding},
    {.name = "XlaSpmdFullToShardShape",
     .tier = kFallback,
     .shape = ShardShape,
     .lower = LowerFullToShard},
    {.name = "XlaSpmdShardToFullShape",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes { return op.attr("full_shape").shape(); },
     .lower = LowerShardToFull},
    {.name = "XlaSplitND",
     .tier = kFallback,
     .shape = SplitShapes,
     .lower = [](Lowering& op) { return SplitIntoTiles(op, op.input(0)); }},
    {.name = "ReadVariableXlaSplitND",
     .tier = kFallback,
     .traits = kReadsResource,
     .shape = SplitShapes,
     .lower = [](Lowering& op) { return SplitIntoTiles(op, op.Read(0)); }},
    {.name = "XlaConcatND",
     .tier = kFallback,
     .shape = [](Op& op) -> Shapes { return WholeDims(op, 0); },
     .lower = [](Lowering& op) -> Results { return JoinTiles(op, 0); }},
    {.name = "AssignVariableXlaConcatND",
     .tier = kFallback,
     .traits = kWritesResource,
     .shape = [](Op& op) -> Shapes {
       WholeDims(op, 1);
       return {};
     },
     .lower = [](Lowering& op) -> Results {
       op.Write(0, JoinTiles(op, 1));
       return {};
     }},
};

}  // namespace

OpFamily ShardingOps() { return kOps; }

}  // namespace trestle::ops

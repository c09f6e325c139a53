#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/wire_builder.h"
#include "passes/markers.h"
#include "passes/tpu/cluster.h"
#include "trestle/hlo.pb.h"

namespace trestle::tpu {
namespace {

using proto::OpSharding;

// The type is spelled out, as an empty string would mean no sharding at all.
constexpr std::string_view kReplicated("\x08\x00", 2);

// The usual shardings do without the message class, whose first use takes half a millisecond.
std::string OnCore(int64_t core) {
  std::string bytes;
  protozero::pbf_writer sharding(bytes);
  sharding.add_enum(OpSharding::kTypeFieldNumber, OpSharding::MAXIMAL);
  wire::AddInts(sharding, OpSharding::kTileAssignmentDimensionsFieldNumber, {1});
  wire::AddInts(sharding, OpSharding::kTileAssignmentDevicesFieldNumber, {core});
  return bytes;
}

// The cores in the order of the tiles. The short form is an iota, reshaped and transposed.
Dims TileOwners(const OpSharding& sharding, int cores) {
  if (sharding.iota_reshape_dims().empty()) {
    return {sharding.tile_assignment_devices().begin(), sharding.tile_assignment_devices().end()};
  }
  const Dims sizes(sharding.iota_reshape_dims().begin(), sharding.iota_reshape_dims().end());
  const Dims order(sharding.iota_transpose_perm().begin(), sharding.iota_transpose_perm().end());
  Require(std::ranges::min(sizes) > 0 && Product(sizes) == cores && order.size() == sizes.size() &&
              IsPermutation(order),
          "the sharding's iota of {}, transposed by {}, does not cover {} cores", sizes, order,
          cores);
  Dims owners = {0};
  for (const int64_t axis : order) {
    const int64_t stride = Product(Ints(sizes).subspan(axis + 1));
    Dims longer;
    for (const int64_t owner : owners) {
      for (int64_t i = 0; i < sizes[axis]; ++i) longer.push_back(owner + (i * stride));
    }
    owners = std::move(longer);
  }
  return owners;
}

Sharding Decode(std::string_view bytes, int cores) {
  if (bytes == kReplicated) return {std::string(bytes), {}, std::vector<int>(cores, 0)};
  if (cores == 1 && bytes == OnCore(0)) return {std::string(bytes), {}, {0}};
  OpSharding parsed;
  Require(parsed.ParseFromString(std::string(bytes)), "the sharding is not an OpSharding");
  if (parsed.type() == OpSharding::REPLICATED) return Decode(kReplicated, cores);
  Sharding sharding{std::string(bytes), {}, std::vector<int>(cores, Sharding::kAbsent)};
  const Dims owners = TileOwners(parsed, cores);
  if (parsed.type() == OpSharding::MAXIMAL) {
    Require(owners.size() == 1 && owners[0] >= 0 && owners[0] < cores,
            "the sharding names core {}, but a replica has {}", owners, cores);
    sharding.tile_of_core[owners[0]] = 0;
    return sharding;
  }
  const auto& subgroups = parsed.last_tile_dims();
  Require(parsed.type() == OpSharding::OTHER &&
              std::ranges::count(subgroups, OpSharding::REPLICATED) == subgroups.size(),
          Cause::kUnsupported, "an argument or a result must be replicated, tiled or on one core");
  Dims& tiles = sharding.tiles;
  tiles.assign(parsed.tile_assignment_dimensions().begin(),
               parsed.tile_assignment_dimensions().end());
  const size_t repeated_axes = parsed.replicate_on_last_tile_dim() ? 1 : subgroups.size();
  Require(tiles.size() > repeated_axes && std::ranges::min(tiles) > 0 && Product(tiles) == cores &&
              std::ssize(owners) == cores && IsPermutation(owners),
          "the sharding has {} tiles on the cores {}, but a replica has {} cores", tiles, owners,
          cores);
  tiles.resize(tiles.size() - repeated_axes);
  const int64_t copies = cores / Product(tiles);
  for (int i = 0; i < cores; ++i) sharding.tile_of_core[owners[i]] = static_cast<int>(i / copies);
  return sharding;
}

// What a TPUPartitionedInput or TPUPartitionedOutput says, for a tensor of this shape.
std::string OfPartition(const Form& partition, const Shape& shape, int cores) {
  if (const auto bytes = FindText(partition.attrs, kShardingAttr)) return std::string(*bytes);
  Dims tiles;
  if (const Attr* listed = partition.find_attr("partition_dims")) {
    tiles.assign(listed->integers().begin(), listed->integers().end());
  } else if (const int64_t axis = partition.attr("partition_dim").integer(); axis != -1) {
    Require(shape.has_rank(), Cause::kDynamicShape, "a {} needs a tensor of known rank",
            partition.op);
    tiles.assign(shape.rank(), 1);
    tiles[NormalizeAxis(axis, shape.rank())] = cores;
  }
  const int64_t count = Product(tiles);
  if (count == 1) return std::string(kReplicated);
  OpSharding sharding;
  sharding.set_type(OpSharding::OTHER);
  if (count > 0 && count < cores) {
    tiles.push_back(cores / count);
    sharding.set_replicate_on_last_tile_dim(true);
  }
  for (const int64_t size : tiles) sharding.add_tile_assignment_dimensions(size);
  for (int core = 0; core < cores; ++core) sharding.add_tile_assignment_devices(core);
  return sharding.SerializeAsString();
}

class Assigner {
 public:
  explicit Assigner(Cluster& cluster)
      : cluster_(cluster), function_(*cluster.function), body_(function_.body) {}

  void Run() {
    cluster_.spmd = cluster_.option("use_spmd_for_xla_partitioning").boolean();
    if (cluster_.cores > 1) FindStated();
    const Sharding* fallback = Intern(cluster_.spmd ? std::string(kReplicated) : OnCore(0));
    for (Input& input : cluster_.inputs) {
      if (input.sharding == nullptr) input.sharding = fallback;
      if (input.variable != kNoVariable)
        cluster_.variables[input.variable].sharding = input.sharding;
    }
    for (Output& output : cluster_.outputs) {
      if (output.variable != kNoVariable &&
          cluster_.variables[output.variable].sharding != nullptr) {
        output.sharding = cluster_.variables[output.variable].sharding;
      }
      if (output.sharding == nullptr) output.sharding = fallback;
    }
  }

 private:
  void FindStated() {
    for (size_t i = 0; i < cluster_.inputs.size(); ++i) {
      Input& input = cluster_.inputs[i];
      const NodeId argument = function_.arguments[i];
      input.sharding =
          Stated(argument, input.partition, input.fact.shape, OfConsumers(argument, 0));
    }
    for (size_t i = 0; i < cluster_.outputs.size(); ++i) {
      Output& output = cluster_.outputs[i];
      const Form* partition = output.variable == kNoVariable
                                  ? output.partition
                                  : cluster_.variables[output.variable].partition;
      const NodeId producer = function_.result(i).node;
      output.sharding = Stated(producer, partition, output.shape, OfProducer(producer));
    }
    // One program for all cores cannot leave a tensor on just one of them.
    for (const auto& [bytes, sharding] : cluster_.shardings) {
      if (std::ranges::contains(sharding.tile_of_core, Sharding::kAbsent)) cluster_.spmd = false;
    }
  }

  const Sharding* Stated(NodeId node, const Form* partition, const Shape& shape,
                         std::optional<std::string> adjacent) {
    try {
      if (partition != nullptr) adjacent = OfPartition(*partition, shape, cluster_.cores);
      if (!adjacent) return nullptr;
      const Sharding* sharding = Intern(*adjacent);
      Require(sharding->tiles.empty() || !shape.has_rank() ||
                  std::ssize(sharding->tiles) == shape.rank(),
              "the sharding has the tiles {}, but the tensor has the shape {}", sharding->tiles,
              shape);
      Require(partition == nullptr || std::ranges::min(sharding->tile_of_core) != Sharding::kAbsent,
              "a {} has a piece for each core, but its sharding names just one",
              partition == nullptr ? "" : partition->op);
      return sharding;
    } catch (Error& error) {
      body_.Blame(node, error);
      throw;
    }
  }

  const Sharding* Intern(const std::string& bytes) {
    auto known = cluster_.shardings.find(bytes);
    if (known == cluster_.shardings.end()) {
      known = cluster_.shardings.emplace(bytes, Decode(bytes, cluster_.cores)).first;
    }
    return &known->second;
  }

  // The sharding of the node's one output, if the node states all of it.
  std::optional<std::string> Of(NodeId node) const {
    const Form& form = body_[node].form();
    if (form.output_types.size() != 1) return std::nullopt;
    std::optional<std::string_view> bytes = FindText(form.attrs, kShardingAttr);
    if (form.op == "XlaSharding") {
      if (!form.attr("unspecified_dims").integers().empty()) return std::nullopt;
      if (!bytes) bytes = form.attr("sharding").string();
    }
    OpSharding parsed;
    if (!bytes ||
        (parsed.ParseFromString(std::string(*bytes)) && parsed.type() >= OpSharding::MANUAL)) {
      return std::nullopt;
    }
    return std::string(*bytes);
  }

  // Without SPMD, a node may be put on a logical core by its device.
  std::optional<std::string> OfDevice(NodeId node) const {
    constexpr std::string_view kCoreDevice = "TPU_REPLICATED_CORE:";
    const std::string_view device = body_[node].device();
    const size_t at = device.find(kCoreDevice);
    if (cluster_.spmd || at == std::string_view::npos) return std::nullopt;
    int core = 0;
    std::from_chars(device.data() + at + kCoreDevice.size(), device.data() + device.size(), core);
    return OnCore(core);
  }

  bool KeepsLayout(NodeId node) const {
    const std::string_view op = body_[node].op();
    return op == "Identity" || op == "Cast" || op == "XlaSharding";
  }

  std::optional<std::string> OfConsumers(NodeId node, int depth) const {
    for (const Edge use : body_.uses(node)) {
      if (use.is_control()) continue;
      std::optional<std::string> found;
      if (KeepsLayout(use.to)) found = Of(use.to);
      if (!found && KeepsLayout(use.to) && depth < kMaxSteps)
        found = OfConsumers(use.to, depth + 1);
      if (!found) found = OfDevice(use.to);
      if (found) return found;
    }
    return std::nullopt;
  }

  std::optional<std::string> OfProducer(NodeId node) const {
    for (int step = 0; step < kMaxSteps; ++step, node = body_.input(node, 0).node) {
      if (auto found = Of(node)) return found;
      if (auto found = OfDevice(node)) return found;
      if (!KeepsLayout(node)) break;
    }
    return std::nullopt;
  }

  static constexpr int kMaxSteps = 8;

  Cluster& cluster_;
  const Function& function_;
  const Graph& body_;
};

}  // namespace

void AssignShardings(Program& /*program*/, Cluster& cluster) { Assigner(cluster).Run(); }

}  // namespace trestle::tpu

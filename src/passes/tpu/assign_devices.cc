#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/tpu/cluster.h"
#include "trestle/graph/device.h"
#include "trestle/tpu.pb.h"

namespace trestle::tpu {
namespace {

constexpr int kMeshRank = 4;  // X, Y, Z, and the core on the chip.

// Every TPU, by task and then by ordinal.
struct System {
  std::vector<Core> cores;
  int64_t tasks = 0;
};

System FindSystem(absl::Span<const std::string> names) {
  std::vector<DeviceName> devices;
  for (const std::string& name : names) devices.push_back(DeviceName::Parse(name));
  std::ranges::sort(devices);
  devices.erase(std::unique(devices.begin(), devices.end()), devices.end());
  const auto task_of = [](DeviceName name, std::string_view type) {
    name.type = type;
    name.id = 0;
    return name;
  };
  std::map<DeviceName, std::vector<DeviceName>> tpus_of;
  for (const DeviceName& device : devices) {
    if (device.type == "TPU_SYSTEM" && device.id == 0) tpus_of[task_of(device, "CPU")];
  }
  Require(!tpus_of.empty(), "the graph has a TPU cluster, but no device is a TPU_SYSTEM:0");
  for (const DeviceName& device : devices) {
    if (device.type != "TPU") continue;
    Require(device.id.has_value(), "the device {} has no number", device);
    const auto task = tpus_of.find(task_of(device, "CPU"));
    if (task != tpus_of.end()) task->second.push_back(device);
  }
  System system{.tasks = std::ssize(tpus_of)};
  const auto& [first_host, first_tpus] = *tpus_of.begin();
  for (const auto& [host, tpus] : tpus_of) {
    Require(host.job == first_host.job && host.replica == first_host.replica,
            "all TPU systems must be in one job and replica, but there are some at {} and at {}",
            first_host, host);
    Require(!tpus.empty(), "the task of {} has a TPU_SYSTEM, but no TPU", host);
    Require(tpus.size() == first_tpus.size(),
            "each task needs the same number of TPUs, but that of {} has {} and that of {} has {}",
            first_host, first_tpus.size(), host, tpus.size());
    for (const DeviceName& tpu : tpus)
      system.cores.push_back({ToString(tpu), ToString(host), *tpu.id});
  }
  return system;
}

// XLA's device id: ((z * Y + y) * X + x) * C + core.
int64_t DeviceId(Ints mesh, Ints place, std::string_view source) {
  int64_t id = 0;
  for (const int axis : {2, 1, 0, 3}) {
    Require(place[axis] >= 0 && place[axis] < mesh[axis], "{} has {}, which is outside the mesh {}",
            source, place, mesh);
    id = AddSizes(MultiplySizes(id, mesh[axis]), place[axis]);
  }
  return id;
}

void AssignByTopology(Cluster& cluster, const System& system, std::string_view bytes, Ints wanted) {
  proto::TopologyProto topology;
  Require(topology.ParseFromString(std::string(bytes)), "its topology is not a TopologyProto");
  const Dims mesh(topology.mesh_shape().begin(), topology.mesh_shape().end());
  Require(mesh.size() == kMeshRank && std::ranges::min(mesh) > 0,
          "the topology's mesh must have four positive sizes, but is {}", mesh);
  const int64_t per_task = std::ssize(system.cores) / system.tasks;
  Require(topology.num_tasks() == system.tasks && topology.num_tpu_devices_per_task() == per_task,
          "the topology has {} tasks of {} TPUs, but the devices have {} of {}",
          topology.num_tasks(), topology.num_tpu_devices_per_task(), system.tasks, per_task);
  const Dims places(topology.device_coordinates().begin(), topology.device_coordinates().end());
  Require(places.size() == system.cores.size() * kMeshRank,
          "the topology has {} coordinates for {} TPUs, and needs four for each", places.size(),
          system.cores.size());

  absl::flat_hash_map<int64_t, const Core*> by_id;
  for (size_t i = 0; i < system.cores.size(); ++i) {
    const Ints place = Ints(places).subspan(i * kMeshRank, kMeshRank);
    Require(by_id.try_emplace(DeviceId(mesh, place, "the topology"), &system.cores[i]).second,
            "the topology has two TPUs at {}", place);
  }
  Require(std::cmp_equal(wanted.size(), cluster.replicas * cluster.cores * kMeshRank),
          "device_assignment has {} numbers, but {} replicas of {} cores need four for each core",
          wanted.size(), cluster.replicas, cluster.cores);
  absl::flat_hash_set<int64_t> taken;
  for (size_t i = 0; i < wanted.size(); i += kMeshRank) {
    const Ints place = wanted.subspan(i, kMeshRank);
    const int64_t id = DeviceId(mesh, place, "device_assignment");
    Require(by_id.contains(id), "device_assignment has {}, where the topology has no TPU", place);
    Require(taken.insert(id).second, "device_assignment gives out the core at {} twice", place);
    cluster.assignment.emplace_back(*by_id[id]).id = id;
  }
  cluster.has_topology = true;
}

void Assign(Cluster& cluster, const System& system) {
  Require(cluster.option("use_tpu").boolean(), Cause::kUnsupported,
          "use_tpu is false, which only TensorFlow's own passes can do");
  cluster.compile_host = system.cores[0].host;
  const std::string_view topology = cluster.option("topology").string();
  const Ints wanted = cluster.option("device_assignment").integers();
  if (!topology.empty()) {
    AssignByTopology(cluster, system, topology, wanted);
    return;
  }
  Require(wanted.empty(), "it has a device_assignment, but no topology");
  Require(cluster.cores == 1, "{} cores for each replica need a topology", cluster.cores);
  Require(cluster.replicas == 1 || cluster.replicas == std::ssize(system.cores),
          "it has {} replicas; without a topology there is one, or one on each of the {} TPUs",
          cluster.replicas, system.cores.size());
  cluster.assignment.assign(system.cores.begin(), system.cores.begin() + cluster.replicas);
}

}  // namespace

void AssignDevices(Program& program) {
  const System system = FindSystem(program.options.devices);
  for (Cluster& cluster : program.clusters) {
    try {
      Assign(cluster, system);
    } catch (Error& error) {
      error.At((*cluster.graph)[cluster.pivot].name(), cluster.metadata->op,
               cluster.graph->function_name());
      throw;
    }
  }
}

}  // namespace trestle::tpu

#include <algorithm>
#include <cstring>
#include <protozero/pbf_writer.hpp>

#include "graph/tensor_wire.h"
#include "passes/tpu/cluster.h"
#include "trestle/graph/walk.h"
#include "trestle/tpu.pb.h"

namespace trestle::tpu {
namespace {

using Metadata = proto::TPUCompileMetadataProto;

// A hash that is the same in every process, which Abseil's are not.
class Fingerprint {
 public:
  void Add(uint64_t word) {
    state_ = (state_ ^ word) * 0x9E3779B97F4A7C15;
    state_ ^= state_ >> 29;
  }
  void Add(std::string_view bytes) {
    Add(bytes.size());
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, std::min(sizeof(word), bytes.size() - at));
      Add(word);
    }
  }
  void Add(Port port) {
    Add((uint64_t{Index(port.node)} << 32) | static_cast<uint32_t>(port.index));
  }
  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 1;
};

uint64_t FingerprintOf(const Form& form) {
  Fingerprint print;
  print.Add(form.op);
  print.Add(form.device);
  for (const Attr* attr : form.attrs) {
    print.Add(attr->key());
    print.Add(attr->bytes());
  }
  return print.value();
}

// It keys the runtime's cache of programs, so it covers all that the compiler reads.
uint64_t LibraryFingerprint(const Function& entry) {
  std::vector<const Function*> functions = ReachableFunctions(entry.body);
  functions.push_back(&entry);
  FormTable<uint64_t> forms;
  Fingerprint print;
  for (const Function* function : functions) {
    const Graph& body = function->body;
    print.Add(function->name);
    for (const NodeId node : body.nodes()) {
      print.Add(Port{node});
      print.Add(forms.Get(body[node].form(), FingerprintOf));
      for (const Edge edge : body.inputs(node)) print.Add(edge.source());
    }
    for (const NodeId argument : function->arguments) print.Add(Port{argument});
    for (const NodeId root : FunctionRoots(*function)) print.Add(Port{root});
  }
  return print.value();
}

void WriteAssignment(protozero::pbf_writer out, const Cluster& cluster) {
  using Assignment = proto::DeviceAssignmentProto;
  out.add_int32(Assignment::kReplicaCountFieldNumber, cluster.replicas);
  out.add_int32(Assignment::kComputationCountFieldNumber, cluster.cores);
  for (int core = 0; core < cluster.cores; ++core) {
    Dims ids;
    for (int replica = 0; replica < cluster.replicas; ++replica)
      ids.push_back(cluster.core(replica, core).id);
    protozero::pbf_writer(out, Assignment::kComputationDevicesFieldNumber)
        .add_packed_int64(Assignment::ComputationDevice::kReplicaDeviceIdsFieldNumber, ids.begin(),
                          ids.end());
  }
}

Metadata::StepMarkerLocation StepMarker(std::string_view name) {
  // Parsing loads the schema's descriptors, which the usual value is not worth.
  Metadata::StepMarkerLocation location = Metadata::STEP_MARK_AT_ENTRY;
  Require(name.empty() || name == "STEP_MARK_AT_ENTRY" ||
              Metadata::StepMarkerLocation_Parse(std::string(name), &location),
          "there is no step_marker_location '{}'", name);
  return location;
}

}  // namespace

std::string CompileMetadata(const Cluster& cluster) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  for (size_t i = 0; i < cluster.inputs.size(); ++i) {
    const Input& input = cluster.inputs[i];
    protozero::pbf_writer arg(out, Metadata::kArgsFieldNumber);
    arg.add_enum(Metadata::Arg::kDtypeFieldNumber,
                 static_cast<int>(cluster.function->argument_type(i)));
    arg.add_message(Metadata::Arg::kShapeFieldNumber, EncodeShape(input.fact.shape));
    arg.add_enum(Metadata::Arg::kKindFieldNumber, input.kind == Input::Kind::kGuaranteed
                                                      ? Metadata::Arg::GUARANTEED_CONSTANT
                                                      : Metadata::Arg::PARAMETER);
    arg.add_message(Metadata::Arg::kShardingFieldNumber, input.sharding->bytes);
    if (IsSameOnAllReplicas(input))
      arg.add_bool(Metadata::Arg::kIsSameDataAcrossReplicasFieldNumber, true);
  }
  for (const Output& output : cluster.outputs) {
    protozero::pbf_writer(out, Metadata::kRetvalsFieldNumber)
        .add_message(Metadata::Retval::kShardingFieldNumber, output.sharding->bytes);
  }
  out.add_int32(Metadata::kNumReplicasFieldNumber, cluster.replicas);
  out.add_int32(Metadata::kNumCoresPerReplicaFieldNumber, cluster.cores);
  out.add_uint64(Metadata::kFunctionLibraryFingerprintFieldNumber,
                 LibraryFingerprint(*cluster.function));
  if (cluster.has_topology) WriteAssignment({out, Metadata::kDeviceAssignmentFieldNumber}, cluster);
  out.add_enum(Metadata::kStepMarkerLocationFieldNumber,
               StepMarker(cluster.option("step_marker_location").string()));
  out.add_bool(Metadata::kUseSpmdForXlaPartitioningFieldNumber, cluster.spmd);
  const std::string_view options = cluster.option("tpu_compile_options_proto").string();
  if (!options.empty())
    out.add_message(Metadata::kCompileOptionsFieldNumber, options.data(), options.size());
  return bytes;
}

}  // namespace trestle::tpu

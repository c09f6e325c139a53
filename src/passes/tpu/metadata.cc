#include <algorithm>
#include <array>
#include <bit>

#include "base/hash.h"
#include "base/wire_builder.h"
#include "graph/tensor_wire.h"
#include "passes/tpu/cluster.h"
#include "trestle/graph/walk.h"
#include "trestle/tpu.pb.h"

namespace trestle::tpu {
namespace {

using Metadata = proto::TPUCompileMetadataProto;

uint64_t FingerprintOf(const Form& form) {
  uint64_t print = Fingerprint(form.device, Fingerprint(form.op));
  for (const Attr* attr : form.attrs) {
    print = Fingerprint(attr->bytes(), Fingerprint(attr->key(), print));
  }
  return print;
}

// It keys the runtime's cache of programs, so it covers all that the compiler reads.
uint64_t LibraryFingerprint(const Function& entry) {
  std::vector<const Function*> functions = ReachableFunctions(entry.body);
  functions.push_back(&entry);
  FormTable<uint64_t> forms;
  uint64_t print = 0;
  std::string words;
  const auto add = [&](auto word) {
    const auto bytes = std::bit_cast<std::array<char, sizeof(word)>>(word);
    words.append(bytes.data(), bytes.size());
  };
  for (const Function* function : functions) {
    const Graph& body = function->body;
    words = function->name;
    for (const NodeId node : body.nodes()) {
      add(node);
      add(forms.Get(body[node].form(), FingerprintOf));
      for (const Edge edge : body.inputs(node)) add(edge.source());
    }
    for (const NodeId argument : function->arguments) add(argument);
    for (const NodeId root : FunctionRoots(*function)) add(root);
    print = Fingerprint(words, print);
  }
  return print;
}

void WriteAssignment(protozero::pbf_writer out, const Cluster& cluster) {
  using Assignment = proto::DeviceAssignmentProto;
  out.add_int32(Assignment::kReplicaCountFieldNumber, cluster.replicas);
  out.add_int32(Assignment::kComputationCountFieldNumber, cluster.cores);
  for (int core = 0; core < cluster.cores; ++core) {
    Dims ids;
    for (int replica = 0; replica < cluster.replicas; ++replica)
      ids.push_back(cluster.core(replica, core).id);
    protozero::pbf_writer devices(out, Assignment::kComputationDevicesFieldNumber);
    wire::AddInts(devices, Assignment::ComputationDevice::kReplicaDeviceIdsFieldNumber, ids);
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

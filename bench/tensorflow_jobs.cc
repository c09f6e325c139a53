// tensorflow_jobs JOB FOLDER GRAPH: the jobs of trestle_jobs.cc, done by TensorFlow's C++ library.
// It times three stages apart: `parse`, `message` (from one message to another), and `serialize`.
#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "measure.h"
#include "tensorflow/compiler/jit/encapsulate_subgraphs_pass.h"
#include "tensorflow/compiler/jit/encapsulate_util.h"
#include "tensorflow/compiler/jit/extract_outside_compilation_pass.h"
#include "tensorflow/compiler/jit/flags.h"
#include "tensorflow/compiler/jit/mark_for_compilation_pass.h"
#include "tensorflow/compiler/tf2xla/tf2xla.pb.h"
#include "tensorflow/core/common_runtime/device_set.h"
#include "tensorflow/core/common_runtime/function_optimization_registry.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/public/session_options.h"
#include "tensorflow/core/public/version.h"
#include "xla/client/client_library.h"

namespace tensorflow {
// tfcompile's entry, whose header the package leaves out.
absl::Status ConvertGraphDefToXla(GraphDef graph_def, const tf2xla::Config& config,
                                  xla::Client* client, xla::XlaComputation* computation);
}  // namespace tensorflow

namespace trestle::bench {
namespace {

namespace tf = tensorflow;

constexpr char kClusterAttr[] = "_tpu_replicate";
constexpr char kGroupAttr[] = "_xla_outside_compilation";

void OrExit(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status.message().substr(0, 400) << "\n";
  std::_Exit(EXIT_FAILURE);
}

std::string Contents(const std::string& path) {
  std::string bytes;
  OrExit(tf::ReadFileToString(tf::Env::Default(), path, &bytes));
  return bytes;
}

void Expect(bool parsed) { OrExit(parsed ? absl::OkStatus() : absl::DataLossError("a bad file")); }

// The bridge looks only at the names of devices.
struct Stand final : tf::Device {
  explicit Stand(const std::string& name) : Device(tf::Env::Default(), Describe(name)) {}
  absl::Status Sync() override { return absl::OkStatus(); }

  static tf::DeviceAttributes Describe(const std::string& name) {
    const std::vector<std::string> parts = absl::StrSplit(name, ':');
    return BuildDeviceAttributes(name, tf::DeviceType(parts[parts.size() - 2]), {}, {});
  }
};

// One graph on its way through passes.
class Rewrite {
 public:
  explicit Rewrite(tf::GraphDef graph_def)
      : library_(tf::OpRegistry::Global(), graph_def.library()),
        graph_(std::make_unique<tf::Graph>(library_)) {
    graph_def.clear_library();
    tf::GraphConstructorOptions options;
    options.allow_internal_ops = true;
    OrExit(tf::ConvertGraphDefToGraph(options, std::move(graph_def), graph_.get()));
  }

  absl::Status Run(const std::string& pass, const tf::DeviceSet& devices) {
    if (pass == "bridge") return Bridge(devices);
    if (pass == "auto-cluster") return AutoCluster();
    if (pass == "encapsulate") return Encapsulate();
    if (pass == "extract-outside") return ExtractOutside();
    if (pass == "infer-shapes") {
      return tf::PerformStaticShapeInferenceBeforeEncapsulation(graph_.get());
    }
    if (pass == "preprocess-outside") {
      return tf::PreprocessEdgesBetweenOutsideCompilations(graph_.get(), kGroupAttr);
    }
    if (pass == "postprocess-outside") {
      return tf::PostprocessEdgesBetweenOutsideCompilations(graph_.get(), kGroupAttr);
    }
    return absl::NotFoundError("there is no pass " + pass);
  }

  void Export(tf::GraphDef& graph_def) const {
    graph_->ToGraphDef(&graph_def, /*include_flib_def=*/false);
    *graph_def.mutable_library() = library_.ToProto();
  }

 private:
  absl::Status Bridge(const tf::DeviceSet& devices) {
    tf::ConfigProto session;
    session.mutable_experimental()->set_mlir_bridge_rollout(
        tf::ConfigProto::Experimental::MLIR_BRIDGE_ROLLOUT_ENABLED);
    std::vector<std::string> control_results;
    bool renamed = false;
    return tf::FunctionOptimizationPassRegistry::Global().Run(
        "step", devices, session, {}, &graph_, &library_, &control_results, &renamed);
  }

  absl::Status AutoCluster() {
    tf::GetMarkForCompilationPassFlags()->tf_xla_cpu_global_jit = true;
    tf::GetMarkForCompilationPassFlags()->xla_auto_jit_flag = {2, 2};
    const int cpu = graph_->InternDeviceName("/job:localhost/replica:0/task:0/device:CPU:0");
    for (tf::Node* node : graph_->op_nodes()) node->set_assigned_device_name_index(cpu);
    const tf::SessionOptions session;
    tf::GraphOptimizationPassOptions options;
    options.graph = &graph_;
    options.flib_def = &library_;
    options.session_options = &session;
    return tf::MarkForCompilationPass().Run(options);
  }

  absl::Status Encapsulate() {
    for (const tf::Node* node : graph_->op_nodes()) {
      const tf::AttrValue* cluster = node->attrs().Find(kClusterAttr);
      if (cluster == nullptr) continue;
      std::map<std::string, int>& cores = cores_of_groups_[cluster->s()];
      if (const tf::AttrValue* group = node->attrs().Find(kGroupAttr)) cores[group->s()] = 0;
    }
    const std::unique_ptr<tf::Graph> flat = std::move(graph_);
    return tf::EncapsulateSubgraphsInFunctions(kClusterAttr, *flat, nullptr,
                                               /*reuse_existing_functions=*/false, &graph_,
                                               &library_);
  }

  absl::Status ExtractOutside() {
    const tf::ProcessFunctionLibraryRuntime runtime(nullptr, tf::Env::Default(), nullptr,
                                                    TF_GRAPH_DEF_VERSION, &library_, {});
    for (const auto& [cluster, cores] : cores_of_groups_) {
      tf::NameAttrList function;
      function.set_name(cluster);
      std::vector<std::string> shape_functions;
      bool uses_host = false;
      TF_RETURN_IF_ERROR(tf::ExtractOutsideCompilationForFunction(
          kClusterAttr, kGroupAttr, cluster, function, cluster + "_tpu", cluster + "_cpu", cores,
          runtime.GetFLR(runtime.kDefaultFLRDevice), &library_, &shape_functions, &uses_host));
    }
    return absl::OkStatus();
  }

  tf::FunctionLibraryDefinition library_;
  std::unique_ptr<tf::Graph> graph_;
  std::map<std::string, std::map<std::string, int>> cores_of_groups_;
};

void Run(const std::string& job, const std::string& folder, const std::string& graph_file) {
  const std::string bytes = Contents(graph_file);
  tf::GraphDef input;
  const auto parse = [&] {
    Expect(absl::EndsWith(graph_file, ".pbtxt")
               ? tf::protobuf::TextFormat::ParseFromString(bytes, &input)
               : input.ParseFromString(bytes));
  };
  Report("parse", parse, [&] { input = {}; });

  tf::GraphDef given;
  const auto give = [&] { given = input; };
  if (job == "compile") {
    tf::tf2xla::Config config;
    Expect(tf::protobuf::TextFormat::ParseFromString(Contents(folder + "/config.pbtxt"), &config));
    xla::Client* client = xla::ClientLibrary::LocalClientOrDie();
    xla::XlaComputation hlo;
    const auto lower = [&] {
      OrExit(tf::ConvertGraphDefToXla(std::move(given), config, client, &hlo));
    };
    Report("message", lower, give);
    return Report("serialize", [&] { hlo.proto().SerializeAsString(); });
  }

  std::vector<std::unique_ptr<Stand>> stands;
  tf::DeviceSet devices;
  if (job == "bridge") {
    for (const absl::string_view name : absl::StrSplit(Contents(folder + "/devices.txt"), ',')) {
      devices.AddDevice(stands.emplace_back(std::make_unique<Stand>(std::string(name))).get());
    }
  }
  tf::GraphDef output;
  const auto rewrite = [&] {
    Rewrite graph(std::move(given));
    for (const absl::string_view pass : absl::StrSplit(job, ',', absl::SkipEmpty())) {
      OrExit(graph.Run(std::string(pass), devices));
    }
    graph.Export(output);
  };
  Report("message", rewrite, [&] {
    give();
    output = {};
  });
  Report("serialize", [&] { output.SerializeAsString(); });
}

}  // namespace
}  // namespace trestle::bench

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: tensorflow_jobs JOB FOLDER GRAPH\n";
    return 2;
  }
  trestle::bench::Run(argv[1], argv[2], argv[3]);
}

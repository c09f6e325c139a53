// trestle_jobs JOB FOLDER INTERFACE...: times one whole job, from a GraphDef to a GraphDef or to
// HLO, through the interfaces `bytes`, `message` and `c`. The job is `compile`, `bridge`, or a list
// of passes; compare.py describes the folder.
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "measure.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/c_api.h"
#include "trestle/pipeline.h"

namespace trestle::bench {
namespace {

namespace pb = google::protobuf;

// By name, so that this file needs none of TensorFlow's headers.
std::unique_ptr<pb::Message> NewGraphDef() {
  const pb::Descriptor* type =
      pb::DescriptorPool::generated_pool()->FindMessageTypeByName("tensorflow.GraphDef");
  return std::unique_ptr<pb::Message>(
      pb::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

class Job {
 public:
  Job(std::string name, const std::string& folder)
      : name_(std::move(name)),
        graph_def_(ReadFile(folder + "/graph.pb").bytes),
        config_(ReadFile(folder + "/config.pbtxt").bytes) {
    options_.interface = OrThrow(ParseInterface(config_));
    options_.rollout = Rollout::kEnabled;
    if (name_ == "bridge") {
      options_.devices = absl::StrSplit(std::string(ReadFile(folder + "/devices.txt").bytes), ',');
    } else if (name_ != "compile") {
      const std::vector<std::string> names = absl::StrSplit(name_, ',', absl::SkipEmpty());
      passes_ = OrThrow(SelectPasses(names));
    }
  }

  void OnBytes() const {
    Report("bytes", [&] {
      if (name_ == "bridge") return Expect(OrThrow(Bridge(graph_def_, options_)).report.bridged);
      Graph graph = OrThrow(ReadGraph(graph_def_, nullptr));
      if (name_ == "compile") return ToHlo(graph);
      OrThrow(WriteGraph(OrThrow(RunPipeline(std::move(graph), passes_))));
    });
  }

  void OnMessage() const {
    std::unique_ptr<pb::Message> message;
    const auto work = [&] {
      if (name_ == "bridge") return Expect(OrThrow(Bridge(*message, options_)).report.bridged);
      if (name_ == "compile") return ToHlo(OrThrow(ReadGraph(*message)));
      OrThrow(
          EditGraph(*message, [&](Graph graph) { return RunPipeline(std::move(graph), passes_); }));
    };
    Report("message", work, [&] {
      if (message != nullptr && name_ == "compile") return;
      message = NewGraphDef();
      Expect(message->ParseFromString(graph_def_));
    });
  }

  void InC() const {
    if (name_ != "compile" && name_ != "bridge") return;  // It offers no single passes.
    const TrestleBytes graph_def = {graph_def_.data(), graph_def_.size()};
    const TrestleBytes config = {config_.data(), config_.size()};
    std::vector<const char*> devices;
    for (const std::string& device : options_.devices) devices.push_back(device.c_str());
    const TrestleBridgeOptions options = {.devices = devices.data(),
                                          .num_devices = devices.size(),
                                          .interface = config,
                                          .rollout = TRESTLE_ROLLOUT_ENABLED};
    Report("c", [&] {
      const TrestleResult* result = name_ == "compile" ? trestle_compile(graph_def, config, "cpu")
                                                       : trestle_bridge(graph_def, &options);
      Expect(result->code == 0);
      trestle_free(result);
    });
  }

 private:
  static void Expect(bool done) { Require(done, "the job was not done"); }
  void ToHlo(const Graph& graph) const {
    OrThrow(Compile(graph, options_.interface)).module.Serialize();
  }

  std::string name_;
  std::string graph_def_;
  std::string config_;
  BridgeOptions options_;
  std::vector<Pass> passes_;
};

void Run(const std::vector<std::string>& arguments) {
  Require(arguments.size() > 2, "usage: trestle_jobs JOB FOLDER bytes|message|c...");
  const Job job(arguments[0], arguments[1]);
  for (const std::string& interface : absl::MakeSpan(arguments).subspan(2)) {
    if (interface == "bytes") job.OnBytes();
    if (interface == "message") job.OnMessage();
    if (interface == "c") job.InC();
  }
}

}  // namespace
}  // namespace trestle::bench

int main(int argc, char** argv) {
  const absl::Status status =
      trestle::Guarded([&] { trestle::bench::Run({argv + 1, argv + argc}); });
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}

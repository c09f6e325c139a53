#include "fuzz/targets.h"

#include <stdexcept>
#include <string>
#include <vector>

#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/check.h"
#include "trestle/draw.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/model.h"
#include "trestle/pipeline.h"

namespace trestle::fuzz {
namespace {

void Insist(const absl::Status& status) {
  if (!status.ok()) throw std::logic_error(std::string(status.message()));
}

bool Succeeded(const absl::Status& status) {
  for (const Diagnostic& diagnostic : DiagnosticsOf(status)) {
    if (diagnostic.cause == Cause::kInternal) throw std::logic_error(ToString(diagnostic));
  }
  return status.ok();
}

void Inspect(const Compiled& compiled) {
  Insist(compiled.module.Verify());
  compiled.module.Serialize();
  compiled.module.ToText();
  Manifest(compiled);
}

// What was written must read again.
void WriteBack(const Graph& graph) {
  const absl::StatusOr<std::string> bytes = WriteGraph(graph);
  if (Succeeded(bytes.status())) Insist(ReadGraph(*bytes).status());
}

bool Compiles(const Model& model, const Interface& interface, Target target) {
  const absl::StatusOr<Compiled> compiled = Compile(model.graph, interface, {.target = target});
  if (Succeeded(compiled.status())) Inspect(*compiled);
  const CheckReport report = ReportOf(compiled.status(), target, &model);
  ToString(report);
  ToJson(report);
  return compiled.ok();
}

bool Bridges(const Graph& graph, BridgeOptions options) {
  options.rollout = Rollout::kEnabled;
  options.emit_hlo = true;
  const absl::StatusOr<Bridged> bridged = Bridge(graph, options);
  if (!Succeeded(bridged.status())) return false;
  if (Verify(graph).ok()) Insist(Verify(bridged->graph));
  for (const ClusterModule& cluster : bridged->modules) Inspect(cluster.compiled);
  WriteBack(bridged->graph);
  ToString(bridged->report);
  Insist(Draw(bridged->graph).status());
  return bridged->report.bridged;
}

bool BridgesForTpu(const Graph& graph, const Interface& interface) {
  return Bridges(graph, {.devices = {"/device:CPU:0", "/device:TPU_SYSTEM:0", "/device:TPU:0",
                                     "/device:TPU:1"},
                         .interface = interface});
}

bool BridgesForCpu(const Graph& graph, const Interface& interface) {
  return Bridges(graph, {.devices = {"/device:CPU:0"},
                         .interface = interface,
                         .auto_cluster = true,
                         .limits = {.min_nodes = 1}});
}

// Each pass that succeeds hands its result to the next.
bool Rewrites(Graph graph) {
  bool all = true;
  for (const Pass& pass : BuiltinPasses()) {
    absl::StatusOr<Graph> rewritten = RunPipeline(graph, {&pass, 1});
    all &= Succeeded(rewritten.status());
    if (rewritten.ok()) graph = *std::move(rewritten);
  }
  WriteBack(graph);
  return all;
}

}  // namespace

bool Readers(std::string_view bytes) {
  Succeeded(ParseInterface(bytes).status());
  const absl::StatusOr<Model> model = ReadModel(bytes, nullptr);
  if (!Succeeded(model.status())) return false;
  const Graph& graph = model->graph;
  Succeeded(Verify(graph));
  ToString(graph);
  Insist(Draw(graph, {.max_shapes = 8}).status());
  WriteBack(graph);
  Succeeded(WriteGraphText(graph).status());
  const auto names = Select(*model, {.batch_size = 2, .fetch_unused = true});
  if (Succeeded(names.status())) Compiles(*model, names->interface, Target::kCpu);
  BridgesForTpu(graph, {});
  BridgesForCpu(graph, {});
  Rewrites(graph);
  return true;
}

bool Graphs(std::string_view bytes) {
  if (bytes.empty()) return false;
  const int mode = static_cast<unsigned char>(bytes[0]) % 8;
  const Marks marks = mode < 4 ? Marks::kNone : mode == 4 ? Marks::kJit : Marks::kTpu;
  Generated generated = Generate(bytes.substr(1), marks);
  if (mode == 4) return BridgesForCpu(generated.graph, generated.interface);
  if (mode == 5) return Rewrites(std::move(generated.graph));
  if (mode > 5) return BridgesForTpu(generated.graph, generated.interface);
  return Compiles({.graph = std::move(generated.graph)}, generated.interface,
                  mode == 3 ? Target::kTpu : Target::kCpu);
}

}  // namespace trestle::fuzz

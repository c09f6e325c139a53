#include "trestle/c_api.h"

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trestle/base/limits.h"
#include "trestle/base/status.h"
#include "trestle/bridge.h"
#include "trestle/compile.h"

namespace trestle {
namespace {

constexpr char kNoMemoryText[] = "out of memory";
constexpr TrestleResult kNoMemory = {.code = static_cast<int>(absl::StatusCode::kResourceExhausted),
                                     .message = {kNoMemoryText, sizeof kNoMemoryText - 1}};

// A result, with what it points to.
class Result : public TrestleResult {
 public:
  Result() : TrestleResult{.message = {"", 0}, .graph = {"", 0}, .report = {"", 0}} {}

  TrestleBytes Keep(std::string bytes) {
    const std::string& kept = strings_.emplace_back(std::move(bytes));
    return {kept.c_str(), kept.size()};
  }

  void AddModule(std::string_view function, const Compiled& compiled,
                 std::vector<TrestleWrite> writes = {}) {
    const std::vector<TrestleWrite>& kept = writes_.emplace_back(std::move(writes));
    modules_.push_back(
        {Keep(std::string(function)), Keep(compiled.module.Serialize()), kept.data(), kept.size()});
    modules = modules_.data();
    num_modules = modules_.size();
  }

 private:
  std::deque<std::string> strings_;
  std::deque<std::vector<TrestleWrite>> writes_;
  std::vector<TrestleModule> modules_;
};

const TrestleResult* Answer(absl::FunctionRef<void(Result&)> work) noexcept {
  try {
    auto result = std::make_unique<Result>();
    const absl::Status status = Guarded([&] { work(*result); });
    if (!status.ok()) {
      result = std::make_unique<Result>();
      result->code = static_cast<int>(status.code());
      result->message = result->Keep(std::string(status.message()));
    }
    return result.release();
  } catch (...) {
    return &kNoMemory;
  }
}

template <typename T>
absl::Span<const T> View(const T* items, size_t count, std::string_view what) {
  Require(items != nullptr || count == 0, "{} is null, but its size is {}", what, count);
  return {items, count};
}

std::string_view View(TrestleBytes bytes, std::string_view what) {
  Require(bytes.size <= kMaxFileBytes, Cause::kLimit, "{} is larger than 2 GB", what);
  return {View(bytes.data, bytes.size, what).data(), bytes.size};
}

std::string Text(const char* text, std::string_view what) {
  Require(text != nullptr, "{} is null", what);
  return text;
}

template <typename Enum>
Enum Choice(int number, Enum last, std::string_view what) {
  Require(number >= 0 && number <= static_cast<int>(last), "there is no {} {}", what, number);
  return static_cast<Enum>(number);
}

Graph GraphFrom(TrestleBytes graph_def, const ReadOptions& options = {}) {
  // Only borrowed, since nothing that is made from it outlives the call.
  return OrThrow(ReadGraph(View(graph_def, "the graph"), nullptr, options));
}

Target TargetFrom(const char* name) {
  const std::optional<Target> target = ParseTarget(Text(name, "the target"));
  if (!target) Fail("the target must be cpu, gpu or tpu, not '{}'", name);
  return *target;
}

BridgeOptions OptionsFrom(const TrestleBridgeOptions& given) {
  BridgeOptions options;
  for (const char* device : View(given.devices, given.num_devices, "the list of devices")) {
    options.devices.push_back(Text(device, "a device"));
  }
  if (given.interface.size != 0) {
    options.interface = OrThrow(ParseInterface(View(given.interface, "the interface")));
  }
  for (const char* feed : View(given.feeds, given.num_feeds, "the list of feeds")) {
    options.interface.feeds.push_back({.tensor = Text(feed, "a feed")});
  }
  for (const char* fetch : View(given.fetches, given.num_fetches, "the list of fetches")) {
    options.interface.fetches.push_back(Text(fetch, "a fetch"));
  }
  if (given.session_config.size != 0) {
    OrThrow(ApplySessionConfig(View(given.session_config, "the session's configuration"), options));
  }
  if (given.rollout != 0) options.rollout = Choice(given.rollout, Rollout::kDisabled, "rollout");
  if (given.auto_cluster != 0) options.auto_cluster = options.auto_cluster_cpu = true;
  options.launch = Choice(given.launch, Launch::kPlugin, "launch");
  options.emit_hlo = given.emit_hlo != 0;
  options.read.op_list = View(given.op_list, "the list of ops");
  return options;
}

std::string Complaint(const BridgeReport& report) {
  std::string text(report.failure.message());
  for (const Diagnostic& feature : report.decision.unsupported) {
    text += (text.empty() ? "" : "\n") + ToString(feature);
  }
  return text;
}

Argument ArgumentFrom(const TrestleArgument& given, DType declared) {
  const Ints dims = View(given.dims, given.rank, "an argument's shape");
  Require(dims.size() <= kMaxRank, Cause::kLimit, "an argument has rank {}", dims.size());
  Argument argument{.shape = dims};
  for (const int64_t size : dims) Require(size >= 0, "the shape {} is not static", dims);
  const DType type = DTypeFromNumber(given.type);
  if (declared == DType::kResource) {
    argument.held_type = type;
    return argument;
  }
  Require(type == declared, "an argument of type {} is given a {}", declared, type);
  if (given.is_constant != 0) {
    const std::string_view bytes = View(given.value, "a constant");
    Require(kArrayTypes.contains(type) &&
                std::cmp_equal(bytes.size(), MultiplySizes(Product(dims), ByteWidth(type))),
            "a constant {}{} cannot have {} bytes", type, dims, bytes.size());
    argument.constant = Tensor::View(type, dims, bytes);
  }
  return argument;
}

// Variables are written in the order of the arguments, whose names their slots have.
std::vector<TrestleWrite> WritesOf(const Function& function, const Compiled& compiled) {
  std::vector<TrestleWrite> writes;
  size_t argument = 0;
  for (const Compiled::Slot& slot : compiled.results) {
    if (!slot.is_variable) continue;
    while (function.body[function.arguments.at(argument)].name() != slot.name) ++argument;
    writes.push_back({argument, static_cast<int>(slot.type)});
  }
  return writes;
}

}  // namespace
}  // namespace trestle

using trestle::OrThrow;
using trestle::Result;

const TrestleResult* trestle_bridge(TrestleBytes graph_def, const TrestleBridgeOptions* options) {
  return trestle::Answer([&](Result& result) {
    const TrestleBridgeOptions given = options != nullptr ? *options : TrestleBridgeOptions{};
    const trestle::BridgeOptions settings = trestle::OptionsFrom(given);
    trestle::Graph graph = trestle::GraphFrom(graph_def, settings.read);
    const trestle::Bridged bridged = OrThrow(given.v1 != 0 ? BridgeV1(std::move(graph), settings)
                                                           : Bridge(std::move(graph), settings));
    result.bridged = bridged.report.bridged ? 1 : 0;
    result.graph =
        result.Keep(bridged.report.bridged ? OrThrow(WriteGraph(bridged.graph))
                                           : std::string(trestle::View(graph_def, "the graph")));
    result.message = result.Keep(trestle::Complaint(bridged.report));
    result.report = result.Keep(ToString(bridged.report));
    for (const trestle::ClusterModule& cluster : bridged.modules) {
      result.AddModule(cluster.function, cluster.compiled);
    }
  });
}

const TrestleResult* trestle_compile(TrestleBytes graph_def, TrestleBytes interface,
                                     const char* target) {
  return trestle::Answer([&](Result& result) {
    const trestle::Graph graph = trestle::GraphFrom(graph_def);
    const auto ends = OrThrow(trestle::ParseInterface(trestle::View(interface, "the interface")));
    result.AddModule("", OrThrow(Compile(graph, ends, {.target = trestle::TargetFrom(target)})));
  });
}

const TrestleResult* trestle_compile_function(TrestleBytes graph_def, const char* function,
                                              const TrestleArgument* arguments,
                                              size_t num_arguments, const char* target) {
  return trestle::Answer([&](Result& result) {
    const trestle::Graph graph = trestle::GraphFrom(graph_def);
    const trestle::Function& callee = graph.GetFunction(trestle::Text(function, "the function"));
    trestle::Require(num_arguments == callee.arguments.size(), "{} takes {} arguments, not {}",
                     callee.name, callee.arguments.size(), num_arguments);
    std::vector<trestle::Argument> converted;
    for (const TrestleArgument& given : trestle::View(arguments, num_arguments, "the arguments")) {
      converted.push_back(trestle::ArgumentFrom(given, callee.argument_type(converted.size())));
    }
    trestle::FunctionOptions options;
    options.target = trestle::TargetFrom(target);
    options.alias_variables = false;
    const auto compiled = OrThrow(CompileFunction(graph, callee.name, converted, options));
    result.AddModule(callee.name, compiled, trestle::WritesOf(callee, compiled));
  });
}

void trestle_free(const TrestleResult* result) {
  if (result == &trestle::kNoMemory) return;
  const std::unique_ptr<const Result> owned(static_cast<const Result*>(result));
}

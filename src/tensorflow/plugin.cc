// The TensorFlow plug-in. Its graph optimizer has Trestle cluster each function, and its op,
// TrestleCall, has Trestle lower a cluster once TensorFlow knows the shapes of a call.
//
// It is one file because TensorFlow's headers take a minute to compile. It registers through the
// C++ interface, which lets an optimizer ask for the bodies of the library's functions.
#include <dlfcn.h>

#include <cstdlib>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/function.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/grappler/grappler_item.h"
#include "tensorflow/core/grappler/optimizers/custom_graph_optimizer_registry.h"
#include "trestle/c_api.h"

namespace trestle {
namespace {

namespace tf = tensorflow;

// libtrestle.so has a protobuf of its own, so it is opened apart rather than linked.
struct Library {
  decltype(&trestle_bridge) bridge = nullptr;
  decltype(&trestle_compile_function) compile_function = nullptr;
  decltype(&trestle_free) free = nullptr;
  std::string error;
};

Library OpenLibrary() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&OpenLibrary), &self);
  const std::string path = self.dli_fname;
  void* handle = dlopen((path.substr(0, path.rfind('/') + 1) + TRESTLE_LIBRARY).c_str(),
                        RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (handle == nullptr) return {.error = dlerror()};
  return {reinterpret_cast<decltype(Library::bridge)>(dlsym(handle, "trestle_bridge")),
          reinterpret_cast<decltype(Library::compile_function)>(
              dlsym(handle, "trestle_compile_function")),
          reinterpret_cast<decltype(Library::free)>(dlsym(handle, "trestle_free"))};
}

const Library kLibrary = OpenLibrary();

using Result = std::unique_ptr<const TrestleResult, decltype(Library::free)>;

TrestleBytes Bytes(absl::string_view bytes) { return {bytes.data(), bytes.size()}; }
absl::string_view View(TrestleBytes bytes) { return {bytes.data, bytes.size}; }

void LogOnce(absl::string_view outcome, absl::string_view reason) {
  static std::mutex mutex;
  static auto& logged = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (logged.emplace(reason).second) LOG(WARNING) << "Trestle " << outcome << ": " << reason;
}

// With TRESTLE_DUMP_DIR set, each report and each module goes there, named after its contents.
void Dump(absl::string_view stem, absl::string_view extension, absl::string_view bytes) {
  const char* folder = std::getenv("TRESTLE_DUMP_DIR");
  if (folder == nullptr) return;
  const absl::Status status = tf::WriteStringToFile(
      tf::Env::Default(),
      absl::StrCat(folder, "/", stem, ".", absl::Hex(std::hash<std::string_view>()(bytes)),
                   extension),
      bytes);
  if (!status.ok())
    LogOnce("cannot write to TRESTLE_DUMP_DIR", absl::StatusCodeToString(status.code()));
}

// ---- The op.

REGISTER_OP("TrestleCall")
    .Input("constants: Tconstants")
    .Input("args: Targs")
    .Input("resources: Nresources * resource")
    .Output("results: Tresults")
    .Attr("Tconstants: list(type) >= 0")
    .Attr("Targs: list(type) >= 0")
    .Attr("Nresources: int >= 0")
    .Attr("Tresults: list(type) >= 0")
    .Attr("function: func")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::UnknownShape);

// XlaBuilder takes in a module on two conditions that XLA's own reader does not make: each name
// ends in a dot and a suffix, and no computation has the id of an instruction.
void FitForXlaBuilder(xla::HloModuleProto& module) {
  constexpr int64_t kPastInstructionIds = int64_t{1} << 32;
  module.set_entry_computation_id(module.entry_computation_id() + kPastInstructionIds);
  for (xla::HloComputationProto& computation : *module.mutable_computations()) {
    computation.set_id(computation.id() + kPastInstructionIds);
    computation.mutable_name()->append(".0");
    for (xla::HloInstructionProto& instruction : *computation.mutable_instructions()) {
      instruction.mutable_name()->append(".0");
      for (int64_t& id : *instruction.mutable_called_computation_ids()) id += kPastInstructionIds;
    }
  }
}

class TrestleCall : public tf::XlaOpKernel {
 public:
  explicit TrestleCall(tf::OpKernelConstruction* context) : XlaOpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("function", &function_));
    OP_REQUIRES_OK(context, context->GetAttr("Tconstants", &constant_types_));
  }

  void Compile(tf::XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, Call(*context));
  }

 private:
  // A computation by the convention of TensorFlow's runtime.
  struct Program {
    xla::XlaComputation computation;
    std::vector<TrestleWrite> writes;
  };

  absl::Status Call(tf::XlaOpKernelContext& context) const {
    std::vector<tf::XlaArgument> arguments(context.num_inputs());
    std::vector<xla::XlaOp> operands;
    for (int i = 0; i < context.num_inputs(); ++i) {
      TF_RETURN_IF_ERROR(Describe(context, i, arguments[i], operands));
    }
    absl::StatusOr<Program> program = LowerWithTrestle(context, arguments);
    if (!program.ok()) {
      LogOnce("leaves a cluster for TensorFlow to lower", program.status().message());
      absl::StatusOr<Program> stock = LowerWithTensorFlow(context, arguments);
      if (!stock.ok()) return program.status();
      program = std::move(stock);
    }

    const xla::XlaOp call = xla::Call(context.builder(), program->computation, operands);
    TF_ASSIGN_OR_RETURN(const xla::Shape shape, context.builder()->GetShape(call));
    int next = 0;
    const auto take = [&] { return shape.IsTuple() ? xla::GetTupleElement(call, next++) : call; };
    for (int i = 0; i < context.num_outputs(); ++i) context.SetOutput(i, take());
    for (const TrestleWrite& write : program->writes) {
      TF_RETURN_IF_ERROR(context.AssignVariable(static_cast<int>(write.argument),
                                                static_cast<tf::DataType>(write.type), take()));
    }
    return absl::OkStatus();
  }

  absl::Status Describe(tf::XlaOpKernelContext& context, int input, tf::XlaArgument& argument,
                        std::vector<xla::XlaOp>& operands) const {
    argument.type = context.input_type(input);
    if (argument.type == tf::DT_RESOURCE) {
      tf::XlaResource* variable = nullptr;
      TF_RETURN_IF_ERROR(context.GetResourceInput(input, &variable));
      tf::XlaCompiler::PopulateArgumentFromResource(*variable, &argument);
      if (variable->initialized()) operands.push_back(variable->value());
    } else if (static_cast<size_t>(input) < constant_types_.size()) {
      argument.kind = tf::XlaArgument::kConstant;
      TF_ASSIGN_OR_RETURN(argument.constant_value, context.ConstantInputTensor(input));
      argument.shape = argument.constant_value.shape();
    } else {
      argument.kind = tf::XlaArgument::kParameter;
      TF_ASSIGN_OR_RETURN(argument.shape, context.InputXlaShape(input));
      operands.push_back(context.Input(input));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Program> LowerWithTrestle(tf::XlaOpKernelContext& context,
                                           const std::vector<tf::XlaArgument>& arguments) const {
    const tf::FunctionLibraryDefinition& library = *context.compiler()->options().flib_def;
    const tf::FunctionDef* function = library.Find(function_.name());
    if (function == nullptr)
      return absl::NotFoundError(function_.name() + " is not in the library");
    tf::GraphDef graph;
    *graph.mutable_library() = library.ReachableDefinitions(*function).ToProto();
    *graph.mutable_library()->add_function() = *function;
    graph.mutable_versions()->set_producer(context.compiler()->options().graph_def_version);

    std::vector<std::vector<int64_t>> dims(arguments.size());
    std::vector<TrestleArgument> given;
    for (const tf::XlaArgument& argument : arguments) {
      const std::vector<int64_t>& sizes = dims[given.size()] = argument.DimensionSizes();
      const bool is_unset = argument.kind == tf::XlaArgument::kResource && !argument.initialized;
      given.push_back({is_unset ? 0 : argument.type, sizes.data(), sizes.size(),
                       argument.kind == tf::XlaArgument::kConstant,
                       Bytes(argument.constant_value.tensor_data())});
    }
    const Result result(
        kLibrary.compile_function(Bytes(graph.SerializeAsString()), function_.name().c_str(),
                                  given.data(), given.size(),
                                  context.compiler()->options().device_type.type()),
        kLibrary.free);
    if (result->code != 0) {
      return absl::Status(static_cast<absl::StatusCode>(result->code), View(result->message));
    }
    const TrestleModule& module = result->modules[0];
    Dump(function_.name(), ".hlo.pb", View(module.hlo));
    Program program{.writes = {module.writes, module.writes + module.num_writes}};
    if (!program.computation.mutable_proto()->ParseFromString(View(module.hlo))) {
      return absl::InternalError("TensorFlow cannot read Trestle's module");
    }
    FitForXlaBuilder(*program.computation.mutable_proto());
    return program;
  }

  absl::StatusOr<Program> LowerWithTensorFlow(tf::XlaOpKernelContext& context,
                                              const std::vector<tf::XlaArgument>& arguments) const {
    tf::XlaCompiler::CompileOptions options;
    options.is_entry_computation = false;
    tf::XlaCompiler::CompilationResult result;
    TF_RETURN_IF_ERROR(context.compiler()->CompileFunction(options, function_, arguments, &result));
    Program program{.computation = result.computation->proto()};
    for (const auto& update : result.resource_updates) {
      program.writes.push_back({static_cast<size_t>(update.input_index), update.type});
    }
    return program;
  }

  tf::NameAttrList function_;
  tf::DataTypeVector constant_types_;
};

REGISTER_XLA_OP(Name("TrestleCall").CompileTimeConstantInput("constants").CompilationOnly(),
                TrestleCall);

// ---- The graph optimizer.

// A function for `launch` to compile in place of its own: one TrestleCall of that.
tf::FunctionDef Wrapper(const tf::NodeDef& launch, const tf::FunctionDef& cluster) {
  tf::FunctionDef wrapper;
  tf::OpDef& signature = *wrapper.mutable_signature() = cluster.signature();
  signature.set_name("trestle_" + signature.name());
  signature.set_is_stateful(true);
  signature.clear_control_output();
  signature.add_control_output("call");
  (*wrapper.mutable_control_ret())["call"] = "call";
  tf::NodeDef& call = *wrapper.add_node_def();
  call.set_name("call");
  call.set_op("TrestleCall");
  *call.mutable_attr() = launch.attr();
  for (const auto& argument : signature.input_arg()) call.add_input(argument.name());
  for (int i = 0; i < signature.output_arg_size(); ++i) {
    (*wrapper.mutable_ret())[signature.output_arg(i).name()] = absl::StrCat("call:results:", i);
  }
  return wrapper;
}

void WrapClusters(tf::GraphDef& graph) {
  tf::FunctionDefLibrary& library = *graph.mutable_library();
  absl::flat_hash_map<std::string, const tf::FunctionDef*> functions;
  for (const auto& function : library.function())
    functions[function.signature().name()] = &function;
  for (tf::NodeDef& node : *graph.mutable_node()) {
    if (node.op() != "XlaLaunch" || node.mutable_attr()->erase("_trestle") == 0) continue;
    tf::NameAttrList& callee = *(*node.mutable_attr())["function"].mutable_func();
    const tf::FunctionDef& cluster = *functions.at(callee.name());
    // A handle cannot be among the results of a computation.
    const auto is_handle = [](const auto& result) { return result.type() == tf::DT_RESOURCE; };
    if (absl::c_any_of(cluster.signature().output_arg(), is_handle)) continue;
    tf::FunctionDef wrapper = Wrapper(node, cluster);
    callee.set_name(wrapper.signature().name());
    if (functions.try_emplace(callee.name()).second) *library.add_function() = std::move(wrapper);
  }
}

std::vector<const char*> Pointers(const std::set<std::string>& names) {
  std::vector<const char*> pointers;
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

class Optimizer : public tf::grappler::CustomGraphOptimizer {
 public:
  std::string name() const override { return "trestle"; }
  bool UsesFunctionLibrary() const override { return true; }
  absl::Status Init(const tf::RewriterConfig_CustomGraphOptimizer* /*config*/) override {
    return absl::OkStatus();
  }

  // TensorFlow keeps its own graph if this returns Aborted.
  absl::Status Optimize(tf::grappler::Cluster* /*cluster*/, const tf::grappler::GrapplerItem& item,
                        tf::GraphDef* optimized) override {
    // A function without devices is only being tidied up, and comes again when it is called. The
    // functions of an input pipeline see a new shape with every element.
    if (item.devices().empty() || absl::StrContains(item.id, "Dataset_")) return Unchanged();
    if (kLibrary.bridge == nullptr) return Unchanged(kLibrary.error);
    tf::XlaOpRegistry::RegisterCompilationKernels();
    if (tf::GetRegisteredKernelsForOp("TrestleCall").kernel().empty()) {
      return Unchanged("the plug-in must be loaded before TensorFlow runs its first function");
    }

    const std::set<std::string> device_names(item.devices().begin(), item.devices().end());
    std::set<std::string> feed_names;
    for (const auto& feed : item.feed) feed_names.insert(feed.first);
    const auto preserved = item.NodesToPreserve();
    const std::set<std::string> fetch_names(preserved.begin(), preserved.end());
    const auto devices = Pointers(device_names);
    const auto feeds = Pointers(feed_names);
    const auto fetches = Pointers(fetch_names);
    tf::OpList ops;
    *ops.add_op() = tf::OpRegistry::Global()->LookUp("TrestleCall")->op_def;
    const std::string op_list = ops.SerializeAsString();
    const TrestleBridgeOptions options = {.devices = devices.data(),
                                          .num_devices = devices.size(),
                                          .feeds = feeds.data(),
                                          .num_feeds = feeds.size(),
                                          .fetches = fetches.data(),
                                          .num_fetches = fetches.size(),
                                          .auto_cluster = 1,
                                          .launch = TRESTLE_LAUNCH_PLUGIN,
                                          .op_list = Bytes(op_list)};
    const Result result(kLibrary.bridge(Bytes(item.graph.SerializeAsString()), &options),
                        kLibrary.free);
    if (result->bridged == 0) return Unchanged(View(result->message));
    Dump("report", ".txt", View(result->report));
    if (!optimized->ParseFromString(View(result->graph))) {
      return Unchanged("TensorFlow cannot read the rewritten graph");
    }
    WrapClusters(*optimized);
    return absl::OkStatus();
  }

 private:
  static absl::Status Unchanged(absl::string_view reason = {}) {
    if (!reason.empty()) LogOnce("leaves a graph to TensorFlow", reason);
    return absl::AbortedError("Nothing to do.");
  }
};

bool RegisterOptimizer() {
  // These two run first, and would fuse ops into kernels that XLA does not have.
  tf::grappler::ConfigList others(false, {{"remapping", tf::RewriterConfig::OFF},
                                          {"arithmetic_optimization", tf::RewriterConfig::OFF}});
  for (const char* device : {"CPU", "GPU"}) {
    tf::grappler::PluginGraphOptimizerRegistry::RegisterPluginOptimizerOrDie(
        [] { return new Optimizer; }, device, others);
  }
  return true;
}

[[maybe_unused]] const bool kRegistered = RegisterOptimizer();

}  // namespace
}  // namespace trestle

// Trestle's C interface: bytes in and bytes out. It is all that libtrestle.so exports, so the
// library can live in a process that has another protobuf or Abseil, such as TensorFlow's.
//
// Any function may be called from several threads at once. None keeps a pointer that it is given,
// throws or aborts. A zeroed options struct asks for the defaults.
#pragma once

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TrestleBytes {
  const char* data;  // In a result, a zero byte follows.
  size_t size;
} TrestleBytes;

// As Rollout and Launch in bridge_options.h.
enum { TRESTLE_ROLLOUT_UNSPECIFIED, TRESTLE_ROLLOUT_ENABLED, TRESTLE_ROLLOUT_DISABLED };
enum { TRESTLE_LAUNCH_XLA_LAUNCH, TRESTLE_LAUNCH_COMPILE_AND_RUN, TRESTLE_LAUNCH_PLUGIN };

// See BridgeOptions in bridge_options.h.
typedef struct TrestleBridgeOptions {
  const char* const* devices;
  size_t num_devices;
  TrestleBytes interface;  // A tf2xla.Config in text form. The next two lists add to it.
  const char* const* feeds;
  size_t num_feeds;
  const char* const* fetches;
  size_t num_fetches;
  TrestleBytes session_config;  // A serialized ConfigProto. The next two, unless zero, override it.
  int rollout;
  int auto_cluster;
  int launch;
  int emit_hlo;
  int v1;                // Whether to take the V1-compatible entry.
  TrestleBytes op_list;  // The signatures of custom ops, as a serialized OpList.
} TrestleBridgeOptions;

// What a function is given for one argument.
typedef struct TrestleArgument {
  // A DataType. For a variable, that of its value, or zero if it is uninitialized.
  int type;
  const int64_t* dims;
  size_t rank;
  int is_constant;
  TrestleBytes value;  // Of a constant: every element, row-major and little-endian.
} TrestleArgument;

typedef struct TrestleWrite {
  size_t argument;
  int type;
} TrestleWrite;

typedef struct TrestleModule {
  TrestleBytes function;
  TrestleBytes hlo;  // A serialized HloModuleProto.
  // From trestle_compile_function: the variables whose final values end the results.
  const TrestleWrite* writes;
  size_t num_writes;
} TrestleModule;

// Never null. It, and all that it points to, lasts until trestle_free.
typedef struct TrestleResult {
  int code;              // An absl::StatusCode. Unless it is zero, only `message` is set.
  TrestleBytes message;  // The error; or why the bridge gave up, or found the graph unsupported.
  int bridged;           // If zero, `graph` is the input.
  TrestleBytes graph;    // A serialized GraphDef.
  TrestleBytes report;   // For people.
  const TrestleModule* modules;
  size_t num_modules;
} TrestleResult;

// Bridge, from bridge.h.
const TrestleResult* trestle_bridge(TrestleBytes graph_def, const TrestleBridgeOptions* options);

// Compile and CompileFunction, from compile.h; each gives one module. `interface` is a
// tf2xla.Config in text form, and `target` is "cpu", "gpu" or "tpu". Nothing is aliased.
const TrestleResult* trestle_compile(TrestleBytes graph_def, TrestleBytes interface,
                                     const char* target);
const TrestleResult* trestle_compile_function(TrestleBytes graph_def, const char* function,
                                              const TrestleArgument* arguments,
                                              size_t num_arguments, const char* target);

// Takes null too.
void trestle_free(const TrestleResult* result);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size)

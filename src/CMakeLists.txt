set(rooms base graph hlo ops analysis legalize passes bridge tools c_api)
list(TRANSFORM rooms APPEND /*.cc)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${rooms})

# What code inside the project needs in order to include the private headers.
add_library(trestle_internal INTERFACE)
target_include_directories(trestle_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(trestle_internal SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/proto ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

add_library(trestle STATIC ${sources} $<TARGET_OBJECTS:trestle_proto>)
add_library(trestle::trestle ALIAS trestle)
add_dependencies(trestle trestle_proto)
target_compile_features(trestle PUBLIC cxx_std_23)
target_include_directories(trestle PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(trestle
  PUBLIC absl::function_ref absl::inlined_vector absl::span absl::status absl::statusor fmt::fmt
  PRIVATE $<BUILD_INTERFACE:trestle_internal> absl::flat_hash_map absl::flat_hash_set absl::hash
          absl::strings protobuf::libprotobuf Threads::Threads)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  # Keeps fmt::format in fmt/core.h, the light header of earlier releases.
  target_compile_definitions(trestle PUBLIC FMT_DEPRECATED_HEAVY_CORE)
endif()
trestle_warnings(trestle)
# Every run spends much of its time in these.
set_source_files_properties(
  analysis/frame.cc graph/body_reader.cc graph/context.cc graph/graph.cc graph/graph_tables.cc
  graph/walk.cc graph/writer.cc passes/encapsulate.cc passes/outside/schedule.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# And next to none in these.
file(GLOB_RECURSE cold_sources CONFIGURE_DEPENDS
  bridge/*.cc c_api/*.cc cli/*.cc ops/*.cc tools/*.cc
  analysis/functionalize*.cc
  base/error.cc base/files.cc base/nearest.cc base/status.cc base/text_format.cc
  graph/checkpoint_names.cc graph/debug_info.cc graph/foreign.cc graph/io.cc graph/message.cc
  graph/model.cc graph/print.cc graph/specialize.cc
  hlo/communication.cc hlo/dynamic.cc hlo/module.cc hlo/print.cc hlo/sharding.cc
  legalize/compile_function.cc legalize/failures.cc legalize/gradient*.cc
  passes/launch_to_device.cc passes/outside/follow.cc
  passes/tpu/assign_*.cc passes/tpu/host_part.cc passes/tpu/tidy.cc passes/tpu/tiles.cc
  passes/tpu/variable_ops.cc)
set(everyday_ops control/.* state/variable array/fill array/join array/measure array/reshape
  array/slice linalg/einsum linalg/matmul math/activations math/binary math/reduce math/unary
  nn/classify nn/convolution nn/normalize nn/window common_shapes op registry)
list(JOIN everyday_ops | everyday_ops)
list(FILTER cold_sources EXCLUDE REGEX "/ops/(${everyday_ops}).cc$|/tools/interface.cc$")
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(trestle_cli ${cli_sources})
set_target_properties(trestle_cli PROPERTIES
  OUTPUT_NAME trestle EXPORT_NAME command RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Loading some thirty shared libraries takes longer than compiling a model, so the command takes
# Abseil and protobuf from their archives where those are installed too.
get_target_property(status_library absl::status LOCATION)
cmake_path(GET status_library PARENT_PATH library_folder)
file(GLOB archives ${library_folder}/libabsl_*.a ${library_folder}/libprotobuf.a)
target_link_libraries(trestle_cli PRIVATE trestle trestle_internal CLI11::CLI11
  -Wl,--start-group ${archives} -Wl,--end-group)
target_link_options(trestle_cli PRIVATE LINKER:--as-needed)
set_source_files_properties(cli/main.cc PROPERTIES
  COMPILE_DEFINITIONS TRESTLE_VERSION="${PROJECT_VERSION}")
trestle_warnings(trestle_cli)

if(TRESTLE_SHARED)
  # It has no source of its own: the linker takes what the C interface needs from the archive.
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  add_library(trestle_shared SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  add_library(trestle::c ALIAS trestle_shared)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map)
  set_target_properties(trestle_shared PROPERTIES
    OUTPUT_NAME trestle EXPORT_NAME c SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(trestle_shared INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(trestle_shared PRIVATE trestle)
  target_link_options(trestle_shared PRIVATE
    LINKER:--undefined=trestle_bridge,--version-script=${exports},--no-undefined)
endif()

if(TRESTLE_TENSORFLOW_PYTHON)
  add_subdirectory(tensorflow)
endif()

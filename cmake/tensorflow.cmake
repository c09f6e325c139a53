# The TensorFlow of one Python, for the plug-in and the benchmarks.
execute_process(
  COMMAND ${TRESTLE_TENSORFLOW_PYTHON} -c [[
import importlib.util, sys
print(importlib.util.find_spec("tensorflow").submodule_search_locations[0], sys.prefix, sep=";", end="")
]]
  OUTPUT_VARIABLE folders COMMAND_ERROR_IS_FATAL ANY)
list(GET folders 0 tensorflow_package)
list(GET folders 1 tensorflow_prefix)

# TensorFlow's headers use two header-only containers of LLVM, which conda-forge's package omits.
find_path(TRESTLE_LLVM_INCLUDE_DIR llvm/ADT/DenseMap.h REQUIRED
          HINTS ${tensorflow_package}/include PATH_SUFFIXES llvm-19)
find_path(TRESTLE_LLVM_C_INCLUDE_DIR llvm-c/DataTypes.h REQUIRED
          HINTS ${tensorflow_package}/include PATH_SUFFIXES llvm-c-19)

function(trestle_use_tensorflow target)
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(${target} SYSTEM PRIVATE
    ${tensorflow_prefix}/include ${tensorflow_package}/include
    ${TRESTLE_LLVM_INCLUDE_DIR} ${TRESTLE_LLVM_C_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE NDEBUG)
  # TensorFlow's libraries do the work, and more optimization only lengthens the build.
  target_compile_options(${target} PRIVATE -O1)
  target_link_directories(${target} PRIVATE ${tensorflow_package})
  target_link_libraries(${target} PRIVATE -l:libtensorflow_cc.so.2 -l:libtensorflow_framework.so.2)
endfunction()

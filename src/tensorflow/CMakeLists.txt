# The plug-in is built against the TensorFlow of one Python: pass -DTRESTLE_TENSORFLOW_PYTHON=PATH.
execute_process(
  COMMAND ${TRESTLE_TENSORFLOW_PYTHON} -c [[
import importlib.util, sys
print(importlib.util.find_spec("tensorflow").submodule_search_locations[0], sys.prefix, sep=";", end="")
]]
  OUTPUT_VARIABLE folders COMMAND_ERROR_IS_FATAL ANY)
list(GET folders 0 package)
list(GET folders 1 prefix)

# TensorFlow's headers use two header-only containers of LLVM, which conda-forge's package omits.
find_path(TRESTLE_LLVM_INCLUDE_DIR llvm/ADT/DenseMap.h REQUIRED
          HINTS ${package}/include PATH_SUFFIXES llvm-19)
find_path(TRESTLE_LLVM_C_INCLUDE_DIR llvm-c/DataTypes.h REQUIRED
          HINTS ${package}/include PATH_SUFFIXES llvm-c-19)

add_library(trestle_tensorflow MODULE plugin.cc)
add_dependencies(trestle_tensorflow trestle_shared)
set_target_properties(trestle_tensorflow PROPERTIES
  CXX_STANDARD 17 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(trestle_tensorflow PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(trestle_tensorflow SYSTEM PRIVATE
  ${prefix}/include ${package}/include ${TRESTLE_LLVM_INCLUDE_DIR} ${TRESTLE_LLVM_C_INCLUDE_DIR})
target_compile_definitions(trestle_tensorflow PRIVATE
  NDEBUG TRESTLE_LIBRARY="$<TARGET_SONAME_FILE_NAME:trestle_shared>")
# Nothing in it is hot, and more optimization only lengthens the build.
target_compile_options(trestle_tensorflow PRIVATE -O1)
target_link_directories(trestle_tensorflow PRIVATE ${package})
target_link_libraries(trestle_tensorflow PRIVATE
  -l:libtensorflow_cc.so.2 -l:libtensorflow_framework.so.2 ${CMAKE_DL_LIBS})
install(TARGETS trestle_tensorflow LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

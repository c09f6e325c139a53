cmake_minimum_required(VERSION 4.4)
project(trestle VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "TensorFlow's TF-to-XLA bridge as a small C++ library")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR
    "Trestle needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
# There are no modules, and the scan for them reads each source twice and defeats ccache.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# -O3 takes much longer to compile, for little gain here.
add_compile_options($<$<CONFIG:Release>:-O2>)
# The linker drops what is not used, and packs the relocations.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections,-z,pack-relative-relocs)

set(packaged OFF)
if(PROJECT_IS_TOP_LEVEL AND CMAKE_BUILD_TYPE MATCHES "Rel")
  set(packaged ON)
endif()
option(TRESTLE_SHARED "Build libtrestle.so, which exports the C interface" ${packaged})
set(TRESTLE_TENSORFLOW_PYTHON "" CACHE FILEPATH "Build the plug-in for this Python's TensorFlow")
if(TRESTLE_TENSORFLOW_PYTHON)
  set(TRESTLE_SHARED ON)
endif()
if(TRESTLE_SHARED)
  # The static and the shared library are made of the same objects.
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  add_compile_options(-fno-semantic-interposition)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/warnings.cmake)
if(TRESTLE_TENSORFLOW_PYTHON)
  include(cmake/tensorflow.cmake)
endif()

add_subdirectory(proto)
add_subdirectory(src)
include(cmake/install.cmake)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, the benchmarks and the examples" ON)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
    add_subdirectory(examples)
  endif()
endif()

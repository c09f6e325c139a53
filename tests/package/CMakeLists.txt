# A user's project, which .ci/package builds outside the checkout. With TRESTLE_URL it fetches
# Trestle, and otherwise it finds an installed one.
cmake_minimum_required(VERSION 4.4)
project(user LANGUAGES C CXX)
set(CMAKE_C_STANDARD 23)

if(TRESTLE_URL)
  include(FetchContent)
  FetchContent_Declare(trestle GIT_REPOSITORY ${TRESTLE_URL} GIT_TAG ${TRESTLE_COMMIT}
                       SOURCE_DIR ${TRESTLE_CLONE} BINARY_DIR ${TRESTLE_CLONE}/build
                       PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory build)
  FetchContent_MakeAvailable(trestle)
  if(TARGET bridge_test)
    message(FATAL_ERROR "Fetching Trestle must not build its tests")
  endif()
  add_executable(bridge_graph ${trestle_SOURCE_DIR}/examples/bridge_graph.cc)
  target_link_libraries(bridge_graph PRIVATE trestle::trestle)
  return()
endif()

find_package(trestle 0.1 CONFIG REQUIRED)
add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE trestle::c)

# TensorFlow's own schemas, under their own package and file names.
add_executable(beside_tensorflow beside_tensorflow.cc)
target_link_libraries(beside_tensorflow PRIVATE trestle::trestle protobuf::libprotobuf)
include(tensorflow_schemas.cmake)
add_tensorflow_schemas(beside_tensorflow ${TENSORFLOW_SCHEMAS})

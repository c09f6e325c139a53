find_package(benchmark CONFIG REQUIRED)

add_library(bench_graphs STATIC graphs.cc)
target_link_libraries(bench_graphs PUBLIC trestle trestle_internal)
add_executable(trestle_bench steps.cc)
target_link_libraries(trestle_bench PRIVATE bench_graphs benchmark::benchmark)

# Shows that every benchmark still runs, on its smallest graphs.
add_test(NAME benchmarks COMMAND trestle_bench --benchmark_filter=/10/ --benchmark_min_time=0)
set_tests_properties(benchmarks PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")

foreach(target bench_graphs trestle_bench)
  trestle_warnings(${target})
endforeach()
if(NOT TRESTLE_TENSORFLOW_PYTHON)
  return()
endif()

# The rest is for compare.py, and is built by the target `comparison`.
add_executable(make_case EXCLUDE_FROM_ALL make_case.cc)
target_link_libraries(make_case PRIVATE bench_graphs)

add_executable(floor EXCLUDE_FROM_ALL floor.cc)
target_link_libraries(floor PRIVATE -Wl,--no-as-needed fmt::fmt)

# TensorFlow's own GraphDef class, whose attributes are a map, and slower than those of ours.
include(../tests/package/tensorflow_schemas.cmake)
add_executable(trestle_jobs EXCLUDE_FROM_ALL trestle_jobs.cc)
add_tensorflow_schemas(trestle_jobs ${tensorflow_package}/include)
target_link_libraries(trestle_jobs PRIVATE
  trestle trestle_internal absl::strings protobuf::libprotobuf)

add_executable(tensorflow_jobs EXCLUDE_FROM_ALL tensorflow_jobs.cc)
trestle_use_tensorflow(tensorflow_jobs)
file(GLOB their_abseil ${tensorflow_prefix}/lib/libabsl_*.so)
target_link_libraries(tensorflow_jobs PRIVATE
  ${tensorflow_prefix}/lib/libprotobuf.so ${their_abseil} ${tensorflow_prefix}/lib/libstdc++.so.6)
# So that the search path also serves what those libraries need.
target_link_options(tensorflow_jobs PRIVATE LINKER:--disable-new-dtags)

foreach(target make_case floor trestle_jobs)
  trestle_warnings(${target})
endforeach()
add_custom_target(comparison DEPENDS
  make_case floor trestle_jobs tensorflow_jobs trestle_cli trestle_shared)

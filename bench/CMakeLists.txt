find_package(benchmark CONFIG REQUIRED)

add_executable(trestle_bench bench.cc graphs.cc)
target_link_libraries(trestle_bench PRIVATE trestle benchmark::benchmark)
trestle_warnings(trestle_bench)

# Shows that every benchmark still runs, on its smallest graphs.
add_test(NAME benchmarks COMMAND trestle_bench --benchmark_filter=/1000$ --benchmark_min_time=0)
set_tests_properties(benchmarks PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")

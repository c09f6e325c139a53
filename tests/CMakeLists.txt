find_package(GTest CONFIG REQUIRED)

# The library is what is tested. Optimizing the tests themselves would treble their build time.
add_compile_options($<$<CONFIG:Release>:-O0>)

# One program for each folder of C++ tests, so that work on one room links only that room's.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
foreach(source ${test_sources})
  string(REGEX REPLACE "/.*" "_test" program ${source})
  if(NOT TARGET ${program})
    add_executable(${program})
    target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${program} PRIVATE trestle trestle_internal GTest::gmock_main)
    trestle_warnings(${program})
    add_test(NAME ${program} COMMAND ${program})
  endif()
  target_sources(${program} PRIVATE ${source})
endforeach()

add_subdirectory(fuzz)

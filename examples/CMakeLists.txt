# Built with the tests, or by itself against an installed Trestle:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 4.4)
project(trestle_examples LANGUAGES CXX)

if(NOT TARGET trestle::trestle)
  find_package(trestle CONFIG REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE trestle::trestle)
endforeach()

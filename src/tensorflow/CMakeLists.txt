add_library(trestle_tensorflow MODULE plugin.cc)
trestle_use_tensorflow(trestle_tensorflow)
add_dependencies(trestle_tensorflow trestle_shared)
set_target_properties(trestle_tensorflow PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(trestle_tensorflow PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(trestle_tensorflow PRIVATE
  TRESTLE_LIBRARY="$<TARGET_SONAME_FILE_NAME:trestle_shared>")
target_link_libraries(trestle_tensorflow PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS trestle_tensorflow LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

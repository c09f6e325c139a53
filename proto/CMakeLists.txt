file(GLOB schemas CONFIGURE_DEPENDS trestle/*.proto)

add_library(trestle_proto OBJECT ${schemas})
protobuf_generate(TARGET trestle_proto IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(trestle_proto PRIVATE $<$<CONFIG:Release>:-Os>)
target_compile_features(trestle_proto PUBLIC cxx_std_23)
target_include_directories(trestle_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(trestle_proto PUBLIC protobuf::libprotobuf)

# Compiles TensorFlow's own GraphDef class into a target, from the .proto files under `folder`.
function(add_tensorflow_schemas target folder)
  set(schemas attr_value full_type function graph graph_debug_info node_def op_def resource_handle
              tensor tensor_shape types versions)
  list(TRANSFORM schemas PREPEND tensorflow/core/framework/)
  list(TRANSFORM schemas APPEND .proto OUTPUT_VARIABLE inputs)
  list(TRANSFORM schemas APPEND .pb.cc OUTPUT_VARIABLE generated)
  add_custom_command(OUTPUT ${generated} COMMAND protobuf::protoc -I ${folder} --cpp_out=. ${inputs})
  target_sources(${target} PRIVATE ${generated})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

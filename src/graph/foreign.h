#pragma once

#include <string_view>

namespace trestle {

// Throws, saying what the bytes are and how to get a graph from them, if they are of a kind that
// people mistake for a TensorFlow graph. The path may be empty.
void RefuseForeignFile(std::string_view bytes, std::string_view path);

}  // namespace trestle

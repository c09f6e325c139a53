// The fuzz targets. Any input may be refused; each throws std::logic_error if Trestle blames
// itself, or if what it made does not verify.
#pragma once

#include <string_view>

#include "trestle/compile.h"
#include "trestle/graph/graph.h"

namespace trestle::fuzz {

// Takes the bytes as a model's file: reads, prints, draws, writes back and compiles it.
// Returns whether it could be read.
bool Readers(std::string_view bytes);

// Takes the bytes as the choices that make a graph, and compiles, bridges or rewrites that.
// Returns whether that succeeded.
bool Graphs(std::string_view bytes);

// A graph whose nodes mostly fit their signatures, with sizes and attributes that are mostly
// small, and sometimes absurd. Every string of bytes gives one.
struct Generated {
  Graph graph;
  Interface interface;
};
enum class Marks : uint8_t { kNone, kTpu, kJit };
Generated Generate(std::string_view choices, Marks marks);

}  // namespace trestle::fuzz

#pragma once

#include <string>

namespace trestle::cli {

// Sets malloc up for a run that is short and only grows. The library leaves that to its embedder.
// Call it first, and once.
void PrepareHeap();
// Threads share that heap, and many of them would queue for its lock. Call it before any starts.
void GiveEachThreadAHeap();

// Has another core fault in about as much of the heap as working on this file will take.
void WarmHeapFor(const std::string& path);

}  // namespace trestle::cli

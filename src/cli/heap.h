#pragma once

#include <string>

namespace trestle::cli {

// Sets malloc up for a run that is short and only grows. The library leaves that to its embedder.
// Call it first, and once.
void PrepareHeap();
// Before the first thread starts. It suits a few of them: many would queue for its lock.
void ShareHeapBetweenThreads();

// Has another core fault in about as much of the heap as working on this file will take.
void WarmHeapFor(const std::string& path);

}  // namespace trestle::cli

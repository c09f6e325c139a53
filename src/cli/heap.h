#pragma once

namespace trestle::cli {

// Sets malloc up for a run that is short and only grows. The library leaves that to its embedder.
void PrepareHeap();

}  // namespace trestle::cli

#include "cli/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace trestle::cli {

// Faulting memory in 4 KB at a time would be a third of a run. So one large stretch of addresses is
// taken up front, kept when it is freed, and marked for huge pages. Only what is touched is
// resident.
void PrepareHeap() {
  constexpr int kStretch = 1 << 30;
  constexpr int kUsualPad = 1 << 17;
  constexpr int kProbe = 1 << 20;
  char* start = static_cast<char*>(sbrk(0));
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_TOP_PAD, kStretch);
  // More than the heap has left, so that it grows. Volatile keeps the compiler from dropping it.
  const char* volatile const probe = new (std::nothrow) char[kProbe];
  delete[] probe;
  mallopt(M_TOP_PAD, kUsualPad);
  madvise(start, static_cast<char*>(sbrk(0)) - start, MADV_HUGEPAGE);
}

}  // namespace trestle::cli

#include "cli/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <new>
#include <thread>

namespace trestle::cli {
namespace {

constexpr int kStretch = 1 << 30;

}  // namespace

// Faulting memory in 4 KB at a time would be a third of a run. So one large stretch of addresses is
// taken up front, kept when it is freed, and marked for huge pages. Only what is touched is
// resident.
void PrepareHeap() {
  constexpr int kUsualPad = 1 << 17;
  constexpr int kProbe = 1 << 20;
  char* start = static_cast<char*>(sbrk(0));
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_TOP_PAD, kStretch);
  // More than the heap has left, so that it grows. Volatile keeps the compiler from dropping it.
  const char* volatile const probe = new (std::nothrow) char[kProbe];
  delete[] probe;
  mallopt(M_TOP_PAD, kUsualPad);
  madvise(start, static_cast<char*>(sbrk(0)) - start, MADV_HUGEPAGE);
}

void GiveEachThreadAHeap() { mallopt(M_ARENA_MAX, INT_MAX); }

void WarmHeapFor(const std::string& path) {
  constexpr int64_t kHugePage = 1 << 21;
  constexpr int64_t kMostForTables = int64_t{32} << 20;  // A larger file may be all weights.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || status.st_size < kHugePage / 4) return;
  const int64_t size = std::min(6 * status.st_size, kMostForTables);
  char* const start = static_cast<char*>(sbrk(0)) - kStretch;
  // A page at a time keeps the kernel's lock on the address space short. Contents are not touched.
  std::thread([start, size] {
    for (int64_t at = 0; at < size; at += kHugePage) {
      madvise(start + at, kHugePage, MADV_POPULATE_WRITE);
    }
  }).detach();
}

}  // namespace trestle::cli

#include "base/pages.h"

#include <sys/mman.h>

#include <memory>

namespace trestle {

void PreferHugePages(const void* start, size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  void* aligned = const_cast<void*>(start);
  if (std::align(kHugePage, kHugePage, aligned, size) == nullptr) return;
  madvise(aligned, size - (size % kHugePage), MADV_HUGEPAGE);  // Only a hint, so it may fail.
}

}  // namespace trestle

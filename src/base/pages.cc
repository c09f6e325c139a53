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

std::pmr::memory_resource* HugePageResource() {
  class Resource final : public std::pmr::memory_resource {
    void* do_allocate(size_t size, size_t alignment) override {
      void* block = std::pmr::new_delete_resource()->allocate(size, alignment);
      PreferHugePages(block, size);
      return block;
    }
    void do_deallocate(void* block, size_t size, size_t alignment) override {
      std::pmr::new_delete_resource()->deallocate(block, size, alignment);
    }
    bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }
  };
  static Resource* const resource = std::make_unique<Resource>().release();  // Outlives any graph.
  return resource;
}

}  // namespace trestle

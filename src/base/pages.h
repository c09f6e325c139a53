// Large buffers. Faulting one in 4 KB at a time takes longer than filling it.
#pragma once

#include <cstddef>
#include <memory_resource>

namespace trestle {

// Asks for huge pages behind memory that is about to be filled. It ignores a small range.
void PreferHugePages(const void* start, size_t size);

// The heap, with that request made for each block.
std::pmr::memory_resource* HugePageResource();

// For a std::string or a std::vector.
template <typename Container>
void ReserveHuge(Container& items, size_t count) {
  items.reserve(count);
  PreferHugePages(items.data(), items.capacity() * sizeof(typename Container::value_type));
}

}  // namespace trestle

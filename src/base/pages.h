// Large buffers. Faulting one in 4 KB at a time takes longer than filling it.
#pragma once

#include <cstddef>

namespace trestle {

// Asks for huge pages behind memory that is about to be filled. It ignores a small range.
void PreferHugePages(const void* start, size_t size);

// For a std::string or a std::vector.
template <typename Container>
void ReserveHuge(Container& items, size_t count) {
  items.reserve(count);
  PreferHugePages(items.data(), items.capacity() * sizeof(typename Container::value_type));
}

}  // namespace trestle

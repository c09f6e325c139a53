#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <string_view>
#include <type_traits>

#include "absl/types/span.h"
#include "base/pages.h"

namespace trestle {

// Storage for plain objects that never move and are all freed together.
class Arena {
 public:
  template <typename T>
  absl::Span<T> NewArray(size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    if (count == 0) return {};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer.
    T* items = static_cast<T*>(memory_.allocate(count * sizeof(T), alignof(T)));
    std::uninitialized_default_construct_n(items, count);
    return {items, count};
  }
  template <typename T>
  T* New(const T& value = T()) {
    T* item = NewArray<T>(1).data();
    *item = value;
    return item;
  }
  template <typename Container>
  auto Copy(const Container& items) {
    const auto copy = NewArray<std::remove_cv_t<typename Container::value_type>>(items.size());
    std::copy(items.begin(), items.end(), copy.begin());
    return copy;
  }
  std::string_view Keep(std::string_view text) { return {Copy(text).data(), text.size()}; }

 private:
  std::pmr::monotonic_buffer_resource memory_{size_t{16} << 10, HugePageResource()};
};

}  // namespace trestle

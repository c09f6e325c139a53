#pragma once

#include <cstddef>

namespace trestle {

// For a hash table that only saves work, before an entry is added. It forgets all once it is full,
// and so stays in the processor's cache. What a graph repeats is soon learnt again, and a large
// table would be mostly constants that never come back.
template <typename Table>
Table& WithRoom(Table& memo) {
  constexpr size_t kMostEntries = 7000;
  if (memo.size() >= kMostEntries) {
    memo.clear();
    memo.reserve(kMostEntries);
  }
  return memo;
}

}  // namespace trestle

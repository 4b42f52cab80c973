#pragma once

#include <algorithm>
#include <vector>

namespace armdyno {

// The indexes from 0 to size - 1, or `most` of them, evenly spread.
inline std::vector<size_t> spread_over(size_t size, size_t most) {
  std::vector<size_t> indexes(std::min(size, most));
  for (size_t index = 0; index < indexes.size(); ++index) {
    indexes[index] = index * size / indexes.size();
  }
  return indexes;
}

// The upper of two middle values, or 0 of none.
inline int median_count(std::vector<int> counts) {
  std::ranges::sort(counts);
  return counts.empty() ? 0 : counts[counts.size() / 2];
}

} // namespace armdyno

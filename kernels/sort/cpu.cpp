#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include <wick/kernels/runtime/parallel.h>
#include <wick/kernels/sort/sort.h>

namespace wick::kernels {
namespace {

/// Sorts by counting, if the values are whole numbers of a small range, as a scatter's indices are.
bool sort_by_counting(std::span<const int64_t> values, int64_t* places) {
  if (values.size() < 32) return false;
  const auto [low, high] = std::ranges::minmax(values);
  if (low < 0 || high - low > 16 * std::ssize(values)) return false;
  std::vector<int64_t> starts(high - low + 2);
  for (const int64_t value : values) ++starts[value - low + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int64_t column = 0; const int64_t value : values) places[starts[value - low]++] = column++;
  return true;
}

}  // namespace

void Sort::cpu() const {
  with_type(dtype, [&]<class T>() {
    for_each_share(rows, share_count(rows, 16 * columns), [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        int64_t* places = order + row * columns;
        const T* values = static_cast<const T*>(input) + row * columns;
        if constexpr (std::is_same_v<T, int64_t>) {
          if (!descending && sort_by_counting({values, values + columns}, places)) continue;
        }
        std::iota(places, places + columns, 0);
        std::sort(places, places + columns, [&](int64_t a, int64_t b) { return precedes(values, a, b); });
      }
    });
  });
}

}  // namespace wick::kernels

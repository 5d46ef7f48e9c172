// Each element becomes one integer, its rank's 32 bits above its column, and those are sorted by their
// digits.
#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include <wick/kernels/runtime/parallel.h>
#include <wick/kernels/sort/formulas.h>
#include <wick/kernels/sort/sort.h>

namespace wick::kernels {
namespace {

void sort_keys(std::vector<uint64_t>& keys, std::vector<uint64_t>& spare, bool are_in_column_order) {
  if (keys.size() < 96 || !are_in_column_order) return void(std::ranges::sort(keys));
  uint32_t counts[4][256] = {};
  for (const uint64_t key : keys) {
    for (int digit = 0; digit < 4; ++digit) ++counts[digit][key >> (32 + 8 * digit) & 255];
  }
  spare.resize(keys.size());
  for (int digit = 0; digit < 4; ++digit) {
    const int shift = 32 + 8 * digit;
    uint32_t* starts = counts[digit];
    if (starts[keys[0] >> shift & 255] == keys.size()) continue;
    std::exclusive_scan(starts, starts + 256, starts, 0U);
    for (const uint64_t key : keys) spare[starts[key >> shift & 255]++] = key;
    keys.swap(spare);
  }
}

/// Lists the keys of a row, or if it `selects`, of at least its first `kept` elements.
struct KeyList {
  /// Takes those of some ranks that aren't behind `worst`, and returns the rank that later ones must reach.
  [[gnu::noinline]] uint32_t operator()(std::span<const uint32_t> ranks, int64_t column, uint32_t worst) {
    size_t count = keys.size();
    keys.resize(count + ranks.size());
    for (const uint32_t rank : ranks) {
      keys[count] = uint64_t{rank} << 32 | static_cast<uint64_t>(column++);
      count += rank <= worst ? 1 : 0;
    }
    keys.resize(count);
    if (!selects || std::ssize(keys) < 2 * kept + 16) return worst;
    std::ranges::nth_element(keys, keys.begin() + kept - 1);
    keys.resize(kept);
    return static_cast<uint32_t>(keys.back() >> 32);
  }

  int64_t kept;
  bool selects;
  std::vector<uint64_t> keys;
};

/// Once enough are known, one vector comparison passes over most of the others.
template <class T>
void collect_keys(const Sort& op, const T* row, int64_t least, KeyList& keep) {
  constexpr int64_t run = 64;
  const uint32_t flip = op.descending ? UINT32_MAX : 0;
  uint32_t worst = UINT32_MAX;
  keep.keys.clear();
  for (int64_t begin = 0; begin < op.columns; begin += run) {
    const auto length = static_cast<int>(std::min(run, op.columns - begin));
    uint32_t ranks[run];
    uint32_t best = UINT32_MAX;
    for (int i = 0; i < length; ++i) best = std::min(best, ranks[i] = rank_of(row[begin + i], least, flip));
    if (best <= worst) worst = keep({ranks, ranks + length}, begin, worst);
  }
}

}  // namespace

void Sort::cpu() const {
  if (kept == 0) return;
  with_type(dtype, [&]<class T>() {
    for_each_share(rows, share_count(rows, 8 * columns), [&](Share share) {
      KeyList list{kept, kept <= columns / 16};
      std::vector<uint64_t> spare;
      for (int64_t row = share.begin; row < share.end; ++row) {
        int64_t* places = order + row * columns;
        const T* values = static_cast<const T*>(input) + row * columns;
        int64_t least = 0;
        bool fits = columns <= UINT32_MAX;
        if constexpr (std::is_same_v<T, int64_t>) {
          const auto [low, high] = std::ranges::minmax(std::span(values, columns));
          least = low;
          fits = fits && static_cast<uint64_t>(high) - static_cast<uint64_t>(low) <= UINT32_MAX;
        }
        if (!fits) {
          std::iota(places, places + columns, 0);
          std::sort(places, places + columns, [&](int64_t a, int64_t b) { return precedes(values, a, b); });
          continue;
        }
        vectorized([&list, op = *this, values, least] { collect_keys(op, values, least, list); });
        sort_keys(list.keys, spare, !list.selects);
        for (int64_t place = 0; place < kept; ++place)
          places[place] = static_cast<uint32_t>(list.keys[place]);
      }
    });
  });
}

}  // namespace wick::kernels

// A block finds a row's first elements by radix selection, and sorts only those. Each element becomes one
// key, with its rank above its column, so no two tie. A pass counts the keys by their next digit, which
// narrows down where the last one that is kept lies. As soon as the keys up to there fit in shared memory, a
// last pass collects them. The atomic operations only count and collect, so their order changes no result.
#pragma once

#include <wick/kernels/loops/cuda_rows.h>
#include <wick/kernels/sort/formulas.h>
#include <wick/kernels/sort/sort.h>

namespace wick::kernels {

template <class T>
using SortKey = std::conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>;

template <class T>
__device__ SortKey<T> sort_key(T element, uint32_t column, bool descending) {
  if constexpr (sizeof(T) == 8) {
    const uint64_t rank = static_cast<uint64_t>(element) ^ (descending ? INT64_MAX : uint64_t{1} << 63);
    return SortKey<T>{rank} << 32 | column;
  } else {
    return SortKey<T>{rank_of(element, 0, descending ? UINT32_MAX : 0)} << 32 | column;
  }
}

constexpr int kDigitBits = 11;
constexpr unsigned kDigits = 1U << kDigitBits;

struct ChosenDigit {
  unsigned digit;
  unsigned before, within;  ///< How many keys have a lower digit, and how many have this one.
};

/// Finds the digit of the key at a place in the order, from the counts of all digits. The whole block calls
/// it.
__device__ inline ChosenDigit digit_at(unsigned place, const unsigned* counts) {
  constexpr unsigned each = kDigits / kBlock;
  __shared__ unsigned of_warp[kBlock / kWarp];
  __shared__ ChosenDigit chosen;
  unsigned own = 0;
  for (unsigned i = 0; i < each; ++i) own += counts[threadIdx.x * each + i];
  unsigned through = own;
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const unsigned earlier = __shfl_up_sync(~0U, through, distance);
    if (threadIdx.x % kWarp >= distance) through += earlier;
  }
  if (threadIdx.x % kWarp == kWarp - 1) of_warp[threadIdx.x / kWarp] = through;
  __syncthreads();
  unsigned before = through - own;
#pragma unroll 1
  for (unsigned warp = 0; warp < threadIdx.x / kWarp; ++warp) before += of_warp[warp];
  if (before <= place && place < before + own) {
    unsigned digit = threadIdx.x * each;
#pragma unroll 1
    while (before + counts[digit] <= place) before += counts[digit++];
    chosen = {digit, before, counts[digit]};
  }
  __syncthreads();
  return chosen;
}

/// A bitonic sort by the whole block. The memory has room for the next power of two.
template <class Key>
__device__ void sort_in_block(Key* keys, unsigned count) {
  const unsigned padded = count <= 1 ? 1 : 1U << (32 - __clz(static_cast<int>(count - 1)));
#pragma unroll 1
  for (unsigned place = count + threadIdx.x; place < padded; place += kBlock) keys[place] = ~Key{0};
  __syncthreads();
#pragma unroll 1
  for (unsigned run = 2; run <= padded; run *= 2) {
#pragma unroll 1
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
      for (unsigned pair = threadIdx.x; pair < padded / 2; pair += kBlock) {
        const unsigned low = 2 * pair - (pair & (distance - 1));
        const Key first = keys[low];
        const Key second = keys[low + distance];
        if ((first < second) == ((low & run) == 0)) continue;
        keys[low] = second;
        keys[low + distance] = first;
      }
      __syncthreads();
    }
  }
}

/// Its dynamic shared memory holds `room` keys. That is a power of two, and at least as many as are kept.
template <class T>
__global__ void __launch_bounds__(kBlock) select_kernel(Sort op, UsualTeams<T> teams, unsigned room) {
  using Key = SortKey<T>;
  __shared__ unsigned counts[kDigits];
  Key* keys = dynamic_shared<Key>();
  const auto kept = static_cast<unsigned>(op.kept);
  for_each_row(teams, [&](const auto& team) {
    auto pass = team.passes([&](auto piece) { return piece.template of<T>(op.input); });
    // The last key that is kept lies from `low` to `high`. The keys before it are `ahead` and some more.
    Key low = 0;
    Key high = ~Key{0};
    unsigned ahead = 0;
    unsigned candidates = teams.columns;
#pragma unroll 1
    for (int shift = sizeof(T) == 8 ? 96 : 64;;) {
      const bool collects = candidates <= room;
      if (collects) low = 0;
      shift = shift > kDigitBits ? shift - kDigitBits : 0;
      for (unsigned digit = 0; digit < kDigits; digit += kBlock) counts[digit + threadIdx.x] = 0;
      __syncthreads();
      pass([&]<int N>(RowPiece<N> piece, const auto& held) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const Key key = sort_key(held[i], piece.column + i, op.descending);
          if (key - low > high - low) continue;
          if (collects) {
            keys[atomicAdd(&counts[0], 1U)] = key;
          } else {
            atomicAdd(&counts[static_cast<unsigned>((key - low) >> shift)], 1U);
          }
        }
      });
      __syncthreads();
      if (collects) break;
      const ChosenDigit chosen = digit_at(kept - 1 - ahead, counts);
      low += Key{chosen.digit} << shift;
      high = low + ((Key{1} << shift) - 1);
      ahead += chosen.before;
      candidates = ahead + chosen.within;
    }
    sort_in_block(keys, candidates);
#pragma unroll 1
    for (unsigned place = threadIdx.x; place < kept; place += kBlock)
      op.order[team.row() * op.columns + place] = static_cast<uint32_t>(keys[place]);
  });
}

/// Queues the selection, unless more are kept than a block's shared memory holds. Returns whether it did.
template <class T>
bool launch_selection(const Sort& op, const Stream& stream) {
  constexpr int64_t most = (32 << 10) / sizeof(SortKey<T>);
  if (op.kept > most || op.columns >= 1 << 30) return false;
  // Room for more than are kept saves passes, since the bound then needn't be exact.
  const unsigned room = std::bit_ceil(static_cast<unsigned>(std::min({op.kept + 384, op.columns, most})));
  const UsualTeams<T> teams(RowLayout::strided(op.rows, static_cast<int>(op.columns), 1),
                            common_phase<T>({op.input}), kBlock);
  launch(select_kernel<T>, teams.blocks(), kBlock, room * sizeof(SortKey<T>), stream, op, teams, room);
  return true;
}

}  // namespace wick::kernels

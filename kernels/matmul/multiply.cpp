#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <wick/kernels/matmul/multiply.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

/// The sums take 24 of the 32 registers of AVX-512 and NEON, or 12 of the others' 16.
constexpr int tile_vectors(int lanes) { return vector_registers(lanes) / 8; }

// Each of these adds the products of a word and a vector of words to their sums.

struct FloatTerms {
  template <class V>
  WICK_INLINE static void add(V& sums, const float& left, const V& right) {
    sums += left * right;
  }
};

/// What the instruction below computes, so that any CPU can test the code around it.
struct EmulatedPairTerms {
  template <class V>
  WICK_INLINE static void add(V& sums, const float& left, const V& right) {
    using Words = decltype(right < right);
    constexpr int32_t high = ~0xffff;
    const auto word = __builtin_bit_cast(int32_t, left);
    const auto words = __builtin_bit_cast(Words, right);
    sums += __builtin_bit_cast(float, word& high) * __builtin_bit_cast(V, words & high);
    sums += __builtin_bit_cast(float, word << 16) * __builtin_bit_cast(V, (words & 0xffff) * 0x10000);
  }
};

#ifdef __x86_64__
struct PairTerms {
  [[gnu::target("avx512bf16," WICK_AVX512)]] static void add(Vector16& sums, const float& left,
                                                             const Vector16& right) {
    sums = _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(_mm512_set1_ps(left)),
                            reinterpret_cast<__m512bh>(right));
  }
};
#endif

constexpr int kMostGathered = 256;

struct Tile {
  const float* left;
  int64_t row_stride, column_stride;  ///< Of the left factor.
  const float* right;
  float* result;
  int64_t result_stride;
  const float* addend;  ///< What the sums are added to, or null.
  int64_t addend_stride;
};

/// A product of exactly `Rows` by `Vectors`. The left factor is read a word at a time, so any strides do.
template <class Terms, class V, int Rows, int Vectors>
WICK_INLINE inline void multiply_tile(const TileProduct& p, Tile tile) {
  WICK_UNROLL for (int row = 0; row < Rows; ++row) {
    WICK_UNROLL for (int column = 0; column < Vectors * kLanes<V>; column += kLineFloats)
        prefetch_to_write(tile.result + row * tile.result_stride + column);
  }
  V sums[Rows][Vectors] = {};
  int64_t remaining = p.depth;
  do {
    V factors[Vectors];
    WICK_UNROLL for (int v = 0; v < Vectors; ++v) factors[v] = load_vector<V>(tile.right + v * kLanes<V>);
    WICK_UNROLL for (int row = 0; row < Rows; ++row) {
      WICK_UNROLL for (int v = 0; v < Vectors; ++v)
          Terms::add(sums[row][v], tile.left[row * tile.row_stride], factors[v]);
    }
    tile.left += tile.column_stride;
    tile.right += p.right.row_stride;
  } while (--remaining > 0);

  WICK_UNROLL for (int row = 0; row < Rows; ++row) {
    WICK_UNROLL for (int v = 0; v < Vectors; ++v) {
      float* to = tile.result + row * tile.result_stride + v * kLanes<V>;
      if (tile.addend != nullptr)
        sums[row][v] += load_vector<V>(tile.addend + row * tile.addend_stride + v * kLanes<V>);
      store_vector(to, sums[row][v]);
    }
  }
}

/// Finds the narrowest tile that covers the columns.
template <class Terms, class V, int Rows, int Vectors = tile_vectors(kLanes<V>)>
WICK_INLINE inline void multiply_covering(const TileProduct& p, int64_t columns, Tile tile) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * kLanes<V>)
      return multiply_covering<Terms, V, Rows, Vectors - 1>(p, columns, tile);
  }
  multiply_tile<Terms, V, Rows, Vectors>(p, tile);
}

/// Fetches some terms of the left factor for the strip that starts at a row.
WICK_INLINE inline void prefetch_left(const TileProduct& p, int64_t row, int64_t first, int64_t end) {
  const Matrix& left = p.left;
  if (left.column_stride != 1) {  // The next rows share this strip's lines, so go a whole line ahead.
    for (int64_t k = first; k < end; ++k)
      prefetch(left.data, (row + kLineFloats + k * left.column_stride) * 4);
    return;
  }
  for (int64_t k = round_up(first, kLineFloats); k < end; k += kLineFloats) {
    WICK_UNROLL for (int i = 0; i < kTileRows; ++i)
        prefetch(left.data, ((row + i) * left.row_stride + k) * 4);
  }
}

/// Takes `Rows` rows of the left factor, which then stay in L1, across all of the right one.
template <class Terms, class V, int Rows>
WICK_INLINE inline void multiply_strip(const TileProduct& p, int64_t row, int64_t terms_ahead,
                                       Prefetcher& prefetcher) {
  constexpr int64_t width = int64_t{tile_vectors(kLanes<V>)} * kLanes<V>;
  Matrix left = p.left.from(row, 0);
  // In a transposed factor each term has a cache line of its own, and too many of those wouldn't stay.
  float gathered[kMostGathered * Rows];
  if (left.column_stride > kTileRows && p.depth > 64 && p.depth <= kMostGathered && p.columns > 2 * width) {
    for (int64_t k = 0; k < p.depth; ++k)
      std::memcpy(gathered + k * Rows, left.floats() + k * left.column_stride, Rows * sizeof(float));
    left = {gathered, 1, Rows};
  }
  for (int64_t column = 0, panel = 0; column < p.columns; column += width, ++panel) {
    const int64_t columns = std::min(width, p.columns - column);
    if (terms_ahead > 0)
      prefetch_left(p, row + Rows, panel * terms_ahead, std::min(p.depth, (panel + 1) * terms_ahead));
    prefetcher.advance(Rows * columns * p.depth * (p.pairs ? 2 : 1));

    // A tile that ends inside a vector goes through a spare one.
    float spare[Rows * width];
    float* result = p.result + row * p.result_stride + column;
    const float* addend = p.accumulate ? result : p.bias != nullptr ? p.bias + column : nullptr;
    const int64_t addend_stride = p.accumulate ? p.result_stride : 0;
    const bool whole = columns % kLanes<V> == 0;
    multiply_covering<Terms, V, Rows>(
        p, columns,
        {left.floats(), left.row_stride, left.column_stride, p.right.data + panel * p.right.panel_stride,
         whole ? result : spare, whole ? p.result_stride : width, whole ? addend : nullptr, addend_stride});
    for (int i = 0; i < Rows && !whole; ++i, result += p.result_stride) {
      for (int64_t j = 0; j < columns; ++j)
        result[j] = spare[i * width + j] + (addend != nullptr ? addend[i * addend_stride + j] : 0);
    }
  }
}

template <class Terms, class V>
WICK_INLINE inline void multiply_strips(const TileProduct p, Prefetcher& prefetcher) {
  const int64_t panels = ceil_div(p.columns, int64_t{tile_vectors(kLanes<V>)} * kLanes<V>);
  const int64_t terms_ahead = p.left_is_cached ? 0 : ceil_div(p.depth, panels);
  // Fewer than four rows have too few sums to hide the additions' latency, so the last strips even out.
  int64_t row = 0;
  for (; (p.rows - row >= 10 && p.rows - row != 13) || p.rows - row == kTileRows; row += kTileRows)
    multiply_strip<Terms, V, kTileRows>(p, row, terms_ahead, prefetcher);
  for (; (p.rows - row) % 4 != 0 && p.rows - row >= 5; row += 5)
    multiply_strip<Terms, V, 5>(p, row, terms_ahead, prefetcher);
  for (; p.rows - row >= 4; row += 4) multiply_strip<Terms, V, 4>(p, row, terms_ahead, prefetcher);
  for (; p.rows - row >= 2; row += 2) multiply_strip<Terms, V, 2>(p, row, terms_ahead, prefetcher);
  if (row < p.rows) multiply_strip<Terms, V, 1>(p, row, terms_ahead, prefetcher);
}

#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx512bf16," WICK_AVX512)]] void multiply_pairs(const TileProduct& product,
                                                                             Prefetcher& prefetcher) {
  multiply_strips<PairTerms, Vector16>(product, prefetcher);
}
#endif

void multiply_floats(const TileProduct& product, Prefetcher& prefetcher) {
  with_vectors([&]<class V>() WICK_INLINE { multiply_strips<FloatTerms, V>(product, prefetcher); });
}

}  // namespace

int panel_width() { return tile_vectors(vector_lanes()) * vector_lanes(); }

void multiply(const TileProduct& product, Prefetcher& prefetcher) {
  if (!product.pairs) return multiply_floats(product, prefetcher);
#ifdef __x86_64__
  if (cpu_isa() == Isa::avx512_bf16) return multiply_pairs(product, prefetcher);
#endif
  // Only tests come here, so the strips of one row are all that is worth compiling.
  with_vectors([&]<class V>() WICK_INLINE {
    for (int64_t row = 0; row < product.rows; ++row)
      multiply_strip<EmulatedPairTerms, V, 1>(product, row, 0, prefetcher);
  });
}

}  // namespace wick::kernels

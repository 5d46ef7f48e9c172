// The two inner loops of every product: a tile of sums held in registers, and a transposition.

#include <utility>

#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

constexpr int kTileRows = 6;

/// The sums take 24 of AVX-512's 32 registers, or 12 of the others' 16.
template <class V>
constexpr int kTileVectors = kLanes<V> == 16 ? 4 : 2;

/// A product of exactly `Rows` by `Vectors`. The left factor is read an element at a time, so any strides do.
template <class V, int Rows, int Vectors>
WICK_INLINE inline void multiply_tile(const Gemm& p) {
  V sums[Rows][Vectors] = {};
  const float* left = p.left.data;
  const float* right = p.right.data;
  int64_t remaining = p.depth;
  do {
    V factors[Vectors];
    WICK_UNROLL for (int v = 0; v < Vectors; ++v) factors[v] = load_vector<V>(right + v * kLanes<V>);
    WICK_UNROLL for (int row = 0; row < Rows; ++row) {
      const float factor = left[row * p.left.row_stride];
      WICK_UNROLL for (int v = 0; v < Vectors; ++v) sums[row][v] += factor * factors[v];
    }
    left += p.left.column_stride;
    right += p.right.row_stride;
  } while (--remaining > 0);

  WICK_UNROLL for (int row = 0; row < Rows; ++row) {
    WICK_UNROLL for (int v = 0; v < Vectors; ++v) {
      float* to = p.result + row * p.result_stride + v * kLanes<V>;
      store_vector(to, p.accumulate ? sums[row][v] + load_vector<V>(to) : sums[row][v]);
    }
  }
}

/// Finds the narrowest tile that covers the columns.
template <class V, int Rows, int Vectors = kTileVectors<V>>
WICK_INLINE inline void multiply_covering(const Gemm& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes<V>) return multiply_covering<V, Rows, Vectors - 1>(p);
  }
  multiply_tile<V, Rows, Vectors>(p);
}

/// Fetches what the next strip will need of these columns of the result, and their share of the left factor.
WICK_INLINE inline void prefetch_next_strip(const Gemm& p, int64_t row, int64_t column, int64_t columns) {
  const int64_t first_term = p.depth * column / p.columns;
  const int64_t end_term = p.depth * (column + columns) / p.columns;
  for (int64_t i = row; i < std::min(p.rows, row + kTileRows); ++i) {
    for (int64_t j = 0; j < columns; j += kCacheLine) prefetch(p.result + i * p.result_stride + column + j);
    if (p.left.column_stride != 1) continue;
    for (int64_t k = first_term; k < end_term; k += kCacheLine) prefetch(p.left.from(i, k).data);
  }
  // In a transposed factor the next rows share this strip's lines, so go a whole line ahead.
  if (p.left.column_stride == 1 || row + kCacheLine >= p.rows) return;
  for (int64_t k = first_term; k < end_term; ++k) prefetch(p.left.from(row + kCacheLine, k).data);
}

/// Takes `Rows` rows of the left factor across all of the right one.
template <class V, int Rows>
WICK_INLINE inline void multiply_strip(const Gemm& p, int64_t row, bool packed) {
  const int64_t panel_stride = packed ? p.depth * kPanel : kPanel;
  constexpr int64_t width = int64_t{kTileVectors<V>} * kLanes<V>;
  for (int64_t column = 0; column < p.columns; column += width) {
    const int64_t columns = std::min(width, p.columns - column);
    const Matrix right = {p.right.data + column / kPanel * panel_stride + column % kPanel,
                          p.right.row_stride};
    float* result = p.result + row * p.result_stride + column;
    if (packed) prefetch_next_strip(p, row + Rows, column, columns);
    // A tile that ends inside a vector goes through a spare one.
    float spare[Rows * width];
    const bool whole = columns % kLanes<V> == 0;
    multiply_covering<V, Rows>({Rows, columns, p.depth, p.left.from(row, 0), right, whole ? result : spare,
                                whole ? p.result_stride : width, whole && p.accumulate});
    for (int i = 0; i < Rows && !whole; ++i, result += p.result_stride) {
      for (int64_t j = 0; j < columns; ++j) result[j] = spare[i * width + j] + (p.accumulate ? result[j] : 0);
    }
  }
}

void multiply_strips(const Gemm& product, bool packed) {
  with_vectors([p = product, packed]<class V>() WICK_INLINE {
    int64_t row = 0;
    // Two rows have too few sums to hide the additions' latency, so the last eight go as four and four.
    for (; p.rows - row >= kTileRows && p.rows - row != 8; row += kTileRows)
      multiply_strip<V, kTileRows>(p, row, packed);
    for (; p.rows - row >= 4; row += 4) multiply_strip<V, 4>(p, row, packed);
    for (; row < p.rows; ++row) multiply_strip<V, 1>(p, row, packed);
  });
}

/// Alternates the lanes of two vectors, starting at lane `First` of each.
template <int First, class V, int... Lane>
WICK_INLINE inline V interleave(const V& a, const V& b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kLanes<V>)...);
}

/// Transposes a square of vectors by log2(lanes) perfect shuffles.
template <class V>
WICK_INLINE inline void transpose_square(const float* from, int64_t from_stride, float* to,
                                         int64_t to_stride) {
  constexpr int n = kLanes<V>;
  constexpr auto lanes = std::make_integer_sequence<int, n>();
  V rows[n];
  WICK_UNROLL for (int i = 0; i < n; ++i) rows[i] = load_vector<V>(from + i * from_stride);
  WICK_UNROLL for (int mixed = 1; mixed < n; mixed *= 2) {
    V shuffled[n];
    WICK_UNROLL for (int i = 0; i < n / 2; ++i) {
      shuffled[2 * i] = interleave<0>(rows[i], rows[i + n / 2], lanes);
      shuffled[2 * i + 1] = interleave<n / 2>(rows[i], rows[i + n / 2], lanes);
    }
    WICK_UNROLL for (int i = 0; i < n; ++i) rows[i] = shuffled[i];
  }
  WICK_UNROLL for (int i = 0; i < n; ++i) store_vector(to + i * to_stride, rows[i]);
}

}  // namespace

void multiply_cached(const Gemm& product) { multiply_strips(product, false); }
void multiply_packed(const Gemm& product) { multiply_strips(product, true); }

void copy_matrix(int64_t rows, int64_t columns, Matrix from, float* to, int64_t to_stride) {
  with_vectors([=]<class V>() WICK_INLINE {
    constexpr int n = kLanes<V>;
    const int64_t whole_columns = columns / n * n;
    const int64_t whole_rows = from.column_stride == 1 ? rows : rows / n * n;
    if (from.column_stride == 1) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < whole_columns; j += n)
          store_vector(to + i * to_stride + j, load_vector<V>(from.from(i, j).data));
      }
    } else {
      for (int64_t j = 0; j < whole_columns; j += n) {
        for (int64_t i = 0; i < whole_rows; i += n)
          transpose_square<V>(from.from(i, j).data, from.column_stride, to + i * to_stride + j, to_stride);
      }
    }
    for (int64_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
      for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
        to[i * to_stride + j] = *from.from(i, j).data;
    }
  });
}

}  // namespace wick::kernels

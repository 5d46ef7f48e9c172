// Cuts a product among threads, and each thread's part into blocks whose right factor stays in L2.

#include <cstdlib>

#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/matmul/multiply.h>
#include <wick/kernels/runtime/constants.h>
#include <wick/kernels/runtime/host_device.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

// A block of the right factor usually has at most so many words of the depth, and at most so many in all.
constexpr int64_t kBlockWords = 256;
constexpr int64_t kBlockSize = kBlockWords * 256;
constexpr int64_t kBlockRows = 96;  // For a left factor that must be converted or copied.

/// Whether to multiply pairs of bfloat16. Small products wouldn't repay the conversions.
bool uses_pairs(const Gemm& p) {
  static const bool has_pairs = cpu_isa() == Isa::avx512_bf16 || std::getenv("WICK_EMULATE_BF16") != nullptr;
  return has_pairs && p.precision == DType::bfloat16 && p.depth >= 32 && p.columns >= 32;
}

Gemm rows_of(Gemm p, int64_t begin, int64_t end) {
  p.rows = std::min(end, p.rows) - begin;
  p.left = p.left.from(begin, 0);
  p.result += begin * p.result_stride;
  return p;
}

Gemm columns_of(Gemm p, int64_t begin, int64_t end) {
  p.columns = std::min(end, p.columns) - begin;
  p.right = p.right.from(0, begin);
  p.result += begin;
  if (p.bias != nullptr) p.bias += begin;
  return p;
}

Gemm terms_of(Gemm p, int64_t begin, int64_t end) {
  p.depth = std::min(end, p.depth) - begin;
  p.left = p.left.from(0, begin);
  p.right = p.right.from(begin, 0);
  p.accumulate |= begin > 0;
  if (begin > 0) p.bias = nullptr;
  return p;
}

/// How a product's right factor is cut into blocks.
struct Blocks {
  explicit Blocks(const Gemm& p)
      : pairs(uses_pairs(p)),
        depth(even_block(p.depth, (pairs ? 2 : 1) * most_words(p), 2)),
        columns(even_block(p.columns, kBlockSize / words(depth) / kMostPanelWidth * kMostPanelWidth,
                           panel_width())),
        down(ceil_div(p.depth, depth)),
        count(down * ceil_div(p.columns, columns)) {}

  /// A narrow factor has room for longer blocks, with which the left one's rows are read in fewer pieces.
  static int64_t most_words(const Gemm& p) {
    const bool reads_rows = p.packed != nullptr || p.left.column_stride == 1;  // As PackedFactor assumes.
    return reads_rows && 2 * kBlockWords * p.columns <= kBlockSize ? 2 * kBlockWords : kBlockWords;
  }

  int64_t words(int64_t terms) const { return pairs ? ceil_div(terms, 2) : terms; }
  int64_t packed_size() const { return words(depth) * columns; }
  int64_t first_term(int64_t block) const { return block % down * depth; }
  int64_t first_column(int64_t block) const { return block / down * columns; }

  /// What a product of only some columns, from `first` on, has to do with a block.
  struct Part {
    int64_t column, columns, terms;  ///< The column is counted from that first one.
    int64_t offset;                  ///< In the packed factor.
  };
  Part part(const Gemm& p, int64_t first, int64_t block) const {
    const int64_t column = std::max(first_column(block), first);
    const int64_t terms = std::min(depth, p.depth - first_term(block));
    return {column - first, std::min(first_column(block) + columns, first + p.columns) - column, terms,
            block * packed_size() + (column - first_column(block)) * words(terms)};
  }

  /// Packs one of the product's blocks, or finds that it is fine where it lies if that is allowed.
  Panels pack(const Gemm& p, int64_t block, float* panels, float* scratch, bool may_stay) const {
    const int64_t terms = std::min(depth, p.depth - first_term(block));
    const int64_t across = std::min(columns, p.columns - first_column(block));
    const Matrix given = p.right.from(first_term(block), first_column(block));
    const Matrix right = as_words(across, terms, given.transposed(), pairs, scratch).transposed();
    const int64_t rows = words(terms);
    constexpr int64_t fits_l1 = 6144;
    if (may_stay && right.column_stride == 1 && across % vector_lanes() == 0 &&
        rows * right.row_stride <= fits_l1)
      return Panels::of_rows(right.floats(), right.row_stride);

    const int width = panel_width();
    // The spare lanes' sums are dropped, but leftover subnormals there would be slow.
    if (across % width != 0) std::fill_n(panels + across / width * width * rows, rows * width, 0.0F);
    // Going across a few rows at a time reads memory in order.
    const int64_t step = right.column_stride == 1 ? 16 : rows;
    for (int64_t row = 0; row < rows; row += step) {
      for (int64_t column = 0; column < across; column += width) {
        copy_matrix(std::min(step, rows - row), std::min<int64_t>(width, across - column),
                    right.from(row, column), panels + column * rows + row * width, width);
      }
    }
    return Panels::packed(panels, rows);
  }

  bool pairs;
  int64_t depth, columns, down, count;
};

/// Multiplies a transposed left factor through a copy, in which each strip of rows is dense.
void multiply_copied(TileProduct product, float* strips, Prefetcher& prefetcher) {
  const Matrix left = product.left;
  const int64_t rows = product.rows;
  const int64_t strip_size = odd_lines(product.depth * kTileRows + kLanes<Vector8>);
  vectorized([=, depth = product.depth] {
    for (int64_t term = 0; term < depth; ++term) {
      const float* from = left.floats() + term * left.column_stride;
      for (int64_t row = 0; row < rows; row += kLineFloats)
        prefetch(from + row, kRowsAhead * left.column_stride * sizeof(float));
      float* to = strips + term * kTileRows;
      // A vector is longer than a strip is high. The next term overwrites what goes beyond.
      int64_t row = 0;
      for (; row + kLanes<Vector8> <= rows; row += kTileRows, to += strip_size)
        store_vector(to, load_vector<Vector8>(from + row));
      for (int i = 0; row + i < rows; ++i) to[i / kTileRows * strip_size + i % kTileRows] = from[row + i];
    }
  });
  for (int64_t row = 0; row < rows; row += kTileRows, strips += strip_size) {
    product.rows = std::min<int64_t>(kTileRows, rows - row);
    product.left = {strips, 1, kTileRows};
    multiply(product, prefetcher);
    product.result += kTileRows * product.result_stride;
  }
}

/// A packed right factor may be that of a wider product, of which this one starts at the column `first`.
void multiply_blocks(const Gemm& p, const Blocks& blocks, int64_t first, float* scratch,
                     Prefetcher& prefetcher, bool left_is_cached) {
  float* const right_words = scratch + kGemmScratch / 3;
  float* const left_words = right_words + kGemmScratch / 3;
  const bool converts = blocks.pairs || p.left.dtype != DType::float32;
  // The terms of a large transposed factor lie so far apart that they would evict each other from the cache.
  const bool copies =
      !converts && !left_is_cached && p.left.row_stride == 1 && p.left.column_stride > kMostPanelWidth;
  const int64_t rows = converts || copies ? kBlockRows : p.rows;
  for (int64_t block = 0; block < blocks.count; ++block) {
    const int64_t term = blocks.first_term(block);
    const auto [column, columns, terms, offset] = blocks.part(p, first, block);
    if (columns <= 0) continue;
    const int64_t words = blocks.words(terms);
    // A frozen model's weights come from memory, and a few rows would spend much of their time waiting.
    if (p.packed != nullptr && !left_is_cached) {
      const Blocks::Part next = blocks.part(p, first, block + 1);
      prefetcher = {};
      prefetcher.add(p.packed + next.offset,
                     next.columns * blocks.words(next.terms) * int64_t{sizeof(float)});
      prefetcher.spread_over(p.rows * columns * terms);
    }
    const Panels right = p.packed != nullptr ? Panels::packed(p.packed + offset, words)
                                             : blocks.pack(p, block, scratch, right_words, true);
    for (int64_t row = 0; row < p.rows; row += rows) {
      const int64_t count = std::min(rows, p.rows - row);
      const Matrix left = p.left.from(row, term);
      const TileProduct part{count,
                             columns,
                             words,
                             as_words(count, terms, left, blocks.pairs, left_words),
                             right,
                             p.result + row * p.result_stride + column,
                             p.result_stride,
                             p.accumulate || term > 0,
                             blocks.pairs,
                             left_is_cached || converts || copies,
                             p.bias != nullptr ? p.bias + column : nullptr};
      copies ? multiply_copied(part, left_words, prefetcher) : multiply(part, prefetcher);
    }
  }
}

void multiply_on_all_threads(const Gemm& p) {
  // Cutting the longest side repeats the least reading. Cutting the depth also costs a result for each share.
  const bool is_packed = p.packed != nullptr;
  const bool by_depth =
      !is_packed && p.depth > 4 * std::max(p.rows, p.columns) && p.result_stride == p.columns;
  const bool by_rows = p.rows >= p.columns;
  const int64_t step = by_rows && !by_depth ? 2 : is_packed ? panel_width() : kMostLanes;
  const int64_t steps = ceil_div(by_depth ? p.depth : std::max(p.rows, p.columns), step);
  const int shares =
      share_count(steps, p.rows * round_up(p.columns, kMostLanes) * p.depth / steps / kMostLanes);

  const ShareArrays scratch(shares, kGemmScratch);
  const bool has_partials = by_depth && shares > 1;
  // Threads that come back to their parts of the same short rows would prefetch each other's cache lines.
  const int64_t own_size = p.rows * ceil_div(steps, shares) * step;
  const bool works_apart = shares > 1 && !by_depth && !by_rows && !p.accumulate &&
                           p.depth > 2 * kBlockWords && own_size <= 2 * kBlockSize;
  const ShareArrays partial(shares, has_partials ? p.rows * p.columns : works_apart ? own_size : 0);
  for_each_share(steps, shares, [&](Share share) {
    const int64_t begin = share.begin * step;
    const bool picks_columns = is_packed && !by_rows;
    const auto cut = by_depth ? terms_of : by_rows ? rows_of : columns_of;
    Gemm part = cut(p, begin, share.end * step);
    float* const target = part.result;
    if (has_partials || works_apart) {
      part.result = partial[share.index];
      part.result_stride = part.columns;
      part.accumulate = false;
    }
    Prefetcher prefetcher;
    multiply_blocks(part, Blocks(is_packed ? p : part), picks_columns ? begin : 0, scratch[share.index],
                    prefetcher, false);
    if (works_apart)
      copy_matrix(part.rows, part.columns, {part.result, part.columns}, target, p.result_stride);
  });
  if (has_partials) partial.sum_into(p.result, p.accumulate);
}

}  // namespace

PackedFactor::PackedFactor(int64_t depth, int64_t columns, Matrix first, DType precision, int count,
                           int64_t step) {
  const Gemm shape{.columns = columns, .depth = depth, .precision = precision};
  const Blocks blocks(shape);
  size_ = blocks.count * blocks.packed_size();
  const Constants::Key key{
      depth, columns, first.row_stride, first.column_stride, static_cast<int>(first.dtype), blocks.pairs,
      count, step};
  buffer_ = Constants::derive(first.data, key, [&] {
    Buffer buffer(count * size_ * sizeof(float), Device::cpu);
    const int shares = share_count(count * blocks.count, blocks.packed_size());
    const ShareArrays scratch(shares, blocks.packed_size());
    for_each_share(count * blocks.count, shares, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        Gemm p = shape;
        p.right = first;
        p.right.data = static_cast<const char*>(first.data) + i / blocks.count * step * size_of(first.dtype);
        blocks.pack(p, i % blocks.count, buffer.data<float>() + i * blocks.packed_size(),
                    scratch[share.index], false);
      }
    });
    return buffer;
  });
}

void gemm(const Gemm& product, float* scratch, Prefetcher& prefetcher) {
  multiply_blocks(product, Blocks(product), 0, scratch, prefetcher, true);
}

void gemm(const Gemm& p) {
  if (Constants::hold(p.right.data)) {
    Gemm product = p;
    product.packed = PackedFactor(p.depth, p.columns, p.right, p.precision)[0];  // The constants keep it.
    return multiply_on_all_threads(product);
  }
  // Packing a linear layer's transposed weights would cost a small batch as much as the product does. The
  // product's transpose reads them where they lie.
  const bool transposes = p.right.column_stride != 1 && p.left.column_stride == 1 && !p.accumulate &&
                          p.rows * (p.depth + 2 * p.columns) < p.columns * p.depth;
  if (!transposes) return multiply_on_all_threads(p);
  const Buffer turned(p.rows * p.columns * sizeof(float), Device::cpu);
  multiply_on_all_threads({p.columns, p.rows, p.depth, p.right.transposed(), p.left.transposed(),
                           turned.data<float>(), p.rows, false, p.precision});
  // A few columns at a time, so that they are still in the cache for the bias.
  for (int64_t column = 0; column < p.columns; column += kMostPanelWidth) {
    const Gemm part = columns_of(p, column, column + kMostPanelWidth);
    copy_matrix(p.rows, part.columns, {turned.data<float>() + column * p.rows, 1, p.rows}, part.result,
                p.result_stride);
    for (int64_t row = 0; row < p.rows && p.bias != nullptr; ++row) {
      for (int64_t i = 0; i < part.columns; ++i) part.result[row * p.result_stride + i] += part.bias[i];
    }
  }
}

}  // namespace wick::kernels

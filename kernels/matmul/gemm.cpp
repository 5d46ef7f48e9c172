// Cuts a product among threads, and each thread's part into blocks whose right factor stays in L2.

#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/host_device.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;

/// The size of the fewest equal blocks that cover `total`, in steps of `step`.
int64_t even_block(int64_t total, int64_t most, int64_t step) {
  return round_up(ceil_div(total, ceil_div(total, most)), step);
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
  return p;
}

Gemm terms_of(Gemm p, int64_t begin, int64_t end) {
  p.depth = std::min(end, p.depth) - begin;
  p.left = p.left.from(0, begin);
  p.right = p.right.from(begin, 0);
  p.accumulate |= begin > 0;
  return p;
}

/// Multiplies by a copy of the right factor in which each panel is contiguous.
void pack_and_multiply(Gemm p, float* panels) {
  const int64_t panel_size = p.depth * kPanel;
  for (int64_t column = 0; column < p.columns; column += kPanel) {
    const int64_t columns = std::min(kPanel, p.columns - column);
    float* panel = panels + column / kPanel * panel_size;
    // The spare lanes' sums are dropped, but leftover subnormals there would be slow.
    if (columns % kMostLanes != 0) std::fill_n(panel, panel_size, 0.0F);
    copy_matrix(p.depth, columns, p.right.from(0, column), panel, kPanel);
  }
  p.right = {panels, kPanel};
  multiply_packed(p);
}

}  // namespace

int64_t gemm_scratch(int64_t columns, int64_t depth) {
  return std::min(round_up(columns, kPanel), kBlockColumns) * std::min(depth, kBlockDepth);
}

void gemm(const Gemm& p, float* scratch) {
  const int64_t depth = even_block(p.depth, kBlockDepth, kMostLanes);
  const int64_t columns = even_block(p.columns, kBlockColumns, kPanel);
  for (int64_t column = 0; column < p.columns; column += columns) {
    for (int64_t term = 0; term < p.depth; term += depth) {
      pack_and_multiply(terms_of(columns_of(p, column, column + columns), term, term + depth), scratch);
    }
  }
}

void gemm(const Gemm& p) {
  // Cutting the longest side repeats the least reading. Cutting the depth also costs a result for each share.
  const bool by_depth = p.depth > 4 * std::max(p.rows, p.columns) && p.result_stride == p.columns;
  const bool by_rows = p.rows >= p.columns;
  const int64_t step = by_rows && !by_depth ? 2 : kMostLanes;
  const int64_t steps = ceil_div(by_depth ? p.depth : std::max(p.rows, p.columns), step);
  const int shares = share_count(steps, p.rows * p.columns * p.depth / steps / kMostLanes);

  const ShareArrays scratch(shares, gemm_scratch(p.columns, p.depth));
  if (shares == 1) return gemm(p, scratch[0]);
  const ShareArrays partial(shares, by_depth ? p.rows * p.columns : 0);
  for_each_share(steps, shares, [&](Share share) {
    const auto cut = by_depth ? terms_of : by_rows ? rows_of : columns_of;
    Gemm part = cut(p, share.begin * step, share.end * step);
    if (by_depth) {
      part.result = partial[share.index];
      part.accumulate = false;
    }
    gemm(part, scratch[share.index]);
  });
  if (by_depth) partial.sum_into(p.result, p.accumulate);
}

ShareArrays::ShareArrays(int shares, int64_t size)
    : shares_(shares),
      size_(size),
      stride_(round_up(size, kMostLanes)),
      buffer_(shares * stride_ * sizeof(float), Device::cpu) {}

void ShareArrays::sum_into(float* total, bool accumulate) const {
  parallel_for(size_, shares_, [=, this](Share part) {
    for (int share = 0; share < shares_; ++share) {
      const float* terms = (*this)[share];
      const bool first = share == 0 && !accumulate;
      for (int64_t i = part.begin; i < part.end; ++i) total[i] = first ? terms[i] : total[i] + terms[i];
    }
  });
}

void ShareArrays::sum_transposed_into(float* total, int64_t rows, bool accumulate) const {
  sum_into((*this)[0], false);
  const ShareArrays upright(1, size_);
  copy_matrix(rows, size_ / rows, {(*this)[0], 1, rows}, upright[0], size_ / rows);
  upright.sum_into(total, accumulate);
}

}  // namespace wick::kernels

#pragma once

// The inner loop of every product on the CPU: a tile of sums that stays in registers.

#include <wick/kernels/loops/prefetcher.h>
#include <wick/kernels/matmul/matrix.h>

namespace wick::kernels {

/// A product is fastest if its rows are a multiple of this.
constexpr int kTileRows = 6;

/// The columns of a tile on this CPU. They divide kMostPanelWidth.
int panel_width();
constexpr int kMostPanelWidth = 64;

/// A right factor, cut into panels of panel_width() columns. The last may be narrower, but it is read in
/// whole vectors.
struct Panels {
  const float* data;
  int64_t row_stride, panel_stride;

  /// Dense [depth, panel_width()] panels, one after another.
  static Panels packed(const float* data, int64_t depth) {
    return {data, panel_width(), depth * panel_width()};
  }
  /// An ordinary matrix.
  static Panels of_rows(const float* data, int64_t row_stride) { return {data, row_stride, panel_width()}; }
};

/// result[rows, columns] = left[rows, depth] × right[depth, columns], in the words of as_words(), for a depth
/// above 0. The right factor should fit in L2.
struct TileProduct {
  int64_t rows, columns, depth;
  Matrix left;
  Panels right;
  float* result;
  int64_t result_stride;
  bool accumulate = false;
  bool pairs = false;
  bool left_is_cached = true;   ///< Otherwise its rows are prefetched.
  const float* bias = nullptr;  ///< Added to each row, unless the product accumulates.
};

/// Computes it on the calling thread, and reports each multiplication to the prefetcher.
void multiply(const TileProduct& product, Prefetcher& prefetcher);

}  // namespace wick::kernels

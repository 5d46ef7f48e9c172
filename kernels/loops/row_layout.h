#pragma once

#include <cstdint>

namespace wick::kernels {

/// Where the rows lie in a dense tensor [outer, length, across, run]. The first and the third index choose a
/// row, and the other two go along it. So a row is `length` runs of neighbouring elements, as a group of
/// GroupNorm's channels is. It has fewer than 2^30 elements, and `across * run` is below 2^31.
struct RowLayout {
  /// Rows whose elements lie `stride` apart, with other rows' between them.
  static RowLayout strided(int64_t rows, int columns, int64_t stride) {
    return stride == 1 ? RowLayout{rows, 1, 1, columns} : RowLayout{rows / stride, columns, stride, 1};
  }

  /// Whether a GPU reads such rows well where they lie. Each then takes one thread, and a warp reads the
  /// neighbouring elements of 32 rows.
  static bool suits_single_threads(int64_t columns, int64_t stride) {
    return columns > 1 && columns <= 256 && stride >= 32 && stride <= INT32_MAX;
  }

  int64_t outer;
  int length;
  int64_t across;
  int run;
};

}  // namespace wick::kernels

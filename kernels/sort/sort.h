#pragma once

#include <wick/kernels/runtime/element.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// Finds the order of each row of a dense matrix. Equal elements keep theirs, and NaN counts as the largest.
struct Sort {
  static constexpr const char* name = "sort";
  DType dtype;
  int64_t rows, columns;
  int64_t kept;  ///< Only so many of a row's first places need be written.
  bool descending;
  const void* input;
  int64_t* order;  ///< For each place in a sorted row, the column that belongs there.

  /// Whether a row's column `a` goes before its column `b`. No two tie, so any method gives the same order.
  template <class T>
  WICK_HOST_DEVICE bool precedes(const T* row, int64_t a, int64_t b) const {
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    const auto less = [](Wide<T> x, Wide<T> y) { return x < y || (x == x && y != y); };
    const auto first = convert<Wide<T>>(row[descending ? b : a]);
    const auto second = convert<Wide<T>>(row[descending ? a : b]);
    return less(first, second) || (!less(second, first) && a < b);
  }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels

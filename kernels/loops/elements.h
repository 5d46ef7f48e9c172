// The CPU's loop over the elements of strided tensors.
#pragma once

#include <wick/kernels/loops/strided_indexer.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

/// The most elements in a run. A few runs of each operand stay in L1.
constexpr int kRunLength = 256;

/// Calls `body(row, place, length)` for the runs of a share's elements. Each lies within a row.
template <class Body>
void for_each_run(int64_t width, Share share, const Body& body, int longest = kRunLength) {
  if (share.begin == share.end) return;
  int64_t row = share.begin / width;
  int64_t place = share.begin % width;
  for (int64_t left = share.end - share.begin; left > 0;) {
    const auto length = static_cast<int>(std::min({int64_t{longest}, width - place, left}));
    body(row, place, length);
    left -= length;
    place = place + length == width ? 0 : place + length;
    if (place == 0) ++row;
  }
}

/// The same for all elements, on all threads.
template <class Body>
void for_each_run(const RowSizes& rows, const Body& body) {
  parallel_for(rows.count, 1,
               [width = rows.sizes[0], body](Share share) { for_each_run(width, share, body); });
}

/// Copies and converts a run.
template <class To, class From>
void copy_run(To* __restrict to, int64_t to_stride, const From* __restrict from, int64_t from_stride,
              int length) {
  if (to_stride == 1 && from_stride == 1) {
    for (int i = 0; i < length; ++i) to[i] = convert<To>(from[i]);
  } else if (std::is_same_v<To, From> && to_stride == 1 && from_stride == -1) {
    for (int i = 0; i < length; ++i) to[i] = convert<To>(from[-i]);
  } else if (std::is_same_v<To, From> && to_stride == 1 && from_stride == 0) {
    std::fill_n(to, length, convert<To>(*from));
  } else {
#pragma omp simd if (simd : false)  // Vectors gain little here, and take long to compile.
    for (int i = 0; i < length; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  }
}

}  // namespace wick::kernels

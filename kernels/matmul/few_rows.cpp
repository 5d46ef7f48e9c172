#include <algorithm>

#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/matmul/few_rows.h>
#include <wick/kernels/runtime/constants.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

/// The right factor's lines that are read side by side. They stay in L1 for the product's other rows.
constexpr int kLinesAtOnce = 4;

/// Calls `body<Lines>(first, gap)` for groups of lines that cover a share. Those of a group lie far apart, so
/// that memory is read in a few long streams, which the hardware prefetches. Neighbours come half as fast.
template <class Body>
WICK_INLINE inline void for_each_line_group(Share share, const Body& body) {
  const int64_t gap = (share.end - share.begin) / kLinesAtOnce;
  for (int64_t line = share.begin; line < share.begin + gap; ++line)
    body.template operator()<kLinesAtOnce>(line, gap);
  for (int64_t line = share.begin + kLinesAtOnce * gap; line < share.end; ++line)
    body.template operator()<1>(line, 0);
}

/// Adds multiples of some rows of the right factor to a row of sums.
template <int Lines, class T>
WICK_INLINE inline void add_lines(const float* factors, int64_t gap, const T* lines, int64_t stride,
                                  int64_t length, float* sums) {
  float own[Lines];
  for (int line = 0; line < Lines; ++line) own[line] = factors[line * gap];
  WICK_INDEPENDENT
  for (int64_t i = 0; i < length; ++i) {
    float sum = sums[i];
    WICK_UNROLL for (int line = 0; line < Lines; ++line) sum +=
        own[line] * convert<float>(lines[line * stride + i]);
    sums[i] = sum;
  }
}

/// Adds the dot products of a row and some columns of the right factor to their sums.
template <int Lines, class T>
WICK_INLINE inline void dot_lines(const float* row, const T* lines, int64_t stride, int64_t length,
                                  float* sums, int64_t gap) {
  alignas(64) float lanes[Lines][kMostLanes] = {};
  int64_t first = 0;
  for (; first + kMostLanes <= length; first += kMostLanes) {
    WICK_UNROLL for (int line = 0; line < Lines; ++line) {
      const T* terms = lines + line * stride + first;
#pragma omp simd
      for (int i = 0; i < kMostLanes; ++i) lanes[line][i] += row[first + i] * convert<float>(terms[i]);
    }
  }
  for (int line = 0; line < Lines; ++line) {
    float sum = 0;
    for (const float lane : lanes[line]) sum += lane;
    for (int64_t i = first; i < length; ++i) sum += row[i] * convert<float>(lines[line * stride + i]);
    sums[line * gap] += sum;
  }
}

/// Each thread takes a stretch of the right factor's memory. Here that is some terms of all the sums.
template <class T>
void add_by_terms(const Gemm& p, const float* left) {
  const int shares = share_count(p.depth, p.columns);
  const ShareArrays partial(shares, p.rows * p.columns);
  for_each_share(p.depth, shares, [&](Share share) {
    vectorized([p, left, share, sums = partial[share.index]] {
      std::fill_n(sums, p.rows * p.columns, 0.0F);
      for_each_line_group(share, [&]<int Lines>(int64_t term, int64_t gap) WICK_INLINE {
        for (int64_t row = 0; row < p.rows; ++row) {
          add_lines<Lines>(left + row * p.depth + term, gap,
                           static_cast<const T*>(p.right.from(term, 0).data), gap * p.right.row_stride,
                           p.columns, sums + row * p.columns);
        }
      });
    });
  });
  partial.sum_into(p.result, true);
}

/// In a transposed factor, it is all the terms of some sums.
template <class T>
void add_by_columns(const Gemm& p, const float* left) {
  parallel_for(p.columns, p.depth, [p, left](Share share) {
    for_each_line_group(share, [&]<int Lines>(int64_t column, int64_t gap) WICK_INLINE {
      for (int64_t row = 0; row < p.rows; ++row) {
        dot_lines<Lines>(left + row * p.depth, static_cast<const T*>(p.right.from(0, column).data),
                         gap * p.right.column_stride, p.depth, p.result + row * p.columns + column, gap);
      }
    });
  });
}

}  // namespace

bool has_few_rows(const Gemm& p) {
  constexpr int64_t most_rows = 3;
  constexpr int64_t least_side = 128;
  // A frozen model's floats are packed only once, and are then read in order too.
  return p.rows <= most_rows && std::min(p.depth, p.columns) >= least_side &&
         (p.right.dtype != DType::float32 || !Constants::hold(p.right.data));
}

void multiply_few_rows(const Gemm& p) {
  const Buffer buffer(p.rows * p.depth * sizeof(float), Device::cpu);
  auto* left = buffer.data<float>();
  with_floating_type(p.right.dtype, [&]<class T>() {
    for (int64_t row = 0; row < p.rows; ++row) {
      const auto* terms = static_cast<const T*>(p.left.from(row, 0).data);
      for (int64_t term = 0; term < p.depth; ++term)
        left[row * p.depth + term] = convert<float>(terms[term * p.left.column_stride]);
      float* sums = p.result + row * p.columns;
      if (p.bias != nullptr) std::copy_n(p.bias, p.columns, sums);
      if (p.bias == nullptr && !p.accumulate) std::fill_n(sums, p.columns, 0.0F);
    }
    p.right.column_stride == 1 ? add_by_terms<T>(p, left) : add_by_columns<T>(p, left);
  });
}

}  // namespace wick::kernels

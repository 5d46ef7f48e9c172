#pragma once

// The GPU's team for a row (see cpu.h) is a warp: it reads neighbouring columns and needs no barrier.

#include <cmath>

#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {

struct WarpTeam {
  static constexpr bool kKeepsRowsInCache = false;
  int columns, lane;

  __device__ bool leads() const { return lane == 0; }

  template <class Body>
  __device__ void each(Body body) const {
    for (int column = lane; column < columns; column += kWarp) body(column);
  }

  template <class Term>
  __device__ float sum(Term term) const {
    float total = 0;
    each([&](int column) { total += term(column); });
    return warp_reduce(total);
  }

  /// Passes over NaN.
  template <class Term>
  __device__ float max(Term term) const {
    float most = -INFINITY;
    each([&](int column) { most = fmaxf(most, term(column)); });
    return warp_reduce(most, [](float a, float b) { return fmaxf(a, b); });
  }
};

/// Calls `body(team, row)` for each row. Launch it with grid_for(rows * kWarp) blocks of kBlock threads.
template <class Body>
__device__ void for_each_row_by_warp(int64_t rows, int columns, Body body) {
  grid_stride(rows * kWarp, [&](int64_t index) {
    body(WarpTeam{columns, static_cast<int>(index % kWarp)}, index / kWarp);
  });
}

}  // namespace wick::kernels

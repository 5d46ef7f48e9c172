#pragma once

#include <wick/kernels/channels/channels.h>
#include <wick/kernels/runtime/cuda_tools.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {

/// The blocks that a multiprocessor must fit at once. Saying so lets a kernel keep up to 128 registers, where
/// ptxas would otherwise spill a few to fit one more block.
constexpr int kColumnBlocks = 2;

/// A launch in which each thread keeps one pack of channels and strides down the rows. Its values per channel
/// then stay in registers, as do its sums, and a warp still reads neighbouring addresses.
struct ColumnGrid {
  ColumnGrid(int64_t rows, int64_t packs) {
    constexpr int64_t widest = 64;
    constexpr int64_t rows_per_thread = 4;  // At least, to repay loading those values.
    grid.x = static_cast<unsigned>(ceil_div(packs, widest));
    block.x = static_cast<unsigned>(ceil_div(packs, grid.x));
    block.y = kBlock / block.x;
    const int64_t most = ceil_div(int64_t{8} * gpu_info().multiprocessors, grid.x);
    grid.y = static_cast<unsigned>(std::clamp<int64_t>(ceil_div(rows, rows_per_thread * block.y), 1, most));
  }

  /// Room for a T from each block for each channel, as [channels, grid.y].
  template <class T>
  Buffer partials(int64_t channels) const {
    return {channels * grid.y * sizeof(T), Device::cuda};
  }

  dim3 grid, block;
};

/// The calling thread's N channels in a ColumnGrid.
template <int N>
struct Column {
  __device__ explicit Column(int64_t channels)
      : first((int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * N), active(first < channels) {}

  /// Its part of a value per channel, or `absent` if there are none.
  __device__ Pack<float, N> values(const float* all, float absent) const {
    Pack<float, N> own;
    for (int i = 0; i < N; ++i) own[i] = all != nullptr && active ? all[first + i] : absent;
    return own;
  }

  template <class Body>
  __device__ void for_each_row(int64_t rows, Body body) const {
    if (!active) return;
    const int64_t step = int64_t{gridDim.y} * blockDim.y;
    for (int64_t row = int64_t{blockIdx.y} * blockDim.y + threadIdx.y; row < rows; row += step) body(row);
  }

  /// Joins the block's values for each channel, in a fixed order, into its entry of ColumnGrid::partials().
  /// All the block's threads must call it.
  template <class T, class Combine = Add>
  __device__ void publish(const T (&own)[N], T* partials, Combine combine = {}) const {
    __shared__ T shared[N][kBlock];
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (int i = 0; i < N; ++i) shared[i][thread] = own[i];
    for (unsigned left = blockDim.y; left > 1;) {
      const unsigned half = (left + 1) / 2;
      __syncthreads();
      if (threadIdx.y + half < left) {
        for (int i = 0; i < N; ++i)
          shared[i][thread] = combine(shared[i][thread], shared[i][thread + half * blockDim.x]);
      }
      left = half;
    }
    if (threadIdx.y != 0 || !active) return;
    for (int i = 0; i < N; ++i) partials[(first + i) * gridDim.y + blockIdx.y] = shared[i][thread];
  }

  int64_t first;
  bool active;  ///< False beyond the last channel.
};

/// Joins each channel's `parts` partials, a warp to a channel, and has one thread call `finish(channel,
/// result)`. Launch it with grid_for(channels * kWarp) blocks of kBlock threads.
template <class T, class Finish, class Combine = Add>
__device__ void join_partials(const T* partials, int64_t channels, int64_t parts, Finish finish,
                              Combine combine = {}) {
  grid_stride(channels * kWarp, [&](int64_t index) {
    T joined{};
    for (int64_t part = index % kWarp; part < parts; part += kWarp)
      joined = combine(joined, partials[index / kWarp * parts + part]);
    joined = warp_reduce(joined, combine);
    if (index % kWarp == 0) finish(index / kWarp, joined);
  });
}

/// The sums per channel of a ColumnGrid's launch, on their way to a target that may not want them.
class ChannelSums {
 public:
  ChannelSums(const ColumnGrid& columns, int64_t channels, const ChannelTarget& target);

  /// For Column::publish(); null if the sums aren't wanted.
  float* partials() const { return partials_.data<float>(); }
  void finish(const Stream& stream) const;

 private:
  int64_t channels_, parts_;
  ChannelTarget target_;
  Buffer partials_;
};

}  // namespace wick::kernels

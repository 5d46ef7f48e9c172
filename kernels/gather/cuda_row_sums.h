// A scatter that adds up whole rows by one list of indices, as an embedding's gradient does. A common index
// may have thousands of terms, and one thread's loop over them would outlast the rest of the launch. So the
// sorted terms are cut into chunks, and each chunk that has a single index is summed beforehand. Those sums
// are cut into chunks in turn, level upon level. An output then takes only the ends of its range from each
// level. The order of every sum follows from the indices alone, so results repeat.
#pragma once

#include <wick/kernels/gather/formulas.h>
#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/loops/sorted.h>
#include <wick/kernels/runtime/cuda_tools.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {

constexpr int kChunkBits = 5;
constexpr int64_t kChunkTerms = 1 << kChunkBits;
constexpr int kTermsInFlight = 4;

struct RowSums {
  int64_t width, source_step, output_step;  ///< A row's elements, and their strides.
  int64_t* starts;    ///< Where each output's terms start in the order, and the last end.
  float* chunk_sums;  ///< Dense rows, one level after another.
  int levels;         ///< The terms themselves are level 0.
};

static __global__ void __launch_bounds__(kBlock) find_starts_kernel(Scatter op, int64_t* starts) {
  grid_stride(op.outputs + 1, [&](int64_t output) {
    starts[output] = bisect(op.size, [&](int64_t at) { return op.sorted[at] < output; });
    if (output == 0 && is_in_range(op.sorted[0], op.outputs, op.fault))
      is_in_range(op.sorted[op.size - 1], op.outputs, op.fault);
  });
}

/// Adds a column's terms from `begin` to `end` in the order, with the help of the levels up to `top`.
template <class T, int N>
__device__ void add_range(Pack<float, N>& sums, const Scatter& op, const RowSums& rows, int64_t column,
                          int64_t begin, int64_t end, int top) {
  const T* source = static_cast<const T*>(op.source) + column * rows.source_step;
  const float* chunk_sums = rows.chunk_sums + column;
  const auto add = [&](int /*term*/, const auto& held) {
    const auto terms = held.unpack();
    for (int i = 0; i < N; ++i) sums[i] += terms[i];
  };
#pragma unroll 1
  for (int level = 0; begin < end; ++level) {
    // The whole chunks between these two are left to the next level.
    int64_t first = (begin + kChunkTerms - 1) & -kChunkTerms;
    int64_t last = end & -kChunkTerms;
    if (level == top || first >= last) first = last = end;
    const auto head = static_cast<int>(first - begin);
    const int count = head + static_cast<int>(end - last);
    const auto place = [&](int term) { return term < head ? begin + term : last + (term - head); };
    if (level == 0) {
#pragma unroll 1
      for (int term = 0; term < count; term += kTermsInFlight) {
        // With conditions, each load would wait for the one before. So a short turn repeats its last term.
        int64_t rows_of_terms[kTermsInFlight];
        for (int i = 0; i < kTermsInFlight; ++i) rows_of_terms[i] = op.order[place(min(term + i, count - 1))];
        Stored<T, N> held[kTermsInFlight];
        for (int i = 0; i < kTermsInFlight; ++i)
          held[i] = load_stored<N>(source + rows_of_terms[i] * op.stride);
        for (int i = 0; i < kTermsInFlight; ++i) {
          if (term + i < count) add(i, held[i]);
        }
      }
    } else {
      for_each_in_flight<kTermsInFlight>(
          0, count, 1, [&](int term) { return load_stored<N>(chunk_sums + place(term) * rows.width); }, add);
      chunk_sums += (op.size >> kChunkBits * level) * rows.width;
    }
    begin = first >> kChunkBits;
    end = last >> kChunkBits;
  }
}

/// Writes a level's sums to `target`, or without one the outputs. A thread takes N columns of one row.
template <class T, int N>
__global__ void __launch_bounds__(kBlock)
    row_sums_kernel(Scatter op, RowSums rows, Divisor<int64_t> packs, int level, float* target) {
  const int bits = kChunkBits * level;
  grid_stride((target != nullptr ? op.size >> bits : op.outputs) * packs.value(), [&](int64_t index) {
    const int64_t row = index / packs;
    const int64_t column = (index - row * packs.value()) * N;
    const int64_t begin = target != nullptr ? row << bits : rows.starts[row];
    const int64_t end = target != nullptr ? (row + 1) << bits : rows.starts[row + 1];
    const bool adds = target == nullptr && op.kind == Scatter::Kind::add;
    if (target != nullptr ? op.sorted[begin] != op.sorted[end - 1] : adds && begin == end) return;
    const auto output = [&] {
      return static_cast<T*>(op.output) + row * op.output_stride + column * rows.output_step;
    };
    Pack<float, N> sums = adds ? load<N>(output()) : filled<N>(0);
    add_range<T>(sums, op, rows, column, begin, end, level - 1);
    target != nullptr ? store(target + index * N, sums) : store(output(), sums);
  });
}

/// Queues a scatter if it is of that kind, and has enough terms for this to pay. Returns whether it did.
inline bool launch_row_sums(const Scatter& op, const Stream& stream) {
  if (op.kind == Scatter::Kind::overwrite || !is_floating(op.dtype) || op.size <= 2 * kChunkTerms)
    return false;
  RowSums rows{.width = 1, .levels = 1};
  const auto& strides = op.indexer.strides;
  for (int dim = 0; dim < op.indexer.dims; ++dim) {
    if (strides[Scatter::kPosition][dim] != 0) continue;
    if (rows.width > 1 || strides[Scatter::kIndex][dim] != 0) return false;
    rows.width = op.indexer.sizes[dim];
    rows.source_step = strides[Scatter::kSource][dim];
    rows.output_step = strides[Scatter::kOutput][dim];
  }
  int64_t chunks = 0;
  for (int64_t left = op.size; left > 2 * kChunkTerms; ++rows.levels) chunks += left >>= kChunkBits;
  const Buffer starts((op.outputs + 1) * sizeof(int64_t), Device::cuda);
  const Buffer chunk_sums(chunks * rows.width * sizeof(float), Device::cuda);
  rows.starts = starts.data<int64_t>();
  rows.chunk_sums = chunk_sums.data<float>();
  launch(find_starts_kernel, grid_for(op.outputs + 1), kBlock, 0, stream, op, rows.starts);

  const bool wide = rows.source_step == 1 && rows.output_step == 1 && aligned(op.source, op.output) &&
                    fills_packs(rows.width | op.stride | op.output_stride, op.dtype);
  with_floating_type(op.dtype, [&]<class T>() {
    with_pack_size<T>(wide, [&]<int N>() {
      const Divisor<int64_t> packs(rows.width / N);
      float* target = rows.chunk_sums;
      for (int level = 1; level <= rows.levels; ++level) {
        const bool is_last = level == rows.levels;
        const int64_t count = is_last ? op.outputs : op.size >> kChunkBits * level;
        launch(row_sums_kernel<T, N>, grid_for(count * packs.value()), kBlock, 0, stream, op, rows, packs,
               level, is_last ? nullptr : target);
        if (!is_last) target += count * rows.width;
      }
    });
  });
  return true;
}

}  // namespace wick::kernels

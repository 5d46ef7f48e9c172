#include <wick/kernels/blend/blend.h>
#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/loops/sorted.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {
namespace {

/// Cuts [outer, rows, pieces of a row] into the threads' items.
struct BlendItems {
  template <class Body>
  __device__ void for_each(Body body) const {
    grid_stride(count, [&](int64_t index) {
      const int64_t row = index / pieces;
      body(row / rows, row % rows, index - row * pieces.value());
    });
  }

  int64_t count;
  Divisor<int64_t> rows, pieces;
};

template <int N>
__device__ void add_weighted(Pack<float, N>& sums, float weight, const float* values) {
  const Pack<float, N> terms = load<N>(values);
  for (int i = 0; i < N; ++i) sums[i] += weight * terms[i];
}

template <int N>
__global__ void __launch_bounds__(kBlock) blend_kernel(Blend op, BlendItems items) {
  items.for_each([&](int64_t item, int64_t point, int64_t piece) {
    Pack<float, N> sums = filled<N>(0);
    for (int tap = 0; tap < op.taps; ++tap) {
      const int64_t at = op.first_tap(item) + tap * op.outputs + point;
      if (const int64_t place = op.places[at]; place >= 0)
        add_weighted(sums, op.weights[at], op.source + (item * op.sources + place) * op.inner + piece * N);
    }
    store(op.output + (item * op.outputs + point) * op.inner + piece * N, sums);
  });
}

/// Each row of the source finds its own terms, so there are no atomics.
template <int N>
__global__ void __launch_bounds__(kBlock)
    blend_source_kernel(Blend op, BlendItems items, Divisor<int64_t> outputs) {
  items.for_each([&](int64_t item, int64_t place, int64_t piece) {
    Pack<float, N> sums = filled<N>(0);
    const int64_t first = op.first_tap(item);
    for_each_equal(op.sorted + first, op.taps * op.outputs, place, [&](int64_t term) {
      const int64_t at = op.order[first + term];
      add_weighted(sums, op.weights[first + at],
                   op.output + (item * op.outputs + at % outputs) * op.inner + piece * N);
    });
    store(op.source + (item * op.sources + place) * op.inner + piece * N, sums);
  });
}

/// A long row takes a warp, and a short one a thread.
template <int Team>
__global__ void __launch_bounds__(kBlock) blend_weights_kernel(Blend op, BlendItems items) {
  items.for_each([&](int64_t item, int64_t point, int64_t member) {
    const float* gradient = op.output + (item * op.outputs + point) * op.inner;
    for (int tap = 0; tap < op.taps; ++tap) {
      const int64_t place = op.places[op.first_tap(item) + tap * op.outputs + point];
      float sum = 0;
#pragma unroll 1
      for (int64_t i = member; place >= 0 && i < op.inner; i += Team)
        sum += op.source[(item * op.sources + place) * op.inner + i] * gradient[i];
      if constexpr (Team > 1) sum = warp_reduce(sum);
      if (member == 0) op.weights[(item * op.taps + tap) * op.outputs + point] = sum;
    }
  });
}

}  // namespace

void Blend::cuda(const Stream& stream) const {
  const auto start = [&](auto kernel, int64_t rows, int64_t pieces, auto... more) {
    const BlendItems items{outer * rows * pieces, Divisor<int64_t>(rows), Divisor<int64_t>(pieces)};
    if (items.count > 0) launch(kernel, grid_for(items.count), kBlock, 0, stream, *this, items, more...);
  };
  if (written == Part::weights)
    return inner >= kWarp / 2 ? start(blend_weights_kernel<kWarp>, outputs, kWarp)
                              : start(blend_weights_kernel<1>, outputs, 1);
  with_pack_size<float>(fills_packs(inner, DType::float32) && aligned(source, output), [&]<int N>() {
    written == Part::output ? start(blend_kernel<N>, outputs, inner / N)
                            : start(blend_source_kernel<N>, sources, inner / N, Divisor<int64_t>(outputs));
  });
}

}  // namespace wick::kernels

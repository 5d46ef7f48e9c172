#include <wick/kernels/pool/average_pool.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {
namespace {

// With only the block's size to go by, ptxas spills a few registers to fit one more block.
template <class T, int N>
__global__ void __launch_bounds__(kBlock, 2) average_pool_kernel(AveragePool op, int64_t packs) {
  grid_stride(packs, [&](int64_t pack) {
    const int64_t channel = pack * N % op.channels;
    const Pixel pixel = Pixel::at(pack * N / op.channels, op.target_height(), op.target_width());
    Pack<float, N> sum{};
    op.for_each_term(
        pixel, op.terms(op.rows, pixel.y), op.terms(op.columns, pixel.x), [&](int64_t row, float weight) {
          const auto term = load<N>(static_cast<const T*>(op.source) + row * op.channels + channel);
          for (int i = 0; i < N; ++i) sum[i] += weight * term[i];
        });
    store(static_cast<T*>(op.target) + pack * N, sum);
  });
}

}  // namespace

void AveragePool::cuda(const Stream& stream) const {
  const int64_t count = batch * target_height() * target_width() * channels;
  if (count == 0) return;
  with_floating_type(dtype, [&]<class T>() {
    with_pack_size<T>(channels % kPackSize<T> == 0 && aligned(source, target), [&]<int N>() {
      launch(average_pool_kernel<T, N>, grid_for(count / N), kBlock, 0, stream, *this, count / N);
    });
  });
}

}  // namespace wick::kernels

#include <wick/kernels/choice/choice.h>
#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {
namespace {

__global__ void __launch_bounds__(kBlock) choose_kernel(Choose op, Divisor<int64_t> samples) {
  grid_stride(op.rows * op.samples, [&](int64_t index) { op.choose(index / samples, index); });
}

}  // namespace

void Choose::cuda(const Stream& stream) const {
  launch(choose_kernel, grid_for(rows * samples), kBlock, 0, stream, *this, Divisor<int64_t>(samples));
}

}  // namespace wick::kernels

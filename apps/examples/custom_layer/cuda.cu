#include <wick/kernels/runtime/launch.h>

#include "passes.h"

namespace {

constexpr int kThreads = 256;

template <class Pass>
__global__ void swish_kernel(Pass pass, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) pass(i);
}

}  // namespace

template <class Pass>
void run_on_gpu(const Pass& pass, int64_t count) {
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>(wick::ceil_div(count, kThreads));
  wick::kernels::launch(swish_kernel<Pass>, blocks, kThreads, 0, wick::cuda_stream(), pass, count);
}

template void run_on_gpu(const Forward&, int64_t);
template void run_on_gpu(const Backward&, int64_t);

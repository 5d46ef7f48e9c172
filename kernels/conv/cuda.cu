#include <wick/kernels/conv/cuda_plans.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/runtime/cuda_tools.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

using cudnn::Direction;

/// Casts and accumulates in one pass, where a copy and an addition would be two launches for each layer.
template <class T, int N>
__global__ void widen_gradient(const T* narrow, float* wide, int64_t count, bool accumulate) {
  grid_stride(count / N, [&](int64_t index) {
    Pack<float, N> values = load<N>(narrow + index * N);
    if (accumulate) {
      const Pack<float, N> before = load<N>(wide + index * N);
      for (int i = 0; i < N; ++i) values[i] += before[i];
    }
    store(wide + index * N, values);
  });
}

/// cuDNN gives a weight's gradient the dtype of the images.
template <class T>
void narrow_weight_gradient(const ConvWeightGradient& op, const Stream& stream) {
  const int64_t count = weight_size(op.shape);
  const Buffer narrow(count * sizeof(T), Device::cuda);
  cudnn::convolve(op.shape, Direction::weight_gradient, {op.input, narrow.data(), op.output_gradient},
                  stream);
  with_pack_size<T>(count % kPackSize<T> == 0 && aligned(op.weight_gradient), [&]<int N>() {
    launch(widen_gradient<T, N>, grid_for(count / N), kBlock, 0, stream, narrow.data<T>(), op.weight_gradient,
           count, op.accumulate);
  });
}

}  // namespace

void ConvForward::cuda(const Stream& stream) const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cuda);
  cudnn::convolve(shape, Direction::forward, {input, weight, output}, stream);
}

void ConvInputGradient::cuda(const Stream& stream) const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cuda);
  cudnn::convolve(shape, Direction::input_gradient, {input_gradient, weight, output_gradient}, stream);
}

void ConvWeightGradient::cuda(const Stream& stream) const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cuda);
  if (shape.dtype == DType::float16) return narrow_weight_gradient<Float16>(*this, stream);
  if (shape.dtype == DType::bfloat16) return narrow_weight_gradient<BFloat16>(*this, stream);
  cudnn::convolve(shape, Direction::weight_gradient, {input, weight_gradient, output_gradient}, stream,
                  accumulate);
}

}  // namespace wick::kernels

#include "swish.h"

#include "passes.h"

using namespace wick;

namespace {

template <class Pass>
void run(const Pass& pass, const Tensor& input) {
  const int64_t count = input.numel();
  const Range range("swish", input.device());  // The profiler shows it by this name.
  if (input.device() == Device::cpu) {
    for (int64_t i = 0; i < count; ++i) pass(i);
  } else if constexpr (WICK_HAS_CUDA) {
    run_on_gpu(pass, count);
  }
}

}  // namespace

Tensor swish(const Tensor& input, const Tensor& beta) {
  if (input.dtype() != DType::float32 || beta.dtype() != DType::float32 || beta.numel() != 1 ||
      beta.device() != input.device())
    throw Error("swish: the input and the one beta must be float32, and on one device");

  // Any dense order will do, if all tensors share it. Keeping the input's saves a copy.
  const TensorOptions options = input.options();
  const Tensor x = input.detach().contiguous(options.layout);
  Tensor output = Tensor::empty(x.shape(), options);
  run(Forward{x.data<float>(), beta.data<float>(), output.data<float>()}, x);

  const auto backward = [options, x = autograd::Saved(x), beta = autograd::Saved(beta)](
                            const Tensor& gradient, autograd::Gradients& inputs) {
    const Tensor dense = gradient.contiguous(options.layout);
    const Tensor for_input = Tensor::empty(x->shape(), options);
    const Tensor for_beta = Tensor::empty(x->shape(), options);
    run(Backward{x->data<float>(), beta->data<float>(), dense.data<float>(), for_input.data<float>(),
                 for_beta.data<float>()},
        *x);
    inputs.add(0, for_input);
    inputs.add(1, for_beta.sum().view(beta->shape()));
  };
  return autograd::record("swish", std::move(output), {input, beta}, backward);
}

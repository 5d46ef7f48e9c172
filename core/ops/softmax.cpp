#include <climits>

#include <wick/core/graph/record.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/softmax/softmax.h>

namespace wick::nn {
namespace {

/// Along the last dimension.
struct Softmax {
  const char* name;
  bool logarithm;

  Tensor describe(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    check(x.dim() == 0 || x.size(-1) <= INT_MAX / 2, "{}: the input {} is too large", name, x.shape());
    return planned(x.shape(), {x.dtype(), x.device()});
  }

  kernels::Softmax kernel_for(const Tensor& output, const void* input) const {
    const int64_t columns = output.dim() == 0 ? 1 : output.size(-1);
    return {output.dtype(),
            columns == 0 ? 0 : output.numel() / columns,
            static_cast<int>(columns),
            logarithm,
            input,
            output.data()};
  }

  void compute(const Record& record) const {
    const Tensor rows = record.inputs[0].contiguous();
    kernels::run(rows.device(), kernel_for(record.result(), rows.data()));
  }

  autograd::Backward derivative(const Record& record) const {
    return
        [*this, y = autograd::Saved(record.outputs[0])](const Tensor& gradient, autograd::Gradients& inputs) {
          if (grad_enabled()) {
            return inputs.add(0, logarithm ? gradient - y().exp() * gradient.sum(-1, true)
                                           : y() * (gradient - (gradient * y()).sum(-1, true)));
          }
          const Tensor dy = gradient.contiguous();
          Tensor dx = Tensor::empty(y->shape(), {y->dtype(), dy.device()});
          kernels::run(dy.device(), kernels::SoftmaxGradient{kernel_for(*y, nullptr), dy.data(), dx.data()});
          inputs.add(0, std::move(dx));
        };
  }
};

Tensor softmax_along(const char* name, const Tensor& input, std::optional<int> given, bool logarithm) {
  check_floating(name, input);
  check(given || input.dim() <= 2, "{}: name the dimension of the input {}; -1 is the last", name,
        input.shape());
  const int dim = wrap_dim(name, given.value_or(-1), input.dim());
  if (dim >= input.dim() - 1) return call(Softmax{name, logarithm}, autocast_to_float(input));
  return softmax_along(name, input.transpose(dim, -1), -1, logarithm).transpose(dim, -1);
}

}  // namespace

Tensor softmax(const Tensor& input, std::optional<int> dim) {
  return softmax_along("softmax", input, dim, false);
}
Tensor log_softmax(const Tensor& input, std::optional<int> dim) {
  return softmax_along("log_softmax", input, dim, true);
}

}  // namespace wick::nn

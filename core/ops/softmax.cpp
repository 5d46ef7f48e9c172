#include <climits>

#include <wick/core/graph/record.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/kernels/loops/row_layout.h>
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
    // A GPU reads the classes of an image's pixels where they lie, and writes the result in the same order.
    if (x.device() == Device::cuda && x.dim() > 1 && x.numel() > 0) {
      Tensor alike = planned_like(x, x.dtype());
      if (kernels::RowLayout::suits_single_threads(x.size(-1), alike.strides().back())) return alike;
    }
    return planned(x.shape(), {x.dtype(), x.device()});
  }

  kernels::Softmax kernel_for(const Tensor& output, const void* input) const {
    const int64_t columns = output.dim() == 0 ? 1 : output.size(-1);
    return {output.dtype(),
            columns == 0 ? 0 : output.numel() / columns,
            static_cast<int>(columns),
            logarithm,
            input,
            output.data(),
            columns > 1 ? output.strides().back() : 1};
  }

  void compute(const Record& record) const {
    const Tensor rows = with_strides(record.inputs[0], record.outputs[0].strides());
    kernels::run(rows.device(), kernel_for(record.result(), rows.data()));
  }

  autograd::Backward derivative(const Record& record) const {
    return
        [*this, y = autograd::Saved(record.outputs[0])](const Tensor& gradient, autograd::Gradients& inputs) {
          if (grad_enabled()) {
            return inputs.add(0, logarithm ? gradient - y().exp() * gradient.sum(-1, true)
                                           : y() * (gradient - (gradient * y()).sum(-1, true)));
          }
          const Tensor dy = with_strides(gradient, y->strides());
          Tensor dx = allocate(planned_like(*y, y->dtype()));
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

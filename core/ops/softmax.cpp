#include <climits>

#include <wick/core/autocast.h>
#include <wick/core/engine/background.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/softmax/softmax.h>

namespace wick::nn {
namespace {

Tensor softmax_along(const char* name, const Tensor& input, int dim, bool logarithm) {
  check_floating(name, input);
  dim = wrap_dim(name, dim, input.dim());
  const DType dtype = autocast_dtype() == DType::float32 ? input.dtype() : DType::float32;
  const Tensor rows = input.transpose(dim, -1).contiguous().to(dtype);
  const int64_t columns = rows.dim() == 0 ? 1 : rows.size(-1);
  check(columns <= INT_MAX / 2, "{}: the input {} is too large", name, input.shape());

  Tensor output = Tensor::empty(rows.shape(), {dtype, input.device()});
  const kernels::Softmax op{dtype,
                            columns == 0 ? 0 : rows.numel() / columns,
                            static_cast<int>(columns),
                            logarithm,
                            rows.data(),
                            output.data()};
  kernels::run(input.device(), op);
  auto backward = [op, y = autograd::Saved(output)](const Tensor& gradient, autograd::Gradients& inputs) {
    const Tensor dy = gradient.contiguous();
    Tensor dx = Tensor::empty(y->shape(), {op.dtype, dy.device()});
    kernels::run(dy.device(), kernels::SoftmaxGradient{op, dy.data(), dx.data()});
    inputs.add(0, std::move(dx));
  };
  return autograd::record_builtin(name, std::move(output), {rows}, std::move(backward)).transpose(dim, -1);
}

}  // namespace

Tensor softmax(const Tensor& input, int dim) { return softmax_along("softmax", input, dim, false); }
Tensor log_softmax(const Tensor& input, int dim) { return softmax_along("log_softmax", input, dim, true); }

}  // namespace wick::nn

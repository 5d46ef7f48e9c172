#include <wick/core/engine/background.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/matmul.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {

using autograd::Saved;

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const DType dtype = product_dtype("linear", input, weight);
  check(weight.dim() == 2, "linear: the weight must be [out_features, in_features], but is {}",
        weight.shape());
  check(input.dim() > 0, "linear: the input is a scalar");
  check(input.size(-1) == weight.size(1),
        "linear: the input {} has {} features, but the weight {} expects {}", input.shape(), input.size(-1),
        weight.shape(), weight.size(1));
  if (input.dim() != 2) {
    Shape shape = input.shape();
    shape.back() = weight.size(0);
    return linear(input.unsqueeze(0).flatten(0, -2), weight, bias).view(shape);
  }

  const Tensor features = input.detach().to(dtype);
  const Tensor matrix = cast_weight(weight, dtype);
  Tensor output = empty_like(features, {input.size(0), weight.size(0)});
  multiply_into(output, features, matrix.transpose(0, 1));

  auto backward = [x = Saved(features), w = Saved(matrix)](const Tensor& dy, autograd::Gradients& inputs) {
    if (inputs.wanted(1)) {
      autograd::write_gradient(inputs, 1, Layout::contiguous, {*x, dy},
                               [&](const autograd::Gradients::Target& dw) {
                                 multiply_into(dw.tensor, dy.transpose(0, 1), *x, dw.accumulate);
                               });
    }
    if (inputs.wanted(0)) {
      Tensor dx = empty_like(dy, x->shape());
      multiply_into(dx, dy, *w);
      inputs.add(0, std::move(dx));
    }
  };
  output = autograd::record_builtin("linear", std::move(output), {input, weight}, std::move(backward));
  const Tensor shift = per_channel("linear", "bias", bias, output, weight.size(0));
  return epilogue(std::move(output), {.bias = shift});
}

}  // namespace wick::nn

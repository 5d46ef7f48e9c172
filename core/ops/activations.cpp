// The activations. Each is the epilogue with one option on.
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/functional.h>
#include <wick/kernels/activation/traits.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {

Tensor relu(Tensor input) { return epilogue(std::move(input), {.activation = Activation::relu}); }
Tensor relu6(Tensor input) { return epilogue(std::move(input), {.activation = Activation::relu6}); }
Tensor gelu(Tensor input) { return epilogue(std::move(input), {.activation = Activation::gelu}); }
Tensor gelu_tanh(Tensor input) { return epilogue(std::move(input), {.activation = Activation::gelu_tanh}); }
Tensor silu(Tensor input) { return epilogue(std::move(input), {.activation = Activation::silu}); }
Tensor sigmoid(Tensor input) { return epilogue(std::move(input), {.activation = Activation::sigmoid}); }
Tensor tanh(Tensor input) { return epilogue(std::move(input), {.activation = Activation::tanh}); }
Tensor hardswish(Tensor input) { return epilogue(std::move(input), {.activation = Activation::hardswish}); }
Tensor hardsigmoid(Tensor input) {
  return epilogue(std::move(input), {.activation = Activation::hardsigmoid});
}

Tensor leaky_relu(Tensor input) { return epilogue(std::move(input), {.activation = Activation::leaky_relu}); }

Tensor leaky_relu(const Tensor& input, double negative_slope) {
  return epilogue(input, {.activation = Activation::leaky_relu, .negative_slope = negative_slope});
}

Tensor softplus(Tensor input, double beta, double threshold) {
  input = autocast_to_float(input);
  if (beta == 1 && threshold == 20) return epilogue(std::move(input), {.activation = Activation::softplus});
  const auto curve = [](Input x, Input b, Input most) {
    return where(x * b > most, x, log1p(exp(at_most(x * b, most))) / b);
  };
  return formula("softplus", curve)(input, beta, threshold);
}

}  // namespace wick::nn

namespace wick {

Tensor Tensor::relu() const { return nn::relu(*this); }
Tensor Tensor::gelu() const { return nn::gelu(*this); }
Tensor Tensor::silu() const { return nn::silu(*this); }

}  // namespace wick

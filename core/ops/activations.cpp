// The activations. Each is the epilogue with one option on, and a formula where it fuses with arithmetic.
#include <numbers>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/epilogue.h>
#include <wick/core/ops/functional.h>
#include <wick/kernels/activation/traits.h>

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

Tensor leaky_relu(Tensor input, double negative_slope) {
  return epilogue(std::move(input), {.activation = Activation::leaky_relu, .negative_slope = negative_slope});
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
namespace {

Element activated(Activation activation, Input x, Input negative_slope) {
  Element hard_gate = where(x <= -3, 0, where(x >= 3, 1, (x + 3) * (1.0 / 6)));
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return detail::Expression{detail::Op::relu, {x}}.into_element();
    case Activation::relu6: return where(x <= 0, 0, where(x >= 6, 6, x));
    case Activation::gelu: return x * (0.5 + 0.5 * erf(x * (1 / std::numbers::sqrt2)));
    case Activation::gelu_tanh: return x * sigmoid(x * (1.595769122 + 1.595769122 * 0.044715 * x * x));
    case Activation::silu: return x * sigmoid(x);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::tanh: return tanh(x);
    case Activation::leaky_relu: return where(x > 0, x, x * negative_slope);
    case Activation::hardswish: return x * hard_gate;
    case Activation::hardsigmoid: return hard_gate;
    case Activation::softplus: return where(x > 20, x, log1p(exp(at_most(x, 20))));
  }
  __builtin_unreachable();
}

}  // namespace

const Formula& activation_formula(Activation activation) {
  static const auto* const formulas = [] {
    auto* all = new std::vector<Formula>;
    for (int number = 0; number < kernels::kActivations; ++number) {
      const auto each = static_cast<Activation>(number);
      all->emplace_back(kernels::traits_of(each).function,
                        [each](Input x, Input slope) { return activated(each, x, slope); });
    }
    return all;
  }();
  return (*formulas)[static_cast<size_t>(activation)];
}

Tensor Tensor::relu() const { return nn::relu(*this); }
Tensor Tensor::gelu() const { return nn::gelu(*this); }
Tensor Tensor::silu() const { return nn::silu(*this); }

}  // namespace wick

// The functions of each element: mathematical ones, activations, and noise.
#include <cmath>
#include <numbers>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/functional.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// A rational guess is within 0.005, and adding the tangent of its error cubes that.
Tensor arc_tangent(const Tensor& x) {
  const auto guess = [](Input t) { return t / (1 + 0.28 * t * t); };
  const auto refine = [](Input t, Input y) { return y + (t * cos(y) - sin(y)) / (cos(y) + t * sin(y)); };
  const Tensor is_steep = x.abs().gt(1);
  const Tensor tangent = where(is_steep, 1.0, x) / where(is_steep, x, 1.0);
  const Tensor angle = formula("atan", refine)(tangent, formula("atan", guess)(tangent.detach()));
  return where(is_steep, x.sign() * (std::numbers::pi / 2) - angle, angle);
}

Tensor area_sine(Call& c) {
  const auto curve = [](Input x) {
    const Element side = where(x < 0, -1, 1);
    const Element near = minimum(x * side, 1e9);
    const Element far = log(maximum(x * side, 1)) + std::numbers::ln2;
    return side * where(near >= 1e9, far, log1p(near + near * near / (1 + sqrt(1 + near * near))));
  };
  return formula("asinh", curve)(c[0]);
}

/// scale × (x, or alpha × (exp(x / width) - 1) below zero)
Tensor exponential_unit(const Tensor& x, double alpha, double width, double scale) {
  const auto curve = [](Input v, Input a, Input w, Input s) {
    return s * where(v > 0, v, a * expm1(at_most(v, 0) / w));
  };
  return formula("elu", curve)(x, alpha, width, scale);
}

bool is_pytorchs_hard_sigmoid(const Call& c) {
  return std::fabs(c.get_float("alpha", 0.2) - 1.0 / 6) < 1e-7 && c.get_float("beta", 0.5) == 0.5;
}

Tensor hard_sigmoid(Call& c) {
  if (is_pytorchs_hard_sigmoid(c)) return nn::hardsigmoid(c[0]);
  return (c[0] * c.get_float("alpha", 0.2) + c.get_float("beta", 0.5)).clamp(0, 1);
}

Tensor gelu_of(Call& c) {
  return c.get_choice("approximate", {"none", "tanh"}) == "tanh" ? nn::gelu_tanh(c[0]) : nn::gelu(c[0]);
}

Tensor swish(Call& c) {
  const double alpha = c.get_float("alpha", 1);
  return alpha == 1 ? nn::silu(c[0]) : c[0] * nn::sigmoid(c[0] * alpha);
}

Tensor shrink(Call& c) {
  const auto curve = [](Input x, Input bias, Input edge) {
    return where(x < -edge, x + bias, where(x > edge, x - bias, 0));
  };
  return cast(formula("shrink", curve)(c[0], c.get_float("bias", 0), c.get_float("lambd", 0.5)), c.type());
}

Tensor is_infinite(Call& c) {
  const auto at_end = [&](const char* attribute, double end) {
    return c[0].eq(c.get_flag(attribute, true) ? end : NAN);
  };
  return at_end("detect_negative", -INFINITY).logical_or(at_end("detect_positive", INFINITY));
}

Tensors drop_out(Call& c) {
  const bool trains = c.has(2) && c.at(2).read_int() != 0;
  const double ratio = !trains ? 0 : c.has(1) ? c.at(1).read_float() : 0.5;
  check(ratio == 0 || c.find("seed") == nullptr, "wick doesn't support a seed in training mode");
  if (c.outputs < 2) return {nn::dropout(c[0], ratio)};
  const Tensor factors = nn::dropout(Tensor::ones_like(c[0]), ratio);
  return {c[0] * factors, factors.ne(0)};
}

/// A tensor of the shape and the type that noise is to have.
Tensor noise_template(const Call& c) {
  const auto type =
      c.get_int("dtype", static_cast<int64_t>(c.inputs.empty() ? ElementType::float32 : c.type()));
  return Tensor::empty(c.inputs.empty() ? c.get_ints("shape") : c.at(0).tensor.shape(),
                       {traits_of(static_cast<ElementType>(type)).dtype, c.device});
}

Tensor normal_noise(Call& c) {
  return Tensor::randn_like(noise_template(c)) * c.get_float("scale", 1) + c.get_float("mean", 0);
}

Tensor uniform_noise(Call& c) {
  const double low = c.get_float("low", 0);
  return Tensor::rand_like(noise_template(c)) * (c.get_float("high", 1) - low) + low;
}

}  // namespace

Operators function_operators() {
  return {
      {"Identity", "t", "", [](Call& c) { return c[0]; }},
      {"Sign", "t", "", [](Call& c) { return where(c[0].isnan(), c[0], c[0].sign()); }},
      {"Floor", "t", "", [](Call& c) { return c[0].floor(); }},
      {"Ceil", "t", "", [](Call& c) { return c[0].ceil(); }},
      {"Round", "t", "", [](Call& c) { return c[0].round(); }},
      {"Reciprocal", "t", "", [](Call& c) { return c[0].reciprocal(); }},
      {"Sqrt", "t", "", [](Call& c) { return c[0].sqrt(); }},
      {"Exp", "t", "", [](Call& c) { return c[0].exp(); }},
      {"Expm1", "t", "", [](Call& c) { return c[0].expm1(); }},
      {"Log1p", "t", "", [](Call& c) { return c[0].log1p(); }},
      {"Log", "t", "", [](Call& c) { return c[0].log(); }},
      {"Erf", "t", "", [](Call& c) { return c[0].erf(); }},
      {"Sin", "t", "", [](Call& c) { return c[0].sin(); }},
      {"Cos", "t", "", [](Call& c) { return c[0].cos(); }},
      {"Tan", "t", "", [](Call& c) { return c[0].sin() / c[0].cos(); }},
      {"Asin", "t", "", [](Call& c) { return arc_tangent(c[0] / ((1 - c[0]) * (1 + c[0])).sqrt()); }},
      {"Acos", "t", "", [](Call& c) { return 2 * arc_tangent(((1 - c[0]) / (1 + c[0])).sqrt()); }},
      {"Atan", "t", "", [](Call& c) { return arc_tangent(c[0]); }},
      {"Sinh", "t", "", [](Call& c) { return (c[0].expm1() - (-c[0]).expm1()) / 2; }},
      {"Cosh", "t", "", [](Call& c) { return (c[0].exp() + (-c[0]).exp()) / 2; }},
      {"Tanh", "t", "", [](Call& c) { return nn::tanh(c[0]); }},
      {"Asinh", "t", "", area_sine},
      {"Acosh", "t", "", [](Call& c) { return (c[0] - 1 + (c[0] - 1).sqrt() * (c[0] + 1).sqrt()).log1p(); }},
      {"Atanh", "t", "", [](Call& c) { return (c[0].log1p() - (-c[0]).log1p()) / 2; }},
      {"IsNaN", "t", "", [](Call& c) { return c[0].isnan(); }},
      {"IsInf", "t", "detect_negative detect_positive", is_infinite},

      {"Relu", "t", "",
       [](Call& c) { return is_floating(c[0].dtype()) ? nn::relu(c[0]) : c[0].clamp_min(0); }},
      {"LeakyRelu", "t", "alpha", [](Call& c) { return nn::leaky_relu(c[0], c.get_float("alpha", 0.01)); }},
      {"PRelu", "tw", "", [](Call& c) { return where(c[0].lt(0), c[0] * c[1], c[0]); }},
      {"ThresholdedRelu", "t", "alpha",
       [](Call& c) { return where(c[0].gt(c.get_float("alpha", 1)), c[0], 0); }},
      {"Elu", "t", "alpha", [](Call& c) { return exponential_unit(c[0], c.get_float("alpha", 1), 1, 1); }},
      {"Celu", "t", "alpha",
       [](Call& c) { return exponential_unit(c[0], c.get_float("alpha", 1), c.get_float("alpha", 1), 1); }},
      {"Selu", "t", "alpha gamma",
       [](Call& c) {
         return exponential_unit(c[0], c.get_float("alpha", 1.6732632), 1, c.get_float("gamma", 1.050701));
       }},
      {"Sigmoid", "t", "", [](Call& c) { return nn::sigmoid(c[0]); }},
      {"HardSigmoid", "t", "alpha beta", hard_sigmoid},
      {"HardSwish", "t", "", [](Call& c) { return nn::hardswish(c[0]); }},
      {"Swish", "t", "alpha", swish},
      {"Gelu", "t", "approximate", gelu_of},
      {"SwiGLU", "tt", "alpha", [](Call& c) { return swish(c) * c[1]; }},
      {"GeGLU", "tt", "approximate", [](Call& c) { return gelu_of(c) * c[1]; }},
      {"Softplus", "t", "", [](Call& c) { return nn::softplus(c[0]); }},
      {"Softsign", "t", "", [](Call& c) { return c[0] / (1 + c[0].abs()); }},
      {"Mish", "t", "", [](Call& c) { return c[0] * nn::softplus(c[0]).tanh(); }},
      {"Shrink", "t", "bias lambd", shrink},
      {"wick.Gelu", "t", "", [](Call& c) { return nn::gelu(c[0]); }},
      {"wick.GeluTanh", "t", "", [](Call& c) { return nn::gelu_tanh(c[0]); }},
      {"wick.Silu", "t", "", [](Call& c) { return nn::silu(c[0]); }},
      {"wick.HardSwish", "t", "",
       [](Call& c) { return is_pytorchs_hard_sigmoid(c) ? nn::hardswish(c[0]) : c.run_parts(); }},

      {"Dropout", "thh", "ratio seed", drop_out, Operator::random},
      {"RandomNormal", "", "dtype mean scale shape", normal_noise, Operator::random},
      {"RandomNormalLike", "n", "dtype mean scale", normal_noise, Operator::random},
      {"RandomUniform", "", "dtype high low shape", uniform_noise, Operator::random},
      {"RandomUniformLike", "n", "dtype high low", uniform_noise, Operator::random},
  };
}

}  // namespace wick::onnx

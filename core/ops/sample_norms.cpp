// The normalizations whose statistics belong to one sample.
#include <climits>

#include <wick/core/engine/background.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/kernels/group_norm/group_norm.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

/// Normalizes [samples, pixels, channels].
Tensor normalize_groups(const char* name, const Tensor& given, int groups, const Tensor& given_weight,
                        const Tensor& given_bias, double eps) {
  check_floating(name, given);
  check(given.size(1) * given.size(2) <= INT_MAX / 2, "{}: a sample has too many elements", name);
  const Tensor input = autocast_to_float(given).contiguous();
  const Device device = input.device();
  const int64_t channels = input.size(2);
  const auto or_constant = [&](const char* what, const Tensor& values, double absent) {
    return values.defined() ? per_channel(name, what, values, input, channels)
                            : Tensor::full({channels}, absent, {.device = device});
  };
  const Tensor weight = or_constant("weight", given_weight, 1);
  const Tensor bias = or_constant("bias", given_bias, 0);
  const Tensor statistics =
      Tensor::empty({2, input.numel() == 0 ? 0 : input.size(0), 1, groups, 1}, {.device = device});
  Tensor output = Tensor::empty(input.shape(), input.options());
  const kernels::GroupNorm op{.dtype = input.dtype(),
                              .samples = statistics.size(1),
                              .pixels = static_cast<int>(input.size(1)),
                              .groups = groups,
                              .group_channels = static_cast<int>(channels / groups),
                              .eps = static_cast<float>(eps),
                              .input = input.data(),
                              .weight = weight.data<float>(),
                              .bias = bias.data<float>(),
                              .mean = statistics[0].data<float>(),
                              .inverse_deviation = statistics[1].data<float>(),
                              .output = output.data()};
  kernels::run(device, op);

  auto backward = [op, statistics, x = autograd::Saved(input), w = autograd::Saved(weight)](
                      const Tensor& gradient, autograd::Gradients& inputs) {
    const Tensor dy = gradient.contiguous();
    if (inputs.wanted(0)) {
      Tensor dx = Tensor::empty(x->shape(), x->options());
      kernels::GroupNormGradient pass{op, dy.data()};
      pass.forward.bias = w->data<float>();
      pass.forward.output = dx.data();
      kernels::run(dy.device(), pass);
      inputs.add(0, std::move(dx));
    }
    if (inputs.wanted(1)) {
      const auto term = [](Input g, Input value, Input mean, Input scale) {
        return g * (value - mean) * scale;
      };
      const Shape grouped{op.samples, op.pixels, op.groups, op.group_channels};
      inputs.add(1,
                 formula("group_norm", term)(dy.view(grouped), x->view(grouped), statistics[0], statistics[1])
                     .flatten(2));
    }
    if (inputs.wanted(2)) inputs.add(2, dy.to(DType::float32));
  };
  return autograd::record_builtin(name, std::move(output), {input, weight, bias}, std::move(backward));
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Shape& sizes, const Tensor& weight, const Tensor& bias,
                  double eps) {
  const int leading = input.dim() - static_cast<int>(sizes.size());
  check(
      !sizes.empty() && leading >= 0 && Shape(input.shape().begin() + leading, input.shape().end()) == sizes,
      "layer_norm: the input {} doesn't end in the sizes {}", input.shape(), sizes);
  const auto flat = [&](const Tensor& values) {
    if (!values.defined()) return values;
    check(values.shape() == sizes, "layer_norm: the weight and the bias must be {}, but one is {}", sizes,
          values.shape());
    return sizes.size() == 1 ? values : values.flatten();
  };
  const Shape rows{count_elements({input.shape().begin(), input.shape().begin() + leading}), 1,
                   count_elements(sizes)};
  return normalize_groups("layer_norm", input.reshape(rows), 1, flat(weight), flat(bias), eps)
      .view(input.shape());
}

Tensor group_norm(const Tensor& input, int groups, const Tensor& weight, const Tensor& bias, double eps) {
  check(input.dim() >= 2 && groups > 0 && input.size(1) % groups == 0,
        "group_norm: the channels of the input {} can't form {} groups", input.shape(), groups);
  const Tensor pixels = input.unsqueeze(-1).flatten(2).transpose(1, 2);
  return normalize_groups("group_norm", pixels, groups, weight, bias, eps)
      .transpose(1, 2)
      .view(input.shape());
}

Tensor normalize(const Tensor& input, const NormalizeOptions& options) {
  return input / input.norm(options.dim, true, options.p).clamp_min(options.eps);
}

}  // namespace wick::nn

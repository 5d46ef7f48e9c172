// The normalizations whose statistics belong to one sample.
#include <algorithm>
#include <climits>
#include <utility>

#include <wick/core/autocast.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/unfinished.h>
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/functional.h>
#include <wick/core/ops/sample_norms.h>
#include <wick/core/shape.h>
#include <wick/kernels/group_norm/group_norm.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick::nn {
namespace {

/// The inputs are the values, the weight and the bias.
struct NormalizeSamples {
  const char* name;
  int channel_dims;  ///< How many of the last dimensions hold the channels.
  bool has_pixels;   ///< Whether the one before them belongs to a sample too.
  int groups;
  double eps;
  DType dtype;  ///< Of the result.

  kernels::GroupNorm pass;
  Tensor values, weight, statistics;

  void list(Attributes& attributes) {
    attributes("dims", channel_dims)("groups", groups)("eps", eps)("dtype", dtype);
  }
  static bool may_wait(const Record& /*record*/) { return true; }

  int64_t count_channels(const Tensor& input) const {
    return count_elements({input.shape().end() - channel_dims, input.shape().end()});
  }
  int64_t count_pixels(const Tensor& input) const { return has_pixels ? input.size(-2) : 1; }
  /// The dtype in which the kernel reads the input. A GPU's converts on the way.
  DType read_dtype(const Tensor& input) const {
    return input.device() == Device::cuda ? input.dtype() : dtype;
  }

  Tensor describe(const Tensors& inputs) const {
    const Tensor& input = inputs[0];
    check(count_pixels(input) * count_channels(input) <= INT_MAX / 2, "{}: a sample has too many elements",
          name);
    check_per_channel(name, "weight", inputs[1], input, count_channels(input));
    check_per_channel(name, "bias", inputs[2], input, count_channels(input));
    return planned(input.shape(), {dtype, input.device()});
  }

  void compute(const Record& record) {
    const Tensor& input = record.inputs[0];
    const Device device = input.device();
    const int64_t channels = count_channels(input);
    const int64_t samples = input.numel() == 0 ? 0 : input.numel() / channels / count_pixels(input);
    const auto or_constant = [&](const Tensor& given, double absent) {
      return given.defined() ? dense_floats(given) : Tensor::full({channels}, absent, {.device = device});
    };
    weight = or_constant(record.inputs[1], 1);
    const Tensor bias = or_constant(record.inputs[2], 0);
    statistics = Tensor::empty({2, samples * groups}, {.device = device});
    void* output = record.result().data();
    const auto sum = work_left_in(input).addends.empty() ? nullptr : take_over_work(input);
    values = input.to(read_dtype(input)).contiguous();
    pass = {.dtype = values.dtype(),
            .samples = samples,
            .pixels = static_cast<int>(count_pixels(input)),
            .groups = groups,
            .group_channels = static_cast<int>(channels / groups),
            .eps = static_cast<float>(eps),
            .input = values.data(),
            .weight = weight.data<float>(),
            .bias = bias.data<float>(),
            .mean = statistics.data<float>(),
            .inverse_deviation = statistics.data<float>() + samples * groups,
            .output = output,
            .output_dtype = dtype};
    kernels::GroupNorm adding = pass;
    if (sum) {
      const size_t main = sum->addends[0].dtype() == pass.dtype ? 0 : 1;
      adding.input = sum->addends[main].data();
      adding.residual = sum->addends[1 - main].data();
      adding.residual_dtype = sum->addends[1 - main].dtype();
      adding.sum = values.data();
    }
    kernels::run(device, adding);
  }

  autograd::Backward derivative(const Record& record) const {
    return [op = pass, kept = statistics, x = autograd::Saved(record.inputs[0], values),
            w = autograd::Saved(record.inputs[1].defined() ? record.inputs[1] : weight, weight)](
               const Tensor& gradient, autograd::Gradients& inputs) {
      if (grad_enabled()) return differentiate_with_operations(op, x(), w(), gradient, inputs);
      const Tensor dy = gradient.contiguous();
      // Where a residual path has left a gradient already, adding to it here saves a pass of its own.
      // A weight's gradient in the background may still be reading that one, which then stays as it is.
      Tensor so_far =
          inputs.wanted(0) ? autograd::take_gradient_so_far(0, op.dtype, Layout::contiguous, true) : Tensor();
      kernels::GroupNormGradient backward{op,
                                          dy.data(),
                                          so_far.defined(),
                                          channel_target(inputs, 1),
                                          channel_target(inputs, 2),
                                          data_or_null(so_far)};
      Tensor dx = so_far.defined() && is_exclusive(so_far) ? std::exchange(so_far, {}) : Tensor();
      if (inputs.wanted(0) && !dx.defined()) dx = Tensor::empty(x->shape(), {op.dtype, dy.device()});
      backward.forward.input = x->data();
      backward.forward.weight = w->data<float>();
      backward.forward.output = data_or_null(dx);
      kernels::run(dy.device(), backward);
      inputs.add(0, std::move(dx));
    };
  }

  static void differentiate_with_operations(const kernels::GroupNorm& op, const Tensor& input,
                                            const Tensor& scale, const Tensor& gradient,
                                            autograd::Gradients& inputs) {
    const Shape rows{op.samples, op.pixels, int64_t{op.groups} * op.group_channels};
    inputs.add(2, gradient.reshape(rows).to(DType::float32));
    autograd::differentiate_spelled_out(gradient, inputs, {input, scale}, [&](const Tensors& terms) {
      Tensor x = terms[0].to(DType::float32).view({op.samples, op.pixels, op.groups, op.group_channels});
      x = x - x.mean({1, 3}, true);
      x = x * (x.square().mean({1, 3}, true) + op.eps).rsqrt();
      return (x.reshape(rows) * terms[1]).reshape(input.shape());
    });
  }
};

Tensor normalize_samples(NormalizeSamples op, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check_floating(op.name, input);
  op.dtype = autocast_dtype() == DType::float32 ? input.dtype() : DType::float32;
  return call(std::move(op), input, weight, bias);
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
  return normalize_samples({"layer_norm", static_cast<int>(sizes.size()), false, 1, eps}, input, flat(weight),
                           flat(bias));
}

Tensor group_norm(const Tensor& input, int groups, const Tensor& weight, const Tensor& bias, double eps) {
  check(input.dim() >= 2 && groups > 0 && input.size(1) % groups == 0,
        "group_norm: the channels of the input {} can't form {} groups", input.shape(), groups);
  const Tensor pixels = input.unsqueeze(-1).flatten(2).transpose(1, 2);
  return normalize_samples({"group_norm", 1, true, groups, eps}, pixels, weight, bias)
      .transpose(1, 2)
      .view(input.shape());
}

Tensor normalize(const Tensor& input, const NormalizeOptions& options) {
  return input / input.norm(options.dim, true, options.p).clamp_min(options.eps);
}

}  // namespace wick::nn

bool wick::ops::can_add_for_norm(const Record& addition, const Record& norm) {
  const auto* op = norm.as<nn::NormalizeSamples>();
  const Tensor& sum = addition.outputs[0];
  const auto is_dense = [](const Tensor& addend) { return addend.is_contiguous(); };
  return op != nullptr && norm.inputs[0].is(sum) && sum.dtype() == op->read_dtype(sum) && is_dense(sum) &&
         std::ranges::all_of(addition.inputs, is_dense) &&
         std::ranges::count(addition.inputs, sum.dtype(), &Tensor::dtype) > 0;
}

void wick::ops::round_norm_for_reader(Record& norm, Tensor& read, DType dtype) {
  auto* op = norm.as<nn::NormalizeSamples>();
  if (op == nullptr || op->dtype != DType::float32 || dtype == op->dtype || read.device() != Device::cuda)
    return;
  op->dtype = dtype;
  read = norm.outputs[0] = planned(read.shape(), {dtype, Device::cuda});
}

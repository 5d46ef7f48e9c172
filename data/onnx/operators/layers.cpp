// Matrix products and normalizations.
#include <algorithm>

#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

void check_has_floats(const Call& c) {
  check(is_floating(c.at(0).tensor.dtype()), "wick doesn't support it for {}", name_of(c.type()));
}

Tensor multiply_matrices(Call& c) {
  check_has_floats(c);
  return matmul(c[0], c[1]);
}

Tensor general_product(Call& c) {
  check_has_floats(c);
  check(c[1].dim() == 2, "{} must be a matrix", c[1].shape());
  const Tensor left = c.get_flag("transA") && c[0].dim() > 1 ? c[0].transpose(-1, -2) : c[0];
  const auto scaled = [&](Tensor x, const char* name) {
    return c.get_float(name, 1) == 1 ? std::move(x) : std::move(x) * c.get_float(name, 1);
  };
  Tensor product = scaled(c.get_flag("transB") ? nn::linear(left, c[1]) : matmul(left, c[1]), "alpha");
  return c.has(2) && c.get_float("beta", 1) != 0 ? std::move(product) + scaled(c[2], "beta") : product;
}

Tensor sum_of_products(Call& c) {
  Tensors operands;
  for (size_t input = 0; input < c.inputs.size(); ++input) operands.push_back(c[input]);
  check_has_floats(c);
  return einsum(c.get_text("equation"), operands);
}

double epsilon_of(const Call& c) { return c.get_float("epsilon", 1e-5); }

Tensor normalize_batch(Call& c) {
  check(!c.get_flag("training_mode") && c.outputs == 1 && c.get_flag("spatial", true),
        "wick doesn't support training_mode=1, or spatial=0");
  const auto dense = [&](size_t input) { return c[input].to(DType::float32).contiguous(); };
  const nn::BatchNormArguments arguments{
      .running_mean = dense(3), .running_var = dense(4), .weight = c[1], .bias = c[2], .eps = epsilon_of(c)};
  const Tensor x = c[0];
  if (x.dim() >= 2 && x.dim() <= 4) return nn::batch_norm(x, arguments);
  return nn::batch_norm(x.dim() == 1 ? x.unsqueeze(1) : x.flatten(3), arguments).reshape(x.shape());
}

/// Gives each line along some axes a mean of 0 and a variance of 1. Then it applies a weight and a bias, if
/// there are any, which may be broadcast in any way.
Tensor normalize_along(Tensor x, std::vector<int> axes, double eps, Tensor weight, Tensor bias) {
  std::ranges::sort(axes);
  std::vector<int> order = every_axis(x.dim());
  std::ranges::stable_partition(order, [&](int dim) { return std::ranges::count(axes, dim) == 0; });
  Shape sizes;
  for (const int axis : axes) sizes.push_back(x.size(axis));
  // The kernel takes what varies only along those axes.
  const auto fits = [&](const Tensor& values) {
    const int missing = x.dim() - values.dim();
    const auto agrees = [&](int axis) {
      return axis >= missing && values.size(axis - missing) == x.size(axis);
    };
    return missing >= 0 && values.numel() == count_elements(sizes) && std::ranges::all_of(axes, agrees);
  };
  const auto taken = [&](Tensor& values, bool may) {
    return may && values.defined() && fits(values) ? std::exchange(values, {}).reshape(sizes) : Tensor();
  };
  const Tensor own_weight = taken(weight, true);
  const Tensor own_bias = taken(bias, !weight.defined());
  if (std::ranges::is_sorted(order)) {
    x = nn::layer_norm(x, sizes, own_weight, own_bias, eps);
  } else {
    std::vector<int> back(order.size());
    for (int dim = 0; dim < x.dim(); ++dim) back[order[dim]] = dim;
    x = nn::layer_norm(x.permute(order), sizes, own_weight, own_bias, eps).permute(back);
  }
  if (weight.defined()) x = std::move(x) * weight;
  return bias.defined() ? std::move(x) + bias : x;
}

std::vector<int> axes_from_axis(const Call& c) {
  const std::vector<int> all = every_axis(c.at(0).tensor.dim());
  return {all.begin() + c.get_axis(-1), all.end()};
}

Tensors normalize_layer(Call& c) {
  const std::vector<int> axes = axes_from_axis(c);
  const Tensor y = normalize_along(c[0], axes, epsilon_of(c), c[1], c.optional(2));
  if (c.outputs == 1) return {y};
  const Tensor x = c[0].to(DType::float32);
  return {y, x.mean(axes, true), (x.var(axes, {.correction = 0, .keepdim = true}) + epsilon_of(c)).rsqrt()};
}

/// The inputs are the values, the means' axes, epsilon, the weight and the bias.
Tensor spelled_out_layer_norm(Call& c) {
  const Tensor& x = c.at(0).tensor;
  const Shape axes = c.list("axes", 1);
  if (axes.empty() || !c.get_flag("keepdims", true) || !is_floating(x.dtype()) || !c.at(2).is_one_number() ||
      c.at(2).tensor.dim() > x.dim())
    return c.run_parts();
  return normalize_along(c[0], wrap_axes(axes, x.dim()), c.at(2).read_float(), c.optional(3), c.optional(4));
}

Tensor normalize_by_root_mean_square(Call& c) {
  const Tensor x = c[0].to(DType::float32);
  const Tensor scales = (x.square().mean(axes_from_axis(c), true) + epsilon_of(c)).rsqrt();
  return (x * scales).to(c[1].dtype()) * c[1];
}

int channels_of(const Tensor& x) { return static_cast<int>(checked_size("the channels", x.size(1), 1)); }

/// Repeats a number for each group of the first input's channels, so that there is one for each channel.
Tensor of_each_channel(const Call& c, size_t input, int64_t groups) {
  return c[input].unsqueeze(-1).expand({groups, channels_of(c[0]) / groups}).flatten();
}

/// Opset 18 has a weight and a bias for each group, and later ones for each channel.
Tensor normalize_groups(Call& c) {
  const int64_t groups = checked_size("num_groups", c.get_int("num_groups"), 1);
  const auto of_channels = [&](size_t input) {
    return c.opset >= 21 ? c[input] : of_each_channel(c, input, groups);
  };
  return nn::group_norm(c[0], static_cast<int>(groups), of_channels(1), of_channels(2), epsilon_of(c));
}

/// PyTorch exports GroupNorm as an InstanceNorm between two reshapes. The inputs are the values, the first
/// shape, a weight and a bias for each group, and the second shape.
Tensor spelled_out_group_norm(Call& c) {
  const Tensor x = c[0];
  const Shape first = c.at(1).read_ints();
  const bool is_group_norm = x.dim() > 2 && x.numel() > 0 && first.size() == 3 && first[2] == -1 &&
                             first[1] > 0 &&
                             (first[0] == x.size(0) || (first[0] == 0 && !c.get_flag("allowzero"))) &&
                             x.size(1) % first[1] == 0 && c.at(4).read_ints() == x.shape();
  if (!is_group_norm) return c.run_parts();
  return nn::group_norm(x, static_cast<int>(first[1]), of_each_channel(c, 2, first[1]),
                        of_each_channel(c, 3, first[1]), epsilon_of(c));
}

Tensor normalize_by_norm(Call& c) {
  const Tensor norms = c[0].norm(c.get_axis(-1), true, static_cast<double>(c.get_int("p", 2)));
  return c[0] / where(norms.eq(0), 1, norms);
}

Tensor normalize_mean_and_variance(Call& c) {
  const std::vector<int> axes = wrap_axes(c.get_ints("axes", {0, 2, 3}), c[0].dim());
  return (c[0] - c[0].mean(axes, true)) /
         (c[0].std(axes, {.correction = 0, .keepdim = true}) + c.get_float("epsilon", 1e-9));
}

}  // namespace

// The statistics are always float32, which is all that `stash_type` can ask for.
Operators layer_operators() {
  return {
      {"MatMul", "tw", "", multiply_matrices},
      {"Gemm", "tww", "alpha beta transA transB", general_product},
      {"Einsum", "t*", "equation", sum_of_products},
      {"BatchNormalization", "twwss", "epsilon momentum spatial training_mode", normalize_batch},
      {"LayerNormalization", "tww", "axis epsilon stash_type", normalize_layer},
      {"wick.LayerNorm", "thhtt", "", spelled_out_layer_norm},
      {"RMSNormalization", "tw", "axis epsilon stash_type", normalize_by_root_mean_square},
      {"InstanceNormalization", "tww", "epsilon",
       [](Call& c) { return nn::group_norm(c[0], channels_of(c[0]), c[1], c[2], epsilon_of(c)); }},
      {"GroupNormalization", "tww", "epsilon num_groups stash_type", normalize_groups},
      {"wick.GroupNorm", "thwwh", "", spelled_out_group_norm},
      {"LpNormalization", "t", "axis p", normalize_by_norm},
      {"MeanVarianceNormalization", "t", "axes epsilon", normalize_mean_and_variance},
  };
}

}  // namespace wick::onnx

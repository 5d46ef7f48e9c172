#include <wick/tests/pytorch/call.h>

namespace wick::test {
namespace {

template <class Size = nn::Size2>
Size size_at(Call& c, int place, const char* name, int usual) {
  const Argument size = c(place, name, usual);
  if constexpr (std::same_as<Size, nn::Size3>)
    return size.size3();
  else if constexpr (std::same_as<Size, nn::Size2>)
    return size.size2();
  else
    return size.size2().width;
}

template <class Size>
nn::ConvOptionsFor<Size> conv_options(Call& c) {
  return {size_at<Size>(c, 3, "stride", 1), size_at<Size>(c, 4, "padding", 0),
          size_at<Size>(c, 5, "dilation", 1), c.whole(6, "groups", 1)};
}

template <class Size>
nn::PoolOptionsFor<Size> pool_options(Call& c) {
  nn::PoolOptionsFor<Size> options{.padding = size_at<Size>(c, 3, "padding", 0),
                                   .ceil_mode = c.flag(4, "ceil_mode"),
                                   .dilation = size_at<Size>(c, -1, "dilation", 1),
                                   .count_include_pad = c.flag(5, "count_include_pad", true),
                                   .divisor_override = c.whole(6, "divisor_override")};
  if (!c(2, "stride").items().empty()) options.stride = size_at<Size>(c, 2, "stride", 0);
  return options;
}

nn::Reduction reduction_of(Call& c) {
  using enum nn::Reduction;
  return std::map<std::string, nn::Reduction>{
      {"mean", mean}, {"sum", sum}, {"none", none}, {"batchmean", batchmean}}
      .at(c(-1, "reduction", "mean").text());
}

nn::LossOptions loss_options(Call& c) {
  return {reduction_of(c),
          c.real(-1, "label_smoothing"),
          c.whole(-1, "ignore_index", -100),
          {},
          c.tensor(2, "weight")};
}

Tensor padded(Call& c) {
  const Argument mode = c(2, "mode", "constant");
  using enum nn::PadMode;
  return nn::pad(
      c.tensor(0), c(1).list<int64_t>(),
      {mode.is("constant") ? constant : (mode.is("reflect") ? reflect : replicate), c.real(3, "value")});
}

nn::Interpolation interpolation_of(Call& c) {
  using enum nn::Interpolation;
  const Argument mode = c(-1, "mode");
  return mode.is("nearest") ? nearest : (mode.is("bicubic") ? bicubic : bilinear);
}

Tensor interpolated(Call& c) {
  return nn::interpolate(c.tensor(0),
                         {c(1, "size").list<int64_t>(), c.real(-1, "scale_factor"), interpolation_of(c),
                          c.flag(-1, "align_corners"), c.flag(-1, "recompute_scale_factor")});
}

Tensor grid_sampled(Call& c) {
  using enum nn::GridPadding;
  const Argument padding = c(-1, "padding_mode");
  return nn::grid_sample(
      c.tensor(0), c.tensor(1),
      {interpolation_of(c), padding.is("border") ? border : (padding.is("reflection") ? reflection : zeros),
       c.flag(-1, "align_corners")});
}

/// The convolution and the pools of one number of dimensions.
template <class Size>
void add_windows(Functions& all, const std::string& suffix, auto conv, auto max, auto max_with_indices,
                 auto average, auto adaptive) {
  const auto window = [](Call& c) { return size_at<Size>(c, 1, "kernel_size", 0); };
  all["nn.functional.conv" + suffix] = [=](Call& c) {
    return conv(c.tensor(0), c.tensor(1, "weight"), c.tensor(2, "bias"), conv_options<Size>(c));
  };
  all["nn.functional.max_pool" + suffix] = [=](Call& c) -> Returned {
    const Tensor values = max(c.tensor(0), window(c), pool_options<Size>(c));
    if (!c.flag(-1, "return_indices")) return values;
    return Tensors{values, max_with_indices(c.tensor(0), window(c), pool_options<Size>(c)).indices};
  };
  all["nn.functional.avg_pool" + suffix] = [=](Call& c) {
    return average(c.tensor(0), window(c), pool_options<Size>(c));
  };
  all["nn.functional.adaptive_avg_pool" + suffix] = [=](Call& c) { return adaptive(c.tensor(0), window(c)); };
}

Tensor attended(Call& c) {
  nn::AttentionOptions options{c.tensor(3, "attn_mask"),
                               c.real(-1, "dropout_p"),
                               c.flag(-1, "is_causal"),
                               {},
                               c.flag(-1, "enable_gqa")};
  if (c(-1, "scale").given()) options.scale = c.real(-1, "scale");
  return nn::scaled_dot_product_attention(c.tensor(0), c.tensor(1), c.tensor(2), options);
}

}  // namespace

void add_layer_functions(Functions& all) {
  const auto add = [&](const std::string& name, const Functions::mapped_type& function) {
    all["nn.functional." + name] = function;
  };
  all["softmax"] = [](Call& c) { return nn::softmax(c.tensor(0), c.whole(1, "dim")); };
  all["log_softmax"] = [](Call& c) { return nn::log_softmax(c.tensor(0), c.whole(1, "dim")); };
  add("relu", [](Call& c) { return nn::relu(c.tensor(0)); });
  add("relu6", [](Call& c) { return nn::relu6(c.tensor(0)); });
  add("silu", [](Call& c) { return nn::silu(c.tensor(0)); });
  add("hardswish", [](Call& c) { return nn::hardswish(c.tensor(0)); });
  add("hardsigmoid", [](Call& c) { return nn::hardsigmoid(c.tensor(0)); });
  add("gelu", [](Call& c) {
    return c(-1, "approximate").is("tanh") ? nn::gelu_tanh(c.tensor(0)) : nn::gelu(c.tensor(0));
  });
  add("leaky_relu",
      [](Call& c) { return nn::leaky_relu(c.tensor(0), c.real(1, "negative_slope", kNegativeSlope)); });
  add("softplus",
      [](Call& c) { return nn::softplus(c.tensor(0), c.real(1, "beta", 1), c.real(2, "threshold", 20)); });
  add("linear", [](Call& c) { return nn::linear(c.tensor(0), c.tensor(1, "weight"), c.tensor(2, "bias")); });
  add_windows<int>(all, "1d", nn::conv1d, nn::max_pool1d, nn::max_pool1d_with_indices, nn::avg_pool1d,
                   nn::adaptive_avg_pool1d);
  add_windows<nn::Size2>(all, "2d", nn::conv2d, nn::max_pool2d, nn::max_pool2d_with_indices, nn::avg_pool2d,
                         nn::adaptive_avg_pool2d);
  add_windows<nn::Size3>(all, "3d", nn::conv3d, nn::max_pool3d, nn::max_pool3d_with_indices, nn::avg_pool3d,
                         nn::adaptive_avg_pool3d);
  add("conv_transpose2d", [](Call& c) {
    return nn::conv_transpose2d(
        c.tensor(0), c.tensor(1, "weight"), c.tensor(2, "bias"),
        {size_at(c, 3, "stride", 1), size_at(c, 4, "padding", 0), size_at(c, 5, "output_padding", 0),
         size_at(c, 7, "dilation", 1), c.whole(6, "groups", 1)});
  });
  add("pixel_shuffle", [](Call& c) { return nn::pixel_shuffle(c.tensor(0), c.whole(1, "upscale_factor")); });
  add("layer_norm", [](Call& c) {
    return nn::layer_norm(c.tensor(0), c(1).list<int64_t>(), c.tensor(2, "weight"), c.tensor(3, "bias"),
                          c.real(4, "eps", 1e-5));
  });
  add("group_norm", [](Call& c) {
    return nn::group_norm(c.tensor(0), c.whole(1, "num_groups"), c.tensor(2, "weight"), c.tensor(3, "bias"),
                          c.real(4, "eps", 1e-5));
  });
  add("batch_norm", [](Call& c) {
    return nn::batch_norm(c.tensor(0), {c.tensor(1),
                                        c.tensor(2),
                                        {},
                                        c.tensor(3),
                                        c.tensor(4),
                                        c.flag(5, "training"),
                                        c.real(6, "momentum", 0.1),
                                        c.real(7, "eps", 1e-5)});
  });
  add("normalize", [](Call& c) {
    return nn::normalize(c.tensor(0), {c.real(1, "p", 2), c.whole(2, "dim", 1), c.real(3, "eps", 1e-12)});
  });
  add("one_hot", [](Call& c) { return nn::one_hot(c.tensor(0), c.whole(1, "num_classes", -1)); });
  add("embedding", [](Call& c) {
    return nn::embedding(
        c.tensor(1), c.tensor(0),
        c(2, "padding_idx").given() ? std::optional(c.whole(2, "padding_idx")) : std::nullopt);
  });
  add("cross_entropy", [](Call& c) { return nn::cross_entropy(c.tensor(0), c.tensor(1), loss_options(c)); });
  add("linear_cross_entropy",
      [](Call& c) { return nn::linear_cross_entropy(c.tensor(0), c.tensor(1), c.tensor(2)); });
  add("nll_loss", [](Call& c) { return nn::nll_loss(c.tensor(0), c.tensor(1), loss_options(c)); });
  add("grid_sample", grid_sampled);
  add("scaled_dot_product_attention", attended);
  for (const std::string mode : {"constant", "reflect", "replicate", "replicate_negative"})
    add("pad." + mode, padded);
  for (const std::string mode : {"nearest", "linear", "bilinear", "trilinear", "bicubic"})
    add("interpolate." + mode, interpolated);
  const std::map<std::string, decltype(&nn::mse_loss)> losses{
      {"mse_loss", nn::mse_loss},
      {"l1_loss", nn::l1_loss},
      {"smooth_l1_loss", nn::smooth_l1_loss},
      {"binary_cross_entropy", nn::binary_cross_entropy},
      {"binary_cross_entropy_with_logits", nn::binary_cross_entropy_with_logits},
      {"kl_div", nn::kl_div}};
  for (const auto& [name, function] : losses) {
    add(name, [loss = function](Call& c) {
      return loss(c.tensor(0), c.tensor(1),
                  {reduction_of(c), c.tensor(-1, "weight"), c.tensor(-1, "pos_weight"), c.real(-1, "beta", 1),
                   c.flag(-1, "log_target")});
    });
  }
}

}  // namespace wick::test

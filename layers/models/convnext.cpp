#include <numeric>

#include <wick/layers/init.h>
#include <wick/layers/layers.h>
#include <wick/layers/models/families.h>

namespace wick::models {
namespace {

constexpr nn::NormOptions kConvNextNorm{.eps = 1e-6};

template <class Layer>
Layer with_small_weights(Layer layer) {
  nn::init::trunc_normal_(layer.weight, {.std = 0.02});
  layer.bias.detach().zero_();
  return layer;
}

nn::Lambda permutation(const std::vector<int>& dims) {
  return {"Permute", [dims](const Tensor& x) { return x.permute(dims); }};
}

/// Filters each channel alone, and then mixes each pixel's channels. Images are channels-last, so neither
/// permutation copies.
struct CNBlock : nn::Network<CNBlock> {
  CNBlock(int width, double drop_rate) : channels(width), rate(drop_rate) {}

  int channels;
  double rate;
  nn::Parameter layer_scale = parameter("layer_scale", Tensor::full({channels, 1, 1}, 1e-6));
  nn::Sequential block = child(
      "block", nn::Sequential{
                   with_small_weights(nn::Conv2d(channels, channels, 7, {.padding = 3, .groups = channels})),
                   permutation({0, 2, 3, 1}), nn::LayerNorm(channels, kConvNextNorm),
                   with_small_weights(nn::Linear(channels, 4 * channels)), nn::GELU(),
                   with_small_weights(nn::Linear(4 * channels, channels)), permutation({0, 3, 1, 2})});
  nn::StochasticDepth stochastic_depth = child("stochastic_depth", nn::StochasticDepth(rate));

  Tensor forward(const Tensor& x) {
    // Dropping a sample's scale drops its branch, and saves a pass over the images.
    const Tensor scale = stochastic_depth(layer_scale.expand({x.size(0), -1, -1, -1}));
    return x + block(x) * scale;
  }
};

template <ConvNextOptions Options>
Architecture convnext_named(const char* name) {
  return {name, sized<convnext, Options>, 3, 224, 32, "classifier.2"};
}

}  // namespace

nn::Sequential convnext(const ConvNextOptions& options, int classes) {
  const auto patches = [](int inputs, int outputs, int side) {
    return with_small_weights(nn::Conv2d(inputs, outputs, side, {.stride = side}));
  };
  const auto norm = [](int width) { return nn::LayerNorm2d(width, kConvNextNorm); };
  const int last_block = std::max(std::reduce(options.blocks.begin(), options.blocks.end()) - 1, 1);
  nn::Sequential features{{"0", nn::Sequential{patches(3, options.channels, 4), norm(options.channels)}}};
  for (int stage = 0, earlier = 0; stage < 4; ++stage) {
    const int channels = options.channels << stage;
    if (stage > 0) features.append(nn::Sequential{norm(channels / 2), patches(channels / 2, channels, 2)});
    nn::Sequential blocks;
    for (int block = 0; block < options.blocks[stage]; ++block)
      blocks.append(CNBlock(channels, options.stochastic_depth * earlier++ / last_block));
    features.append(blocks);
  }
  const int last = 8 * options.channels;
  return {{"features", features},
          nn::AdaptiveAvgPool2d(1),
          {"classifier",
           nn::Sequential{norm(last), nn::Flatten(), with_small_weights(nn::Linear(last, classes))}}};
}

std::vector<Architecture> convnext_sizes() {
  return {
      convnext_named<ConvNextOptions{}>("convnext_tiny"),
      convnext_named<ConvNextOptions{96, {3, 3, 27, 3}, 0.4}>("convnext_small"),
      convnext_named<ConvNextOptions{128, {3, 3, 27, 3}, 0.5}>("convnext_base"),
      convnext_named<ConvNextOptions{192, {3, 3, 27, 3}, 0.5}>("convnext_large"),
  };
}

}  // namespace wick::models

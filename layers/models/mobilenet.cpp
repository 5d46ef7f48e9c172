#include <algorithm>
#include <cmath>

#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>
#include <wick/layers/models/models.h>

namespace wick::models {
namespace {

/// Widens, filters each channel alone, and narrows again; the input is added back where its shape allows.
struct Bottleneck : nn::Network<Bottleneck> {
  Bottleneck(int inputs, int outputs, int stride = 1, int expansion = 6)
      : skips(stride == 1 && inputs == outputs) {
    const int wide = inputs * expansion;
    const nn::ConvOptions depthwise{.stride = stride, .padding = 1, .groups = wide};
    // clang-format off
    residual = child("residual", nn::Sequential{
        nn::Conv2d(inputs, wide, 1),          nn::BatchNorm2d(wide), nn::ReLU6(),
        nn::Conv2d(wide, wide, 3, depthwise), nn::BatchNorm2d(wide), nn::ReLU6(),
        nn::Conv2d(wide, outputs, 1),         nn::BatchNorm2d(outputs),
    });
    // clang-format on
  }

  Tensor forward(Tensor x) override { return skips ? residual(x) + x : residual(std::move(x)); }

  bool skips;
  nn::Sequential residual;
};

nn::Sequential pointwise(int inputs, int outputs, int padding) {
  return {nn::Conv2d(inputs, outputs, 1, {.padding = padding}), nn::BatchNorm2d(outputs), nn::ReLU6()};
}

nn::Sequential stage(int blocks, int inputs, int outputs, int stride) {
  nn::Sequential layers{Bottleneck(inputs, outputs, stride)};
  for (int block = 1; block < blocks; ++block) layers.append(Bottleneck(outputs, outputs));
  return layers;
}

}  // namespace

nn::Sequential mobilenet_v2(int classes, double width) {
  check(width > 0 && width <= 64, "mobilenet_v2: the width must lie above 0 and be at most 64, but is {}",
        width);
  const auto c = [width](int channels) {
    return std::max(1, static_cast<int>(std::lround(channels * width)));
  };
  return {
      // The original pads this 1×1 convolution, which makes 32×32 into 34×34.
      {"pre", pointwise(3, c(32), 1)},
      {"stage1", Bottleneck(c(32), c(16), 1, 1)},
      {"stage2", stage(2, c(16), c(24), 2)},
      {"stage3", stage(3, c(24), c(32), 2).append(nn::Dropout(0.2))},
      {"stage4", stage(4, c(32), c(64), 2)},
      {"stage5", stage(3, c(64), c(96), 1)},
      {"stage6", stage(3, c(96), c(160), 1).append(nn::Dropout(0.2))},
      {"stage7", Bottleneck(c(160), c(320))},
      {"conv1", pointwise(c(320), c(1280), 0)},
      nn::AdaptiveAvgPool2d(1),
      {"conv2", nn::Conv2d(c(1280), classes, 1)},
      nn::Flatten(),
  };
}

}  // namespace wick::models

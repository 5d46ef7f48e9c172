#include <array>

#include <wick/core/ops/neighbours.h>
#include <wick/layers/models/blocks.h>
#include <wick/layers/models/families.h>

namespace wick::models {
namespace {

/// A convolution that keeps the size, stride aside.
nn::Conv2d conv(int inputs, int outputs, int kernel, int stride = 1, int groups = 1) {
  return {
      inputs, outputs, kernel, {.stride = stride, .padding = kernel / 2, .groups = groups, .bias = false}};
}

/// `relu(layers(x) + x)`. Where the layers change the shape, a 1×1 convolution brings x to it.
class ResidualBlock final : public nn::Module {
 public:
  ResidualBlock(nn::Sequential layers, int inputs, int outputs, int stride) : layers_(std::move(layers)) {
    // As the block's own children, the layers get torchvision's keys.
    for (const auto& [name, layer] : layers_.children()) register_module(name, layer);
    if (stride != 1 || inputs != outputs) {
      downsample_ = register_module(
          "downsample", nn::Sequential{conv(inputs, outputs, 1, stride), nn::BatchNorm2d(outputs)});
    }
  }

  Tensor forward(Tensor input) override {
    if (downsample_) return nn::join_branches(layers_, *downsample_, input);
    return layers_.forward(input, input, Activation::relu);
  }
  std::string describe() const override { return "ResidualBlock"; }

 private:
  nn::Sequential layers_;
  std::shared_ptr<nn::Sequential> downsample_;
};

// clang-format off
nn::Sequential basic(int inputs, int outputs, int stride) {
  return {
      {"conv1", conv(inputs, outputs, 3, stride)}, {"bn1", nn::BatchNorm2d(outputs)}, nn::ReLU(),
      {"conv2", conv(outputs, outputs, 3)},        {"bn2", nn::BatchNorm2d(outputs)},
  };
}

nn::Sequential bottleneck(int inputs, int narrow, int outputs, int stride, int groups) {
  return {
      {"conv1", conv(inputs, narrow, 1)},                 {"bn1", nn::BatchNorm2d(narrow)}, nn::ReLU(),
      {"conv2", conv(narrow, narrow, 3, stride, groups)}, {"bn2", nn::BatchNorm2d(narrow)}, nn::ReLU(),
      {"conv3", conv(narrow, outputs, 1)},                {"bn3", nn::BatchNorm2d(outputs)},
  };
}
// clang-format on

nn::Sequential stem(int channels, int kernel, int stride) {
  return {{"conv1", conv(3, channels, kernel, stride)}, {"bn1", nn::BatchNorm2d(channels)}, nn::ReLU()};
}

/// Four stages of blocks follow the stem. Each after the first halves the size and doubles the channels.
nn::Sequential with_stages(nn::Sequential network, const ResNetOptions& options, int classes) {
  int inputs = options.channels;
  for (int stage = 0; stage < 4; ++stage) {
    const int base = options.channels << stage;
    const int narrow = base * options.width_per_group / 64 * options.groups;
    const int outputs = options.bottleneck ? 4 * base : base;
    nn::Sequential blocks;
    for (int block = 0; block < options.blocks[stage]; ++block) {
      const int stride = stage > 0 && block == 0 ? 2 : 1;
      nn::Sequential layers = options.bottleneck ? bottleneck(inputs, narrow, outputs, stride, options.groups)
                                                 : basic(inputs, outputs, stride);
      blocks.append(ResidualBlock(std::move(layers), inputs, outputs, stride));
      inputs = outputs;
    }
    network.append({"layer" + std::to_string(stage + 1), std::move(blocks)});
  }
  network.append(nn::AdaptiveAvgPool2d(1)).append(nn::Flatten()).append({"fc", nn::Linear(inputs, classes)});
  network.apply(initialize_convolution);
  return network;
}

constexpr ResNetOptions k18Layers = {{2, 2, 2, 2}, false};
constexpr std::array k50Layers = {3, 4, 6, 3};
constexpr std::array k101Layers = {3, 4, 23, 3};

template <ResNetOptions Options>
Architecture resnet_named(const char* name) {
  return {name, sized<resnet, Options>, 3, 224, 1, "fc"};
}

}  // namespace

nn::Sequential resnet(const ResNetOptions& options, int classes) {
  return with_stages(stem(options.channels, 7, 2).append(nn::MaxPool2d(3, {.stride = 2, .padding = 1})),
                     options, classes);
}

nn::Sequential resnet18(int classes) { return resnet(k18Layers, classes); }
nn::Sequential resnet50(int classes) { return resnet({}, classes); }
nn::Sequential resnet18_cifar(int classes) { return with_stages(stem(64, 3, 1), k18Layers, classes); }

std::vector<Architecture> resnet_sizes() {
  return {
      resnet_named<k18Layers>("resnet18"),
      {"resnet18_cifar", resnet18_cifar, 3, 32, 1, "fc"},
      resnet_named<ResNetOptions{k50Layers, false}>("resnet34"),
      resnet_named<ResNetOptions{k50Layers}>("resnet50"),
      resnet_named<ResNetOptions{k101Layers}>("resnet101"),
      resnet_named<ResNetOptions{{3, 8, 36, 3}}>("resnet152"),
      resnet_named<ResNetOptions{k50Layers, true, 32, 4}>("resnext50_32x4d"),
      resnet_named<ResNetOptions{k101Layers, true, 32, 8}>("resnext101_32x8d"),
      resnet_named<ResNetOptions{k101Layers, true, 64, 4}>("resnext101_64x4d"),
      resnet_named<ResNetOptions{k50Layers, true, 1, 128}>("wide_resnet50_2"),
      resnet_named<ResNetOptions{k101Layers, true, 1, 128}>("wide_resnet101_2"),
  };
}

}  // namespace wick::models

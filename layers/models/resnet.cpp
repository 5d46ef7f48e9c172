#include <array>

#include <wick/layers/models/blocks.h>
#include <wick/layers/models/families.h>

namespace wick::models {
namespace {

/// A convolution that keeps the size, stride aside.
nn::Conv2d conv(int inputs, int outputs, int kernel, int stride = 1, int groups = 1) {
  return {
      inputs, outputs, kernel, {.stride = stride, .padding = kernel / 2, .groups = groups, .bias = false}};
}

struct BlockSizes {
  int inputs, outputs, stride;
  int narrow, groups;  ///< Those of a bottleneck's 3×3 convolution.
};

/// Brings a block's input to the shape of its output. It is empty if they have the same.
nn::Sequential projection(const BlockSizes& sizes) {
  if (sizes.stride == 1 && sizes.inputs == sizes.outputs) return {};
  return {conv(sizes.inputs, sizes.outputs, 1, sizes.stride), nn::BatchNorm2d(sizes.outputs)};
}

struct BasicBlock : nn::Network<BasicBlock> {
  explicit BasicBlock(const BlockSizes& given) : sizes(given) {}

  BlockSizes sizes;
  nn::Conv2d conv1 = child("conv1", conv(sizes.inputs, sizes.outputs, 3, sizes.stride));
  nn::BatchNorm2d bn1 = child("bn1", nn::BatchNorm2d(sizes.outputs));
  nn::ReLU relu = child("relu", nn::ReLU());
  nn::Conv2d conv2 = child("conv2", conv(sizes.outputs, sizes.outputs, 3));
  nn::BatchNorm2d bn2 = child("bn2", nn::BatchNorm2d(sizes.outputs));
  nn::Sequential downsample = child("downsample", projection(sizes));

  Tensor forward(const Tensor& x) {
    Tensor out = bn2(conv2(relu(bn1(conv1(x)))));
    out = out + downsample(x);
    return relu(std::move(out));
  }
};

struct BottleneckBlock : nn::Network<BottleneckBlock> {
  explicit BottleneckBlock(const BlockSizes& given) : sizes(given) {}

  BlockSizes sizes;
  nn::Conv2d conv1 = child("conv1", conv(sizes.inputs, sizes.narrow, 1));
  nn::BatchNorm2d bn1 = child("bn1", nn::BatchNorm2d(sizes.narrow));
  nn::Conv2d conv2 = child("conv2", conv(sizes.narrow, sizes.narrow, 3, sizes.stride, sizes.groups));
  nn::BatchNorm2d bn2 = child("bn2", nn::BatchNorm2d(sizes.narrow));
  nn::Conv2d conv3 = child("conv3", conv(sizes.narrow, sizes.outputs, 1));
  nn::BatchNorm2d bn3 = child("bn3", nn::BatchNorm2d(sizes.outputs));
  nn::ReLU relu = child("relu", nn::ReLU());
  nn::Sequential downsample = child("downsample", projection(sizes));

  Tensor forward(const Tensor& x) {
    Tensor out = relu(bn1(conv1(x)));
    out = relu(bn2(conv2(std::move(out))));
    out = bn3(conv3(std::move(out)));
    out = out + downsample(x);
    return relu(std::move(out));
  }
};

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
      const BlockSizes sizes{inputs, outputs, stage > 0 && block == 0 ? 2 : 1, narrow, options.groups};
      options.bottleneck ? blocks.append(BottleneckBlock(sizes)) : blocks.append(BasicBlock(sizes));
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

#pragma once

// The apps' networks. Each takes [N, C, H, W] images to [N, classes] logits, and has its PyTorch original's
// keys and, after the same seed, its initial weights.

#include <wick/layers/sequential.h>

namespace wick::models {

/// Two convolutions and two linear layers, for 1×28×28 images.
nn::Sequential mnist_net(int classes = 10);

/// Three pooled convolutions and two linear layers, for 3×32×32 images.
nn::Sequential cifar10_cnn(int classes = 10);

/// Two convolutions and two linear layers with a BatchNorm1d between them, for 3×32×32 images.
nn::Sequential cifar100_net(int classes = 100);

/// Nine unpadded convolutions, each followed by ReLU and then BatchNorm. The first three have `width`
/// channels.
nn::Sequential thin_net(int classes = 10, int width = 32);

/// MobileNetV2 for 3×32×32 images, with `width` times the paper's channels.
nn::Sequential mobilenet_v2(int classes = 100, double width = 3);

}  // namespace wick::models

#pragma once

// The library's networks. Each takes [N, C, H, W] images to [N, classes] logits, and has its PyTorch
// original's keys and, after the same seed, its initial weights.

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

/// torchvision's ResNets, made for 3×224×224 images.
nn::Sequential resnet18(int classes = 1000);
nn::Sequential resnet50(int classes = 1000);

/// ResNet-18 for 3×32×32 images: its first convolution is 3×3 with stride 1, and no pooling follows.
/// torchvision has no such model, so its weights are only drawn by the same rules.
nn::Sequential resnet18_cifar(int classes = 10);

}  // namespace wick::models

#pragma once

#include <cstdint>
#include <vector>

#include <wick/kernels/batch/augmentation.h>

namespace wick::data {

using kernels::Augmentation;

/// torchvision's `RandomCrop(size, padding)`.
constexpr Augmentation random_crop(int size, int padding = 0) {
  return {.kind = Augmentation::Kind::crop, .size = size, .padding = padding};
}

/// torchvision's `RandomHorizontalFlip(probability)`.
constexpr Augmentation random_flip(float probability = 0.5F) {
  return {.kind = Augmentation::Kind::flip, .probability = probability};
}

/// torchvision's `RandomRotation(degrees)`: the nearest pixel, and black corners.
constexpr Augmentation random_rotation(float degrees) {
  return {.kind = Augmentation::Kind::rotation, .degrees = degrees};
}

/// torchvision's `RandomResizedCrop(size, scale=(least_area, 1))`. It must come first. Where the data set has
/// originals, it cuts from those, in place of their framing.
constexpr Augmentation random_resized_crop(int size, float least_area = 0.08F) {
  return {.kind = Augmentation::Kind::resized_crop, .size = size, .least_area = least_area};
}

/// How stored bytes become a network's input: the augmentations in order, then `(byte / 255 - mean) / std`.
struct Transform {
  std::vector<Augmentation> augment;  ///< At most four.
  std::vector<double> mean = {0};     ///< One value for all channels, or one for each.
  std::vector<double> std = {1};
  /// With the epoch and a sample's position in it, decides the sample's augmentation.
  uint64_t seed = 0;
};

}  // namespace wick::data

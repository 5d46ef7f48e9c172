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

/// Mirrors a drawn half of the images in even epochs, and the other half in odd ones.
constexpr Augmentation alternating_flip() { return {.kind = Augmentation::Kind::alternating_flip}; }

/// Moves the image by up to so many pixels each way, and mirrors it at the border. That is torchvision's
/// `RandomCrop(side, pixels, padding_mode="reflect")`.
constexpr Augmentation random_shift(int pixels) {
  return {.kind = Augmentation::Kind::shift, .padding = pixels};
}

/// torchvision's `TrivialAugmentWide()`. The host makes it, so the loader streams.
constexpr Augmentation trivial_augment() { return {.kind = Augmentation::Kind::trivial}; }

struct ColorJitter {
  float brightness = 0, contrast = 0, saturation = 0, hue = 0;
};

/// torchvision's `ColorJitter`, after `ToTensor`.
constexpr Augmentation color_jitter(const ColorJitter& most) {
  return {.kind = Augmentation::Kind::color_jitter,
          .brightness = most.brightness,
          .contrast = most.contrast,
          .saturation = most.saturation,
          .hue = most.hue};
}

/// torchvision's `RandomErasing(probability, scale=(least_area, most_area))`, after `Normalize`.
constexpr Augmentation random_erasing(float probability = 0.5F, float least_area = 0.02F,
                                      float most_area = 0.33F) {
  return {.kind = Augmentation::Kind::erasing,
          .probability = probability,
          .least_area = least_area,
          .most_area = most_area};
}

/// Sets a square about a drawn pixel to zero, after normalizing.
constexpr Augmentation cutout(int size, float probability = 1) {
  return {.kind = Augmentation::Kind::cutout, .size = size, .probability = probability};
}

/// torchvision's `MixUp(alpha)` and `CutMix(alpha)`, on the global batch. As there, the labels become
/// probabilities, which nn::cross_entropy() takes too. With both, each batch gets one of the two.
///
/// Each sample is paired with the one before it in the global batch, which has one share for all. A rank
/// makes its partners' images itself, so with several ranks a streamed set is decoded twice.
constexpr Augmentation mixup(float alpha = 1) { return {.kind = Augmentation::Kind::mixup, .alpha = alpha}; }
constexpr Augmentation cutmix(float alpha = 1) {
  return {.kind = Augmentation::Kind::cutmix, .alpha = alpha};
}

/// How stored bytes become a network's input: the augmentations in order, then `(byte / 255 - mean) / std`.
///
/// The drawn values are the same on both devices, for any number of ranks, and after a resume. They aren't
/// PyTorch's, but the same values give torchvision's result: to the bit for the moves and TrivialAugment, and
/// to rounding for the rest.
struct Transform {
  /// First up to four crops, flips, shifts and rotations, with trivial_augment() anywhere among them. Then
  /// one color_jitter(), one random_erasing() or cutout(), and mixup() and cutmix(), each if it is wanted.
  std::vector<Augmentation> augment;
  std::vector<double> mean = {0};  ///< One value for all channels, or one for each.
  std::vector<double> std = {1};
  /// With the epoch and a sample's position in it, decides the sample's augmentation.
  uint64_t seed = 0;
};

}  // namespace wick::data

#pragma once

// Like frame(), these give the bytes that torchvision gives for a PIL image. A resized crop is bilinear.

#include <cstdint>
#include <functional>
#include <vector>

#include <wick/data/images/image.h>

namespace wick::data {

/// Converts between grey (1) and RGB (3). A second or fourth channel is alpha, and is dropped.
Image with_channels(Image image, int channels);

/// Picks a part of a picture, given the picture's size.
using ChooseBox = std::function<Box(int height, int width)>;

Image cropped(const Image& image, const Box& box);

/// How one axis is resized. The pixels from `start` on, `length` of them, are stretched to `stretched`. Of
/// those, `kept` remain, from `margin` on.
struct Stretch {
  int start, length;
  int64_t stretched, margin;
  int kept;

  static Stretch none(int length) { return {0, length, length, 0, length}; }

  /// The input's pixels for each of the output's.
  double scale() const { return length / static_cast<double>(stretched); }
  /// Where a place in the input lies in the output.
  double moved(double place) const { return (place - start) / scale() - static_cast<double>(margin); }
  /// The input pixel under each output pixel's centre.
  std::vector<int> nearest() const;
};

struct Resizing {
  Stretch rows, columns;
  bool bicubic = false;
};

/// What frame() does to a picture of this size, and what resized_crop() does.
Resizing resizing_of(int height, int width, const Framing& framing);
Resizing resizing_of(const Box& box, int size);

Image resized(const Image& image, const Resizing& resizing);

/// Scales a part of a picture to a square.
Image resized_crop(const Image& image, const Box& box, int size);

/// The part that `RandomResizedCrop(scale=(least_area, 1))` takes, drawn for a position in an epoch.
Box random_box(int height, int width, double least_area, uint64_t seed, int64_t epoch, int64_t position);

}  // namespace wick::data

// Functions and layers that change an image's size.
#pragma once

#include <wick/core/ops/resize.h>
#include <wick/layers/layers.h>

namespace wick::nn {

struct Pad final : Lambda {
  explicit Pad(const Shape& sizes, const PadOptions& options = {})
      : Lambda("Pad", [=](const Tensor& x) { return pad(x, sizes, options); }) {}
};

struct Upsample final : Lambda {
  explicit Upsample(const InterpolateOptions& options)
      : Lambda("Upsample", [=](const Tensor& x) { return interpolate(x, options); }) {}
};

struct PixelShuffle final : Lambda {
  explicit PixelShuffle(int factor)
      : Lambda("PixelShuffle", [=](const Tensor& x) { return pixel_shuffle(x, factor); }) {}
};

}  // namespace wick::nn

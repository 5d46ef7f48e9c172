// Functions and layers that change an image's size.
#pragma once

#include <wick/core/ops/resize.h>
#include <wick/layers/layers.h>

namespace wick::nn {

struct Pad final : detail::Handle<Pad, Lambda> {
  explicit Pad(const Shape& sizes, const PadOptions& options = {})
      : Handle("Pad", [=](const Tensor& x) { return pad(x, sizes, options); }) {}
};

struct Upsample final : detail::Handle<Upsample, Lambda> {
  explicit Upsample(const InterpolateOptions& options)
      : Handle("Upsample", [=](const Tensor& x) { return interpolate(x, options); }) {}
};

struct PixelShuffle final : detail::Handle<PixelShuffle, Lambda> {
  explicit PixelShuffle(int factor)
      : Handle("PixelShuffle", [=](const Tensor& x) { return pixel_shuffle(x, factor); }) {}
};

}  // namespace wick::nn

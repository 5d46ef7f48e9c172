// Functions that change an image's size.
#pragma once

#include <wick/core/tensor.h>

namespace wick::nn {

enum class PadMode : uint8_t { constant, reflect, replicate };

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};

/// The sizes come in pairs, before and after, and start with the last dimension's. A negative one cuts.
Tensor pad(const Tensor& input, const Shape& sizes, const PadOptions& options = {});

/// `bilinear` is linear along each dimension, however many there are.
enum class Interpolation : uint8_t { nearest, bilinear };

struct InterpolateOptions {
  Shape size;  ///< Of each dimension after the channels, or one for all. Give this or the factor.
  double scale_factor = 0;
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
  bool recompute_scale_factor = false;  ///< Takes the ratio of the rounded sizes in place of the factor.
};

/// Resizes [N, C, ...]. Under autocast it gives float32.
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

/// Turns [..., C × factor², H, W] into [..., C, H × factor, W × factor].
Tensor pixel_shuffle(const Tensor& input, int factor);

}  // namespace wick::nn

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

/// `bilinear` and `bicubic` work along each dimension, however many there are.
enum class Interpolation : uint8_t { nearest, bilinear, bicubic };

struct InterpolateOptions {
  Shape size;  ///< Of each dimension after the channels, or one for all. Give this or the factor.
  double scale_factor = 0;
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
  bool recompute_scale_factor = false;  ///< Takes the ratio of the rounded sizes in place of the factor.
};

/// Resizes [N, C, ...]. Under autocast it gives float32.
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

/// What lies outside an image.
enum class GridPadding : uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::bilinear;
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;
};

/// Reads images [N, C, H, W] at the points of a grid [N, rows, columns, 2]. A point is x and then y, which
/// run from -1 to 1 across the image. Volumes take a grid [N, planes, rows, columns, 3]. Under autocast it
/// gives float32.
Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});

/// Turns [..., C × factor², H, W] into [..., C, H × factor, W × factor].
Tensor pixel_shuffle(const Tensor& input, int factor);

}  // namespace wick::nn

#pragma once

// The options that a layer and its function share.

#include <optional>

namespace wick::nn {

/// A size along an image's height and width. One number stands for both.
struct Size2 {
  int height, width;

  constexpr Size2(int both) : height(both), width(both) {}  // NOLINT(google-explicit-constructor)
  constexpr Size2(int rows, int columns) : height(rows), width(columns) {}
  bool operator==(const Size2&) const = default;
};

struct ConvOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  int groups = 1;
  bool bias = true;  ///< Whether a Conv2d layer has one. conv2d() goes by its argument.
};

struct ConvTransposeOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 output_padding = 0;  ///< Less than the stride or the dilation.
  Size2 dilation = 1;
  int groups = 1;
  bool bias = true;
};

struct Conv1dOptions {
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  int groups = 1;
  bool bias = true;
};

struct PoolOptions {
  std::optional<Size2> stride;  ///< The window's size by default.
  Size2 padding = 0;            ///< At most half the window.
  bool ceil_mode =
      false;           ///< Adds a last window that hangs over the edge, where the others leave a remainder.
  Size2 dilation = 1;  ///< Only for a max-pool.
  bool count_include_pad = true;  ///< These two are only for an average.
  int divisor_override = 0;
};

}  // namespace wick::nn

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

struct PoolOptions {
  std::optional<Size2> stride;  ///< The window's size by default.
  Size2 padding = 0;            ///< At most half the window.
};

}  // namespace wick::nn

#pragma once

// The options that a layer and its function share.

#include <climits>
#include <optional>

namespace wick::nn {

/// A size along an image's height and width. One number stands for both.
struct Size2 {
  int height, width;

  constexpr Size2(int both) : height(both), width(both) {}  // NOLINT(google-explicit-constructor)
  constexpr Size2(int rows, int columns) : height(rows), width(columns) {}
  bool operator==(const Size2&) const = default;
};

/// The same for a volume.
struct Size3 {
  int depth, height, width;

  constexpr Size3(int all) : depth(all), height(all), width(all) {}  // NOLINT(google-explicit-constructor)
  constexpr Size3(int planes, int rows, int columns) : depth(planes), height(rows), width(columns) {}
  bool operator==(const Size3&) const = default;
};

/// As a convolution's padding, PyTorch's "same": the output is as large as the input. The stride must be 1.
inline constexpr int kSame = INT_MIN;

template <class Size>
struct ConvOptionsFor {
  Size stride = 1;
  Size padding = 0;  ///< It may be kSame.
  Size dilation = 1;
  int groups = 1;
  bool bias = true;  ///< Whether a layer has one. A function goes by its argument.
};
using Conv1dOptions = ConvOptionsFor<int>;
using ConvOptions = ConvOptionsFor<Size2>;
using Conv3dOptions = ConvOptionsFor<Size3>;

struct ConvTransposeOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 output_padding = 0;  ///< Less than the stride or the dilation.
  Size2 dilation = 1;
  int groups = 1;
  bool bias = true;
};

template <class Size>
struct PoolOptionsFor {
  std::optional<Size> stride;  ///< The window's size by default.
  Size padding = 0;            ///< At most half the window.
  bool ceil_mode =
      false;          ///< Adds a last window that hangs over the edge, where the others leave a remainder.
  Size dilation = 1;  ///< Only for a max-pool.
  bool count_include_pad = true;  ///< These two are only for an average.
  int divisor_override = 0;
};
using Pool1dOptions = PoolOptionsFor<int>;
using PoolOptions = PoolOptionsFor<Size2>;
using Pool3dOptions = PoolOptionsFor<Size3>;

}  // namespace wick::nn

#pragma once

#include <cstdint>

namespace wick::kernels {

/// One random change of an image's geometry. data/transform.h makes them.
struct Augmentation {
  /// The host makes a resized crop, before the kernel sees the image.
  enum class Kind : uint8_t { crop, flip, rotation, resized_crop };

  Kind kind = Kind::flip;
  int size = 0;           ///< The side of a crop.
  int padding = 0;        ///< The black border around what is cropped.
  float probability = 0;  ///< Of a flip.
  float degrees = 0;      ///< The largest rotation, either way.
  float least_area = 0;   ///< Of a resized crop, as a share of the image's.
};

}  // namespace wick::kernels

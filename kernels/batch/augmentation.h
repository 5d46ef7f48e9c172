#pragma once

#include <cstdint>

namespace wick::kernels {

/// One random change of an image's geometry. data/transform.h makes them.
struct Augmentation {
  enum class Kind : uint8_t { crop, flip, rotation };

  Kind kind = Kind::flip;
  int size = 0;           ///< The side of a crop.
  int padding = 0;        ///< The black border around what is cropped.
  float probability = 0;  ///< Of a flip.
  float degrees = 0;      ///< The largest rotation, either way.
};

}  // namespace wick::kernels

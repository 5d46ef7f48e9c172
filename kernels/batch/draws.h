#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include <wick/kernels/runtime/philox.h>

namespace wick::kernels {

/// The most augmentations in a transform that move pixels.
constexpr int kMaxWarps = 4;

/// Where each kind of augmentation starts among the parts of a sample's draws. A warp has the part of its
/// number. A resumed run must draw what it would have, so these never change.
enum class Part : uint8_t {
  warps = 0,
  resized_crop = kMaxWarps,
  trivial = 15,
  colors = 16,
  erasing = 32,
  mixture = 64,
  own = 128  ///< The seeds of a lazy set's own functions.
};

/// The cosine of an angle in units of 180°. A GPU's cos() keeps a table in local memory for huge angles, and
/// its cospi() needs none.
WICK_HOST_DEVICE double cos_of_half_turns(double angle) {
#ifdef __CUDA_ARCH__
  return cospi(angle);
#else
  return cos(std::numbers::pi * angle);
#endif
}

/// All that a sample's augmentation depends on.
struct SampleDraws {
  uint64_t seed;
  int64_t epoch, position;
  int64_t index = 0;  ///< In the data set.

  WICK_HOST_DEVICE Words bits(Part part, int step = 0) const {
    return draw(seed, Purpose::augmentation, epoch, static_cast<uint32_t>(position),
                static_cast<uint32_t>(part) + step);
  }

  /// Bits that stay with a stored image, in all epochs.
  WICK_HOST_DEVICE Words lasting_bits() const {
    return draw(seed, Purpose::augmentation, 0, static_cast<uint32_t>(index), UINT32_MAX);
  }
};

/// Random bits as a number from 0 up to 1.
WICK_HOST_DEVICE float uniform(uint32_t bits) { return static_cast<float>(bits >> 8) * 0x1p-24F; }

/// Random bits as one of the numbers from 0 to `count` - 1.
WICK_HOST_DEVICE int below(int count, uint32_t bits) {
  return static_cast<int>(uint64_t{bits} * count >> 32);
}

}  // namespace wick::kernels

#pragma once

// Every augmentation is an affine map from an output pixel to the input pixel that it shows. So a chain of
// them is applied in one pass: follow a pixel back through the maps, and it is black if it ever falls
// outside.

#include <cmath>
#include <cstdint>
#include <numbers>

#include <wick/kernels/batch/augmentation.h>
#include <wick/kernels/runtime/philox.h>

namespace wick::kernels {

constexpr int kMaxAugmentations = 4;

/// The longest side of an image, padding included, that a PixelMap's 32 bits have room for.
constexpr int kMaxImageSide = 8192;

struct ImageSize {
  int height, width;

  WICK_HOST_DEVICE int pixels() const { return height * width; }
};

/// The size of an augmentation's output.
WICK_HOST_DEVICE ImageSize size_after(const Augmentation& augmentation, ImageSize input) {
  if (augmentation.kind == Augmentation::Kind::crop) return {augmentation.size, augmentation.size};
  return input;
}

/// One coordinate of an affine map, with 16 binary places. Integers make the devices agree on every pixel,
/// and torchvision's rotation of a PIL image rounds to as many places.
struct FixedLine {
  static constexpr int kOne = 1 << 16;

  int per_x, per_y, offset;

  WICK_HOST_DEVICE static FixedLine rounded(double per_x, double per_y, double offset) {
    const auto fixed = [](double value) { return static_cast<int>(floor(value * kOne + 0.5)); };
    return {fixed(per_x), fixed(per_y), fixed(offset)};
  }
  WICK_HOST_DEVICE int operator()(int x, int y) const { return (per_x * x + per_y * y + offset) >> 16; }
};

struct PixelMap {
  FixedLine x, y;
  ImageSize input;
};

WICK_HOST_DEVICE PixelMap shifted(ImageSize input, int left, int top) {
  constexpr int one = FixedLine::kOne;
  return {{one, 0, left * one}, {0, one, top * one}, input};
}

WICK_HOST_DEVICE PixelMap mirrored(ImageSize input) {
  constexpr int one = FixedLine::kOne;
  return {{-one, 0, (input.width - 1) * one}, {0, one, 0}, input};
}

/// Turns anticlockwise about the image's centre.
WICK_HOST_DEVICE PixelMap rotated(ImageSize input, double degrees) {
  const double radians = degrees * (std::numbers::pi / 180);
  const double cosine = cos(radians);
  const double sine = sin(radians);
  // The first pixel's centre, seen from the image's.
  const double x = 0.5 * (1 - input.width);
  const double y = 0.5 * (1 - input.height);
  return {FixedLine::rounded(cosine, -sine, cosine * x - sine * y + 0.5 * input.width),
          FixedLine::rounded(sine, cosine, sine * x + cosine * y + 0.5 * input.height), input};
}

/// Random bits as a number from 0 up to 1.
WICK_HOST_DEVICE float uniform(uint32_t bits) { return static_cast<float>(bits >> 8) * 0x1p-24F; }

/// Random bits as one of the numbers from 0 to `count` - 1.
WICK_HOST_DEVICE int below(int count, uint32_t bits) {
  return static_cast<int>(uint64_t{bits} * count >> 32);
}

/// The map that an augmentation makes of its random bits.
WICK_HOST_DEVICE PixelMap drawn_map(const Augmentation& augmentation, ImageSize input, Words bits) {
  if (augmentation.kind == Augmentation::Kind::resized_crop) return shifted(input, 0, 0);
  if (augmentation.kind == Augmentation::Kind::flip) {
    return uniform(bits.x) < augmentation.probability ? mirrored(input) : shifted(input, 0, 0);
  }
  if (augmentation.kind == Augmentation::Kind::rotation) {
    return rotated(input, (2.0 * uniform(bits.x) - 1) * augmentation.degrees);
  }
  const auto corner = [&](uint32_t word, int side) {
    const int places = side + 2 * augmentation.padding - augmentation.size + 1;
    return below(places, word) - augmentation.padding;
  };
  return shifted(input, corner(bits.x, input.width), corner(bits.y, input.height));
}

/// One sample's augmentations, in order. Places beyond the last hold maps that change nothing.
struct Warp {
  PixelMap maps[kMaxAugmentations];

  /// The number of the stored pixel that an output pixel shows, or -1 for black.
  WICK_HOST_DEVICE int source(int x, int y) const {
    int inside = -1;  // All bits, until the pixel is lost; it then goes on from (0, 0), so nothing overflows.
    for (int step = kMaxAugmentations - 1; step >= 0; --step) {
      const PixelMap& map = maps[step];
      const int new_x = map.x(x, y);
      const int new_y = map.y(x, y);
      inside &= ~((new_x | new_y | (map.input.width - 1 - new_x) | (map.input.height - 1 - new_y)) >> 31);
      x = new_x & inside;
      y = new_y & inside;
    }
    return (y * maps[0].input.width + x) | ~inside;
  }
};

}  // namespace wick::kernels

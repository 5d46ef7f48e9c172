#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <wick/data/images/migration.h>

namespace wick::data {

/// One picture on the host. It is no Tensor, so that any thread may make or drop one.
struct Image {
  int height = 0, width = 0;
  int channels = 0;             ///< Grey or RGB, with or without alpha after it: 1 to 4.
  std::vector<uint8_t> pixels;  ///< In H, W, C order.
};

/// A part of a picture, in pixels.
struct Box {
  int top, left, height, width;
};

/// Decodes a JPEG, PNG, WebP, TIFF, BMP, GIF, PGM or PPM file, whatever its name, to grey (1 channel) or RGB
/// (3). The picture comes as it is stored: it isn't turned, alpha is dropped, and 16-bit samples keep their
/// high byte. Throws, naming the file, if it is bad or cut short.
Image read_image(const std::string& path);

/// The bytes of a PNG file.
std::string encode_png(const Image& image);

/// How pictures of any size and colour become a model's square input: torchvision's `Resize(resize)`, then
/// `CenterCrop(size)`.
struct Framing {
  int size = 224;
  int resize = 0;    ///< What the shorter side becomes: at least `size`, for which 0 stands.
  int channels = 3;  ///< 1 or 3.
  bool bicubic = false;
  bool stretch = false;  ///< Resizes both sides to `resize`, instead of keeping their ratio.
  /// Where the crop can't be exactly central, it lies up and to the left, as in transformers.
  bool rounds_down = false;

  // The rest apply to pictures that come from files.
  bool upright = true;  ///< First turns a picture as its EXIF or XMP orientation says, as viewers do.
  /// Lays a transparent picture on white, or on black if all that it shows is nearly white. Otherwise alpha
  /// is dropped, as in torchvision.
  bool on_background = true;
  /// How many bits a 16-bit file's samples use, from 8 to 16. Higher values are white. The trainer takes
  /// the number from its brightest training picture.
  int sample_bits = 16;
  Migration migration = {};  ///< Comes with the weights of an earlier release.
};

/// Like read_image(), but with a framing's options for files. The picture keeps its own size.
Image read_image_for(const Framing& framing, const std::string& path);

/// Gives the bytes that torchvision gives for a PIL image: bilinear or bicubic, and antialiased. Alpha is
/// dropped.
Image frame(Image image, const Framing& framing);

}  // namespace wick::data

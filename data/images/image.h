#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace wick::data {

/// One picture on the host. It is no Tensor, so that any thread may make or drop one.
struct Image {
  int height = 0, width = 0;
  int channels = 0;
  std::vector<uint8_t> pixels;  ///< In H, W, C order.
};

/// Larger files and pictures are refused before any memory is allocated for them.
constexpr int64_t kMaxImageFileBytes = int64_t{1} << 30;
constexpr int64_t kMaxImagePixels = int64_t{1} << 27;

/// Throws unless there are one to four channels, and as many bytes as the sizes say.
void check_image(const Image& image);

/// Decodes a JPEG, PNG, BMP, GIF, PGM or PPM file, whatever its name, to grey (1 channel) or RGB (3). Alpha
/// is dropped, and 16-bit samples keep their high byte. Throws, naming the file, if it is bad or cut short.
Image read_image(const std::string& path);

/// The bytes of a PNG file.
std::string encode_png(const Image& image);

}  // namespace wick::data

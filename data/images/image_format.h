#pragma once

// stb_image fills the missing part of some cut files with black, and checks no checksum. So a file's
// structure is followed to its end before it is decoded.

#include <cstdint>
#include <string_view>

namespace wick::data {

struct ImageFormat {
  std::string_view name;
  /// What the files start with, and where.
  std::string_view signature;
  size_t offset = 0;
  /// What is wrong with a file, such as "is cut short"; empty if nothing is. Null if it can't be decoded.
  std::string_view (*flaw)(std::string_view file) = nullptr;
  /// No file of the format packs more.
  int64_t most_pixels_per_byte = 0;
};

/// Null if the file is no kind of picture that is known here.
const ImageFormat* format_of(std::string_view file);

}  // namespace wick::data

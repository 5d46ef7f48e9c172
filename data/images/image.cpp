#include <cstdlib>
#include <memory>

#include <wick/data/formats/input_file.h>
#include <wick/data/images/checks.h>
#include <wick/data/images/image.h>
#include <wick/data/images/image_format.h>
#include <wick/kernels/runtime/check.h>

// stb is compiled into this file alone, so that a program may have a copy of its own.
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
// Zeroed, since a damaged file can make stb_image read what it never filled.
#define STBI_MALLOC(bytes) std::calloc(bytes, 1)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_GIF
#define STBI_ONLY_BMP
#define STBI_ONLY_PNM
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_WRITE_NO_STDIO
#include <stb_image.h>
#include <stb_image_write.h>

namespace wick::data {
namespace {

const ImageFormat& check_format(const InputFile& file, std::string_view bytes) {
  const ImageFormat* format = format_of(bytes);
  if (format == nullptr) file.reject("an image", "it starts like no JPEG, PNG, BMP, GIF, PGM or PPM file");
  check(format->flaw != nullptr, "{} is a {} image, which wick cannot decode; convert it to PNG or JPEG",
        file.path(), format->name);
  const std::string_view flaw = format->flaw(bytes);
  check(flaw.empty(), "{} {}", file.path(), flaw);
  return *format;
}

}  // namespace

Image read_image(const std::string& path) {
  InputFile file(path);
  check(file.size() <= kMaxImageFileBytes, "{} has {} bytes, but the most for an image is {}", path,
        file.size(), kMaxImageFileBytes);
  std::string bytes(file.size(), '\0');
  file.read(bytes.data(), file.size());
  const ImageFormat& format = check_format(file, bytes);

  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto size = static_cast<int>(bytes.size());
  int width = 0, height = 0, stored_channels = 0;
  check(stbi_info_from_memory(data, size, &width, &height, &stored_channels) != 0,
        "{} has a {} header that is damaged, too large or of a rare kind", path, format.name);
  const int64_t rows = std::abs(int64_t{height});  // Negative in a BMP that starts at the top.
  const int64_t pixels = rows * width;
  check(pixels >= 1 && pixels <= kMaxImagePixels, "{} has {}x{} pixels, but an image must have 1 to {}", path,
        width, rows, kMaxImagePixels);
  check(pixels <= size * format.most_pixels_per_byte, "{} is cut short: {} bytes cannot hold {}x{} pixels",
        path, size, width, rows);

  const int channels = stored_channels <= 2 ? 1 : 3;
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> decoded(
      stbi_load_from_memory(data, size, &width, &height, &stored_channels, channels), stbi_image_free);
  if (!decoded) {
    const char* reason = stbi_failure_reason();
    fail("{} is damaged, or a rare kind of {}: {}", path, format.name,
         reason == nullptr ? "bad data" : reason);
  }
  return {height, width, channels, {decoded.get(), decoded.get() + int64_t{height} * width * channels}};
}

std::string encode_png(const Image& image) {
  check_image(image);
  std::string file;
  const auto append = [](void* to, void* bytes, int count) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), count);
  };
  check(stbi_write_png_to_func(append, &file, image.width, image.height, image.channels, image.pixels.data(),
                               0) != 0,
        "encode_png: out of memory");
  return file;
}

}  // namespace wick::data

#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
#include <cstdlib>

#include <wick/data/checksum.h>
#include <wick/data/images/image_format.h>

namespace wick::data {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kCutShort = "is cut short";

/// Bytes past the file's end count as zeros.
uint32_t byte_at(std::string_view file, size_t at) {
  return at < file.size() ? static_cast<uint8_t>(file[at]) : 0;
}

uint32_t big_endian(std::string_view file, size_t at, size_t bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < bytes; ++i) value = value << 8 | byte_at(file, at + i);
  return value;
}

uint32_t little_endian(std::string_view file, size_t at, size_t bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < bytes; ++i) value |= byte_at(file, at + i) << 8 * i;
  return value;
}

/// Each of a segment's tables is a name, the counts of its codes of 1 to 16 bits, and their values. stb_image
/// 2.27 overruns its arrays if there are more than 256.
bool huffman_tables_fit(std::string_view file, size_t at, size_t end) {
  while (at < end) {
    size_t codes = 0;
    for (size_t bits = 1; bits <= 16; ++bits) codes += byte_at(file, at + bits);
    if (codes > 256) return false;
    at += 17 + codes;
  }
  return true;
}

/// Segments are passed over by their lengths, since a thumbnail inside one has an end marker of its own.
std::string_view jpeg_flaw(std::string_view file) {
  constexpr uint32_t huffman_tables = 0xc4, start_of_scan = 0xda, end_of_image = 0xd9;
  std::bitset<256> seen;
  for (size_t at = file.find('\xff', 2); !seen[end_of_image]; at = file.find('\xff', at)) {
    if (at == std::string_view::npos) return kCutShort;
    const uint32_t marker = byte_at(file, ++at);
    seen.set(marker);
    if (marker <= 1 || (marker >= 0xd0 && marker <= end_of_image) || marker == 0xff) continue;  // No segment.
    const size_t end = at + 1 + big_endian(file, at + 1, 2);
    if (marker == huffman_tables && !huffman_tables_fit(file, at + 3, end))
      return "is damaged: a Huffman table is too long";
    at = end;
  }
  if (!seen[start_of_scan]) return "is damaged: it ends before its pixels begin";
  return seen[huffman_tables] ? ""sv
                              : "is a JPEG without Huffman tables, such as a frame of a video; convert it";
}

/// A chunk is a length, a type, the data, and a checksum of the last two.
std::string_view png_flaw(std::string_view file) {
  for (size_t at = 8; at + 12 + big_endian(file, at, 4) <= file.size();) {
    const std::string_view chunk = file.substr(at + 4, size_t{4} + big_endian(file, at, 4));
    if (chunk.starts_with("IEND")) return {};
    at += chunk.size() + 8;
    const bool holds_pixels = chunk[0] >= 'A' && chunk[0] <= 'Z';
    if (holds_pixels && checksum(chunk) != big_endian(file, at - 4, 4))
      return "is damaged: a checksum is wrong";
  }
  return kCutShort;
}

std::string_view bmp_flaw(std::string_view file) {
  const size_t field = little_endian(file, 14, 4) == 12 ? 2 : 4;  // The oldest header has 16-bit sizes.
  const auto side = [&](size_t at) {
    return std::abs(int64_t{static_cast<int32_t>(little_endian(file, at, field))});
  };
  const uint32_t compression = field == 4 ? little_endian(file, 30, 4) : 0;
  if (compression == 1 || compression == 2) return "is a compressed BMP image; convert it to PNG";
  const int64_t bits_per_pixel = little_endian(file, 20 + 2 * field, 2);
  const int64_t row_bytes = (side(18) * bits_per_pixel + 31) / 32 * 4;
  const int64_t left = std::ssize(file) - little_endian(file, 10, 4);
  return row_bytes > 0 && left / row_bytes >= side(18 + field) ? ""sv : kCutShort;
}

/// Blocks of at most 255 bytes carry the first picture, and any extensions before it.
std::string_view gif_flaw(std::string_view file) {
  const auto palette = [&](size_t flags) {
    return (byte_at(file, flags) & 0x80) == 0 ? 0 : size_t{6} << (byte_at(file, flags) & 7);
  };
  for (size_t at = 13 + palette(10); at < file.size();) {
    const bool picture = file[at] == ',';
    at += picture ? 11 + palette(at + 9) : 2;
    while (byte_at(file, at) != 0) at += 1 + byte_at(file, at);
    if (++at <= file.size() && picture) return {};
  }
  return kCutShort;
}

/// The header is text: the width, the height and the value of white, among spaces and comments.
std::string_view pnm_flaw(std::string_view file) {
  std::array<int, 3> numbers{};
  size_t at = 2;
  for (int& number : numbers) {
    constexpr std::string_view spaces = " \t\n\v\f\r";
    while (byte_at(file, at = file.find_first_not_of(spaces, at)) == '#') at = file.find_first_of("\r\n", at);
    if (at == std::string_view::npos) return kCutShort;
    const auto [end, error] = std::from_chars(file.data() + at, file.data() + file.size(), number);
    if (error != std::errc() || number < 1) return "is damaged: its header lacks a number";
    at = end - file.data();
  }
  const auto [width, height, white] = numbers;
  if (at == file.size()) return kCutShort;
  if (white != 255) return "is a PGM or PPM image whose white is not 255; convert it to PNG";
  const int64_t row_bytes = int64_t{width} * (file[1] == '6' ? 3 : 1);
  return std::ssize(file.substr(at + 1)) / row_bytes >= height ? ""sv : kCutShort;
}

constexpr ImageFormat kFormats[] = {
    {"JPEG", "\xff\xd8", 0, jpeg_flaw, 512},  // A bit for each block of 8×8.
    {"PNG", "\x89PNG", 0, png_flaw, 8256},    // A bit for each pixel, and deflate's best ratio of 1032.
    {"GIF", "GIF8", 0, gif_flaw, 4096},       // A code of 12 bits for LZW's longest string.
    {"BMP", "BM", 0, bmp_flaw, 8},
    {"PGM", "P5", 0, pnm_flaw, 1},
    {"PPM", "P6", 0, pnm_flaw, 1},
    {"WebP", "WEBP", 8},
    {"TIFF", "II*\0"sv},
    {"TIFF", "MM\0*"sv},
    {"HEIC or AVIF", "ftyp", 4},
};

}  // namespace

const ImageFormat* format_of(std::string_view file) {
  for (const ImageFormat& format : kFormats) {
    if (file.substr(std::min(format.offset, file.size())).starts_with(format.signature)) return &format;
  }
  return nullptr;
}

}  // namespace wick::data

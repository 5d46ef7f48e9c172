#include <algorithm>
#include <utility>

#include <wick/data/checksum.h>
#include <wick/data/formats/input_file.h>
#include <wick/data/images/checks.h>
#include <wick/data/images/file_bytes.h>
#include <wick/data/images/image_file.h>
#include <wick/data/images/orientation.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// This much of a larger file is read first, in case its header is reason enough to refuse it.
constexpr int64_t kHeadBytes = 4 << 20;

// A PNG begins with a signature of 8 bytes and a header chunk. Each chunk is a length, a type, the data, and
// a checksum of the last two.
constexpr size_t kPngSignatureBytes = 8, kPngColourTypeAt = 25, kPngHeaderEnd = 33;
constexpr char kPngWithPalette = 3;

std::string big_endian_bytes(uint32_t number, int count) {
  std::string bytes;
  while (count-- > 0) bytes += static_cast<char>(number >> 8 * count);
  return bytes;
}

std::string png_chunk(const std::string& type_and_data) {
  return big_endian_bytes(type_and_data.size() - 4, 4) + type_and_data +
         big_endian_bytes(checksum(type_and_data), 4);
}

/// FNV-1a, folded to 48 bits.
uint64_t fingerprint_of(std::string_view bytes, int width) {
  uint64_t hash = 0xcbf29ce484222325 + width;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return (hash ^ hash >> 48) & 0xffffffffffff;
}

/// The background is white, as in a viewer, unless that would hide all that the picture shows.
void lay_on_background(Image& image) {
  constexpr int nearly_white = 224;
  const int colours = image.channels - 1;
  bool shows_any = false, shows_on_white = false;
  for (auto pixel = image.pixels.begin(); pixel != image.pixels.end() && !shows_on_white;
       pixel += image.channels) {
    if (pixel[colours] == 0) continue;
    shows_any = true;
    shows_on_white = *std::min_element(pixel, pixel + colours) < nearly_white;
  }
  const int background = shows_any && !shows_on_white ? 0 : 255;
  for (auto pixel = image.pixels.begin(); pixel != image.pixels.end(); pixel += image.channels) {
    const int alpha = pixel[colours];
    for (int colour = 0; alpha < 255 && colour < colours; ++colour)
      pixel[colour] = (pixel[colour] * alpha + background * (255 - alpha) + 127) / 255;
  }
}

Image without_alpha(Image image, bool on_background) {
  if (image.channels % 2 == 1) return image;
  if (on_background) lay_on_background(image);
  const int colours = image.channels - 1;
  return with_channels(std::move(image), colours);
}

}  // namespace

void EncodedImage::reject(std::string_view reason) const {
  fail("{} is damaged, or a rare kind of {}: {}", path, format, reason);
}

ImageFile::ImageFile(std::string path) : path_(std::move(path)) {
  InputFile file(path_);
  check(file.size() <= kMaxImageFileBytes, "{} has {} bytes, but the most for an image is {}", path_,
        file.size(), kMaxImageFileBytes);
  const int64_t head = std::min(file.size(), kHeadBytes);
  bytes_.resize(head);
  file.read(bytes_.data(), head);
  format_ = format_of(bytes_);
  if (format_ == nullptr)
    file.reject("an image", "it starts like no JPEG, PNG, WebP, TIFF, BMP, GIF, PGM or PPM file");
  check(format_->codec != nullptr, "{} is a {} image, which wick cannot decode; convert it to PNG or JPEG",
        path_, format_->name);
  if (head < file.size()) {
    try {
      extent_ = format_->codec->measure(encoded());
    } catch (const Error&) {
      extent_ = {1, 1};  // The header may go on beyond this part.
    }
    check_extent();
    bytes_.resize(file.size());
    file.read(&bytes_[head], file.size() - head);
  }

  const std::string_view flaw = format_->flaw == nullptr ? "" : format_->flaw(bytes_);
  check(flaw.empty(), "{} {}", path_, flaw);
  extent_ = format_->codec->measure(encoded());
  check_extent();
  check(extent_.height * extent_.width <= file.size() * format_->most_pixels_per_byte,
        "{} is cut short: {} bytes cannot hold {}x{} pixels", path_, file.size(), extent_.width,
        extent_.height);
}

void ImageFile::check_extent() const {
  const auto [height, width] = extent_;
  check(height >= 1 && width >= 1 && height <= kMaxImagePixels / width,
        "{} has {}x{} pixels, but an image must have 1 to {}", path_, width, height, kMaxImagePixels);
}

int ImageFile::orientation(const Framing& framing) const {
  if (!framing.upright) return 1;
  const int tagged = exif_orientation(format_->exif(bytes_));
  return std::max(
      tagged != 0 || framing.migration.ignores_rare_tags ? tagged : format_->other_orientation(bytes_), 1);
}

Image ImageFile::decode(const Framing& framing) const {
  check(framing.sample_bits >= 8 && framing.sample_bits <= 16,
        "framing: sample_bits is {}, but must be from 8 to 16", framing.sample_bits);
  if (framing.migration.decodes_jpegs_with_stb && format_->codec == &kJpegCodec) {
    try {
      return turned(decode_with_stb_alone(), orientation(framing));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no run has seen this file through stb_image.
    }
  }
  SampleScale scale{framing.sample_bits};
  return turned(without_alpha(format_->codec->decode(encoded(), framing, scale), framing.on_background),
                orientation(framing));
}

PictureContent ImageFile::content() const {
  if (format_->codec == &kJpegCodec) return {fingerprint_of(jpeg_without_metadata(bytes_), 0)};
  SampleScale scale;
  const Image image = with_channels(without_alpha(format_->codec->decode(encoded(), {}, scale), true), 3);
  // Dim 16-bit pictures may differ only in the bytes that decoding drops.
  if (scale.highest > 0) return {fingerprint_of(bytes_, 0), scale.highest};
  return {
      fingerprint_of({reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size()}, image.width)};
}

Image ImageFile::decode_part(const Framing& framing, const ChooseBox& choose) const {
  if (format_->codec->decode_part != nullptr && !framing.migration.decodes_jpegs_with_stb &&
      orientation(framing) == 1) {
    return format_->codec->decode_part(
        encoded(), choose(static_cast<int>(extent_.height), static_cast<int>(extent_.width)));
  }
  const Image whole = decode(framing);
  return cropped(whole, choose(whole.height, whole.width));
}

std::vector<uint32_t> ImageFile::take_palette() {
  std::vector<uint32_t> palette;
  if (format_->name != "PNG" || byte_at(bytes_, kPngColourTypeAt) != kPngWithPalette) return palette;
  size_t at = kPngHeaderEnd;
  while (at + 8 <= bytes_.size() && bytes_.compare(at + 4, 4, "PLTE") != 0)
    at += size_t{12} + big_endian(bytes_, at, 4);
  const size_t end = std::min(at + 8 + big_endian(bytes_, at, 4), bytes_.size());
  // stb_image gives only colours, so each index gets itself for one. It checks no checksum.
  for (at += 8; at + 3 <= end; at += 3) {
    const auto index = static_cast<char>(palette.size());
    palette.push_back(big_endian(bytes_, at, 3));
    bytes_.replace(at, 3, 3, index);
  }
  return palette;
}

Image ImageFile::decode_with_stb_alone() const {
  constexpr int64_t most_pixels = int64_t{1} << 27;
  check(extent_.height * extent_.width <= most_pixels &&
            (format_->codec == &kJpegCodec ? jpeg_suits_stb(bytes_) : format_->codec == &kStbCodec),
        "{} is a kind of {} that this run's decoder, stb_image, doesn't read", path_, format_->name);
  SampleScale scale;
  return kStbCodec.decode(encoded(), kAsStored, scale);
}

std::string encode_palette_png(const Image& indices, const std::vector<uint32_t>& palette) {
  check(indices.channels == 1 && palette.size() == 256, "encode_palette_png: it takes grey and 256 colours");
  std::string grey = encode_png(indices);
  grey[kPngColourTypeAt] = kPngWithPalette;
  std::string colours = "PLTE";
  for (const uint32_t colour : palette) colours += big_endian_bytes(colour, 3);
  constexpr size_t type_at = kPngSignatureBytes + 4;
  return grey.substr(0, kPngSignatureBytes) + png_chunk(grey.substr(type_at, kPngHeaderEnd - 4 - type_at)) +
         png_chunk(colours) + grey.substr(kPngHeaderEnd);
}

Image read_image(const std::string& path) { return read_image_for(kAsStored, path); }

Image read_image_for(const Framing& framing, const std::string& path) {
  return ImageFile(path).decode(framing);
}

}  // namespace wick::data

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <wick/data/images/image_format.h>

namespace wick::data {

/// The options that give a picture as its file stores it.
inline constexpr Framing kAsStored = {.upright = false, .on_background = false};

struct PictureContent {
  /// 48 bits that a picture shares with its copies, whatever their names and their metadata. Weights store
  /// them, so they must never change. 0 stands for a file that can't be read.
  uint64_t fingerprint = 0;
  int highest_wide_sample = 0;  ///< 0 unless the file has samples of 16 bits.
};

/// A picture's file in memory, with its structure and its size checked.
class ImageFile {
 public:
  explicit ImageFile(std::string path);

  /// With a framing's options for files.
  Image decode(const Framing& framing) const;
  Image decode_part(const Framing& framing, const ChooseBox& choose) const;

  /// Decodes any file but a JPEG, whose copies have the same compressed data.
  PictureContent content() const;

  /// A PNG's palette, as colours 0xRRGGBB; empty if its pixels aren't indices into one. From then on, they
  /// decode as those indices, in grey.
  std::vector<uint32_t> take_palette();
  bool is_jpeg() const { return format_->codec == &kJpegCodec; }

  /// Throws for all that wick refused when stb_image was its only decoder. A run of that time that skipped
  /// such a file must go on skipping it.
  Image decode_with_stb_alone() const;

 private:
  EncodedImage encoded() const { return {path_, bytes_, format_->name}; }
  void check_extent() const;
  int orientation(const Framing& framing) const;

  std::string path_, bytes_;
  const ImageFormat* format_ = nullptr;
  Extent extent_ = {};
};

/// The bytes of a PNG file, for a grey image whose pixels are indices into 256 colours.
std::string encode_palette_png(const Image& indices, const std::vector<uint32_t>& palette);

}  // namespace wick::data

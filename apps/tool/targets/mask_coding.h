#pragma once

// How the pixels of a mask's file stand for classes, in both directions.

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <wick/apps/trainer/support/model_card.h>
#include <wick/core/tensor.h>

namespace wick::tool {

/// What a mask has at a pixel.
struct Shade {
  uint32_t colour;  ///< 0xRRGGBB.
  int index = -1;   ///< In the file's palette, if it has one.

  auto operator<=>(const Shade&) const = default;
};

/// A grey, colour or palette picture.
class MaskFile {
 public:
  MaskFile(const std::string& path, bool upright);

  /// Calls `visit` for each run of equal pixels, in their order.
  void for_each_run(const std::function<void(Shade shade, int64_t length)>& visit) const;

  int height() const { return image_.height; }
  int width() const { return image_.width; }
  bool is_jpeg() const { return is_jpeg_; }

 private:
  data::Image image_;
  std::vector<uint32_t> palette_;
  bool is_jpeg_;
};

/// What some masks have in them.
struct MaskCensus {
  MaskCensus() = default;
  /// That of one mask. Throws if it has more values than a mask can.
  MaskCensus(const MaskFile& mask, const std::string& path);

  void add(const MaskCensus& other);

  struct Use {
    int64_t pixels = 0;
    std::string file;  ///< The first that has it.
  };
  std::map<Shade, Use> shades;
  std::string jpeg;               ///< One of the files, if any is a JPEG.
  bool has_one_with_255 = false;  ///< Whether a file has both of those values.
};

/// Turns shades into classes, and into kIgnoredPixel.
struct MaskReading {
  /// Keeps the `known` coding if that has all the shades. `ignore_value` is the flag, which may be empty.
  MaskReading(const MaskCensus& census, const trainer::MaskCoding& known, const std::string& ignore_value);

  std::optional<uint8_t> label_of(Shade shade) const;

  trainer::MaskCoding coding;
  /// Whether the masks are black and white with blurred edges, and so are cut at half their brightness.
  bool is_blurred;
};

/// A number for a grey, and otherwise "#rrggbb".
std::string value_name(uint32_t value);

/// The card's, or the classes' numbers if it has none.
trainer::MaskCoding coding_of(const trainer::ModelCard& card);

/// The bytes of a PNG file that shows uint8 [H, W] classes as the training masks did.
std::string encode_mask(const Tensor& mask, const trainer::MaskCoding& coding);

}  // namespace wick::tool

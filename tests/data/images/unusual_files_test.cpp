#include <map>

#include <wick/data/checksum.h>
#include <wick/data/images/folder.h>
#include <wick/data/images/image_file.h>
#include <wick/data/images/orientation.h>
#include <wick/tests/data/images/pictures.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::data {
namespace {

using Bytes = std::vector<uint8_t>;

/// The file stays until the next call, since libtiff opens it itself.
ImageFile file_with(const std::string& bytes) {
  static const test::TemporaryFolder folder;
  test::put_file(folder / "picture", bytes);
  return ImageFile(folder / "picture");
}

std::string lowest_first(uint32_t number, int bytes) {
  std::string text;
  for (int index = 0; index < bytes; ++index) text += static_cast<char>(number >> 8 * index);
  return text;
}

std::string highest_first(uint32_t number, int bytes) {
  const std::string text = lowest_first(number, bytes);
  return {text.rbegin(), text.rend()};
}

/// A grey TIFF of 3×2 pixels in one tile of 32×32. Sample s of the tile's pixel p is `sample(p, s)`.
template <class Sample>
std::string tiled_tiff(uint32_t bits, uint32_t samples, Sample sample,
                       std::map<uint32_t, uint32_t> tags = {}) {
  std::string tile;
  for (uint32_t at = 0; at < 1024 * samples; ++at)
    tile += lowest_first(sample(at / samples, at % samples), bits / 8);
  const auto size = static_cast<uint32_t>(tile.size());
  tags.insert({{256, 3},
               {257, 2},
               {258, bits},
               {259, 1},
               {262, 1},
               {277, samples},
               {322, 32},
               {323, 32},
               {324, 8},
               {325, size}});
  std::string file =
      "II" + lowest_first(42, 2) + lowest_first(8 + size, 4) + tile + lowest_first(tags.size(), 2);
  for (const auto& [tag, value] : tags)
    file += lowest_first(tag, 2) + lowest_first(3, 2) + lowest_first(1, 4) + lowest_first(value, 4);
  return file + lowest_first(0, 4);
}

std::string png_with_chunk(const Image& image, const std::string& chunk) {
  constexpr size_t after_header = 33;
  return encode_png(image).insert(
      after_header, highest_first(chunk.size() - 4, 4) + chunk + highest_first(checksum(chunk), 4));
}

TEST_CASE("a grey TIFF's tile may reach beyond the picture") {
  const Bytes expected = {0, 1, 2, 32, 33, 34};
  CHECK(file_with(tiled_tiff(16, 1, [](int pixel, int) { return pixel % 256 << 8; })).decode({}).pixels ==
        expected);
  const auto with_alpha = [](int pixel, int sample) { return sample == 0 ? pixel : 255; };
  CHECK(file_with(tiled_tiff(8, 2, with_alpha, {{338, 2}})).decode({}).pixels == expected);
}

TEST_CASE("a TIFF of several bands or of signed samples is refused") {
  const auto any = [](int pixel, int) { return pixel; };
  CHECK_ERROR(file_with(tiled_tiff(8, 3, any)).decode({}), "3 bands");
  CHECK_ERROR(file_with(tiled_tiff(16, 1, any, {{339, 2}})).decode({}), "signed samples");
}

TEST_CASE("a folder of dim 16-bit pictures needs its number of bits") {
  const test::TemporaryFolder folder;
  test::put_file(folder / "a/1.tif", tiled_tiff(16, 1, [](int pixel, int) { return pixel * 16; }));
  CHECK_ERROR(load_image_folder(folder.path(), Split::train), "sample_bits to 10");
  CHECK(read_image_for({.sample_bits = 10}, folder / "a/1.tif").pixels == Bytes{0, 4, 8, 128, 132, 136});
  CHECK(load_image_folder(folder.path(), Split::train, {.framing = {.size = 2, .sample_bits = 10}}).size() ==
        1);
}

TEST_CASE("a transparent picture lies on a background that shows it") {
  const ImageFile black = file_with(encode_png({1, 3, 2, {0, 0, 0, 51, 0, 255}}));
  CHECK(black.decode({}).pixels == Bytes{255, 204, 0});
  CHECK(black.decode(kAsStored).pixels == Bytes{0, 0, 0});
  CHECK(file_with(encode_png({1, 3, 2, {255, 0, 255, 51, 255, 255}})).decode({}).pixels == Bytes{0, 51, 255});
  for (const char* name : {"alpha.png", "clear grey.png", "alpha.tif", "lossless with alpha.webp"}) {
    CAPTURE(name);
    const ImageFile file = file_with(stored_file(name));
    CHECK(file.decode({}).pixels != file.decode(kAsStored).pixels);
  }
}

TEST_CASE("an orientation in XMP or in a PNG's raw profile is applied") {
  using namespace std::string_literals;
  const Image row = {1, 2, 1, {10, 20}};
  for (const std::string& chunk :
       {"iTXtXML:com.adobe.xmp\0\0\0\0\0<tiff:Orientation>3</tiff:Orientation>"s,
        "tEXtRaw profile type exif\0\nexif\n22\n49492a0008000000\n01001201030001000000\n03000000\n"s}) {
    const ImageFile file = file_with(png_with_chunk(row, chunk));
    CHECK(file.decode({}).pixels == Bytes{20, 10});
    CHECK(file.decode({.migration = {.ignores_rare_tags = true}}).pixels == row.pixels);
  }
  const std::string xmp = "http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation=\"6\"/>"s;
  const ImageFile jpeg =
      file_with(stored_file("colour.jpg").insert(2, "\xff\xe1" + highest_first(xmp.size() + 2, 2) + xmp));
  CHECK(jpeg.decode({}).pixels == turned(jpeg.decode(kAsStored), 6).pixels);
}

TEST_CASE("a picture's fingerprint stays what weights have stored") {
  CHECK(file_with(encode_png({1, 2, 1, {10, 20}})).content().fingerprint == 0x1c22c07c452);
}

}  // namespace
}  // namespace wick::data

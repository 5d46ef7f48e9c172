#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <wick/data/images/checks.h>
#include <wick/data/images/resize.h>
#include <wick/kernels/batch/draws.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// Weights have as many binary places as PIL's, so that every sum rounds as it does there.
constexpr int kPlaces = 22;
constexpr int kHalf = 1 << (kPlaces - 1);

uint8_t to_byte(int sum) { return static_cast<uint8_t>(std::clamp(sum >> kPlaces, 0, 255)); }

/// One output pixel along one axis: a weighted sum of the input's pixels from `first` on.
struct Tap {
  int first;
  std::vector<int> weights;
};
using Taps = std::vector<Tap>;

double triangle(double distance) { return std::max(1 - distance, 0.0); }

/// Keys's cubic, with a = -1/2.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * -0.5 : 0;
}

/// Each tap is a triangle that reaches to its neighbours' centres, or, when enlarging, one input pixel either
/// way. A cubic reaches twice as far.
Taps taps(const Stretch& axis, bool bicubic) {
  const double unit = std::max(axis.scale(), 1.0);
  const double reach = bicubic ? 2 * unit : unit;
  Taps result(axis.kept);
  std::vector<double> shares;
  for (int i = 0; i < axis.kept; ++i) {
    const double centre = (static_cast<double>(axis.margin + i) + 0.5) * axis.scale();
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), axis.length);
    shares.clear();
    for (int x = first; x < end; ++x)
      shares.push_back((bicubic ? cubic : triangle)(std::abs((x - centre + 0.5) * (1 / unit))));
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    result[i] = {axis.start + first, std::vector<int>(shares.size())};
    std::ranges::transform(shares, result[i].weights.begin(), [&](double share) {
      return static_cast<int>(std::round(share / total * (1 << kPlaces)));
    });
  }
  return result;
}

template <int Channels>
void resample_row(const uint8_t* row, const Taps& columns, uint8_t* out) {
  for (const Tap& tap : columns) {
    int sums[Channels] = {};
    const uint8_t* in = row + ptrdiff_t{tap.first} * Channels;
    for (const int weight : tap.weights) {
      for (int& sum : sums) sum += *in++ * weight;
    }
    for (const int sum : sums) *out++ = to_byte(sum + kHalf);
  }
}

/// Across first and then down, with bytes in between.
Image resample(const Image& image, const Taps& rows, const Taps& columns) {
  constexpr std::array resamplers = {resample_row<1>, resample_row<2>, resample_row<3>, resample_row<4>};
  const size_t line = columns.size() * image.channels;
  const size_t top = rows.front().first;
  const size_t bottom = rows.back().first + rows.back().weights.size();
  std::vector<uint8_t> narrowed((bottom - top) * line);
  for (size_t y = top; y < bottom; ++y) {
    resamplers[image.channels - 1](&image.pixels[y * image.width * image.channels], columns,
                                   &narrowed[(y - top) * line]);
  }

  Image result = {static_cast<int>(rows.size()), static_cast<int>(columns.size()), image.channels,
                  std::vector<uint8_t>(rows.size() * line)};
  uint8_t* out = result.pixels.data();
  std::vector<int> sums(line);
  for (const Tap& tap : rows) {
    std::ranges::fill(sums, kHalf);
    const uint8_t* in = &narrowed[(tap.first - top) * line];
    for (const int weight : tap.weights) {
      for (int& sum : sums) sum += *in++ * weight;
    }
    out = std::ranges::transform(sums, out, to_byte).out;
  }
  return result;
}

}  // namespace

std::vector<int> Stretch::nearest() const {
  std::vector<int> pixels(kept);
  // In integers, a centre on the edge between two pixels always takes the later one.
  for (int i = 0; i < kept; ++i)
    pixels[i] = start + static_cast<int>((2 * (margin + i) + 1) * length / (2 * stretched));
  return pixels;
}

Resizing resizing_of(int height, int width, const Framing& framing) {
  const auto axis = [&](int side) {
    const int64_t shorter = std::max(framing.resize, framing.size);
    const int64_t stretched = framing.stretch ? shorter : shorter * side / std::min(height, width);
    // torchvision rounds a tie to even, as Python does.
    const double margin =
        std::nearbyint(static_cast<double>(stretched - framing.size) / 2 - (framing.rounds_down ? 0.25 : 0));
    return Stretch{0, side, stretched, static_cast<int64_t>(margin), framing.size};
  };
  return {axis(height), axis(width), framing.bicubic};
}

Resizing resizing_of(const Box& box, int size) {
  return {{box.top, box.height, size, 0, size}, {box.left, box.width, size, 0, size}};
}

Image resized(const Image& image, const Resizing& resizing) {
  return resample(image, taps(resizing.rows, resizing.bicubic), taps(resizing.columns, resizing.bicubic));
}

Image frame(Image image, const Framing& framing) {
  check_framing(framing);
  image = with_channels(std::move(image), framing.channels);
  return resized(image, resizing_of(image.height, image.width, framing));
}

Image with_channels(Image image, int channels) {
  check_image(image);
  if (image.channels == channels) return image;
  check_framing({.channels = channels});
  Image result = {image.height, image.width, channels,
                  std::vector<uint8_t>(image.pixels.size() / image.channels * channels)};
  const uint8_t* in = image.pixels.data();
  for (auto out = result.pixels.begin(); out != result.pixels.end(); out += channels, in += image.channels) {
    if (image.channels <= 2) {
      std::fill_n(out, channels, in[0]);
    } else if (channels == 3) {
      std::copy_n(in, 3, out);
    } else {  // The luma of ITU-R 601, with 16 binary places.
      *out = static_cast<uint8_t>((19595 * in[0] + 38470 * in[1] + 7471 * in[2] + 0x8000) >> 16);
    }
  }
  return result;
}

Image cropped(const Image& image, const Box& box) {
  Image part = {box.height, box.width, image.channels};
  const ptrdiff_t line = ptrdiff_t{box.width} * image.channels;
  part.pixels.reserve(line * box.height);
  for (ptrdiff_t y = box.top; y < box.top + box.height; ++y) {
    const auto first = image.pixels.begin() + (y * image.width + box.left) * image.channels;
    part.pixels.insert(part.pixels.end(), first, first + line);
  }
  return part;
}

Image resized_crop(const Image& image, const Box& box, int size) {
  check_image(image);
  check_framing({.size = size});
  check(box.top >= 0 && box.height >= 1 && box.height <= image.height - box.top && box.left >= 0 &&
            box.width >= 1 && box.width <= image.width - box.left,
        "resized_crop: a box of {}x{} at ({}, {}) is not inside a picture of {}x{}", box.width, box.height,
        box.left, box.top, image.width, image.height);
  return resized(image, resizing_of(box, size));
}

Box random_box(int height, int width, double least_area, uint64_t seed, int64_t epoch, int64_t position) {
  constexpr int attempts = 10;
  constexpr double widest = 4.0 / 3;
  const auto rounded = [](double value) { return static_cast<int>(std::nearbyint(value)); };
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const kernels::Words bits =
        kernels::SampleDraws{seed, epoch, position}.bits(kernels::Part::resized_crop, attempt);
    const double area = (least_area + (1 - least_area) * kernels::uniform(bits.x)) * height * width;
    const double ratio = std::pow(widest, 2.0 * kernels::uniform(bits.y) - 1);
    const int rows = rounded(std::sqrt(area / ratio));
    const int columns = rounded(std::sqrt(area * ratio));
    if (rows >= 1 && rows <= height && columns >= 1 && columns <= width) {
      return {kernels::below(height - rows + 1, bits.z), kernels::below(width - columns + 1, bits.w), rows,
              columns};
    }
  }
  // The largest box of a permitted shape, in the middle.
  const int rows = std::min(height, rounded(width * widest));
  const int columns = std::min(width, rounded(height * widest));
  return {(height - rows) / 2, (width - columns) / 2, rows, columns};
}

}  // namespace wick::data

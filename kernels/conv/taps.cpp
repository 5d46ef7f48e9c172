#include <wick/kernels/conv/taps.h>

namespace wick::kernels {
namespace {

constexpr int64_t kAddressFloats = sizeof(uintptr_t) / sizeof(float);

}  // namespace

TapTables::TapTables(const ConvShape& shape, const Bands& bands)
    : s_(shape),
      pitch_(bands.most_strips() * s_.columns.output() + kMostTileRows),
      pixel_size_(round_up(s_.in_channels, kLineFloats)),
      memory_(bands.shares(), pixel_size_ + pitch_ * s_.rows.size * s_.columns.size * kAddressFloats) {}

template <class T>
TapTable<T> TapTables::fill(const Band& band, T* const* Strip::* rows) const {
  T* padding = memory_[band.share];
  std::fill_n(memory_[band.share], pixel_size_, 0.0F);
  T** addresses = reinterpret_cast<T**>(memory_[band.share] + pixel_size_);
  vectorized([=, s = s_, pitch = pitch_, strips = band.strips, pixels = band.pixels] {
    const int width = s.columns.output();
    const int64_t step = int64_t{s.columns.stride} * s.in_channels;
    for (int j = 0; j < s.columns.size; ++j) {
      // The windows [begin, end) have this column of their taps inside the image.
      const int left = s.columns.source(0, j);
      const auto first_at = [&](int x) {
        return std::min<int64_t>(width, ceil_div(std::max(0, x - left), s.columns.stride));
      };
      const int64_t begin = first_at(0);
      const int64_t end = first_at(s.columns.input);
      for (int i = 0; i < s.rows.size; ++i) {
        T** tap = addresses + (i * s.columns.size + j) * pitch;
        std::fill_n(tap, pixels + kMostTileRows, padding);
        for (const Strip& strip : strips) {
          if (begin == end || !s.rows.inside(strip.top + i * s.rows.dilation)) continue;
          T* pixel = (strip.*rows)[i * s.rows.dilation] + (int64_t{left} * s.in_channels + begin * step);
          for (int64_t x = begin; x < end; ++x) tap[strip.first_pixel + x] = pixel + (x - begin) * step;
        }
      }
    }
  });
  return {addresses, pitch_, padding};
}

TapTable<const float> TapTables::of_input(const Band& band) const { return fill(band, &Strip::input); }

TapTable<float> TapTables::of_input_gradient(const Band& band) const {
  return fill(band, &Strip::input_gradient);
}

}  // namespace wick::kernels

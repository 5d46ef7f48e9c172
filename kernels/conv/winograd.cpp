// Dense 3×3 convolutions with a quarter of the multiplications. The output is cut into 4×4 tiles. A thread
// transforms a block of tiles into 36 points each, takes one matrix product over the channels at every
// point, and transforms back, all within its cache.
//
// A NaN or an infinity makes NaN of its whole tile, not only of the windows that hold it.

#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/conv/winograd_transforms.h>
#include <wick/kernels/matmul/gemm.h>

namespace wick::kernels {
namespace {

using namespace winograd;

constexpr int kTile = 4;
constexpr int kAllPoints = kPoints * kPoints;
constexpr int kMostChannels = 256;

constexpr int kBlock = 24;  // Tiles.

/// A matrix with a column for each channel, at each of the 36 points.
struct Points {
  float* data;
  int64_t row_stride, point_stride;

  float* row(int64_t index) const { return data + index * row_stride; }
  float* at(int point) const { return data + point * point_stride; }
  Matrix matrix(int point) const { return {at(point), row_stride}; }
};

/// Points for each of several threads. An extra cache line after each stretch keeps the stretches from
/// falling into the same sets of the cache.
struct PointArrays {
  int64_t row_stride, point_stride;
  ShareArrays arrays;

  /// A tile's points lie together, which suits the transforms.
  static PointArrays of_tiles(int shares, int64_t channels) {
    const int64_t stretch = kAllPoints * channels + kMostLanes;
    return {stretch, channels, {shares, kBlock * stretch}};
  }

  /// A point's matrix lies together, since all 36 may not stay in L2.
  static PointArrays of_weights(int shares, int64_t rows, int64_t channels) {
    const int64_t stretch = rows * channels + kMostLanes;
    return {channels, stretch, {shares, kAllPoints * stretch}};
  }

  Points operator[](int share) const { return {arrays[share], row_stride, point_stride}; }
};

/// The inputs or the outputs, or their gradients, seen as the squares under each tile.
template <const auto& Transform, class T>
struct Images {
  static constexpr int kSize = Transform[0].size();

  T* data;
  int height, width, channels, padding_y, padding_x;
  int tiles_down, tiles_across;

  int64_t image_size() const { return int64_t{height} * width * channels; }

  /// Pixels beyond the edge are all at `outside`, which keeps branches out of the transforms.
  Square<Transform, T> square(int64_t tile, T* outside) const {
    const int left = static_cast<int>(tile % tiles_across) * kTile - padding_x;
    const int top = static_cast<int>(tile / tiles_across % tiles_down) * kTile - padding_y;
    T* image = data + tile / tiles_across / tiles_down * image_size();
    Square<Transform, T> pixels;
    for (int y = top, i = 0; y < top + kSize; ++y) {
      for (int x = left; x < left + kSize; ++x) {
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        pixels[i++] = inside ? image + (int64_t{y} * width + x) * channels : outside;
      }
    }
    return pixels;
  }

  /// For about the pixels that a block of tiles is the first to touch, in a part for each point.
  Prefetcher prefetcher(int64_t first, int64_t end) const {
    const auto start = [&](int64_t tile) {
      const int64_t row = tile / tiles_across % tiles_down * kTile + kSize - kTile;
      const int64_t pixel = row * width + tile % tiles_across * kTile * kTile;
      return data + tile / tiles_across / tiles_down * image_size() +
             std::min(pixel * channels, image_size());
    };
    return {start(std::min(first, end - 1)), start(std::min(first + kBlock, end - 1)), kAllPoints};
  }

  void read(int64_t first, int64_t count, const Points& points) const {
    alignas(64) static constexpr float zeros[kMostChannels] = {};
    for (int i = 0; i < count; ++i)
      to_points<Transform>(square(first + i, zeros), channels, points.row(i), points.point_stride);
  }

  /// Inputs' squares overlap, so they are added up, each image from zero.
  void write(int64_t first, int64_t count, const Points& points) const {
    constexpr bool overlap = kSize > kTile;
    const int tiles = tiles_down * tiles_across;
    alignas(64) float dropped[kMostChannels] = {};
    for (int i = 0; i < count; ++i) {
      if (overlap && (first + i) % tiles == 0)
        std::fill_n(data + (first + i) / tiles * image_size(), image_size(), 0.0F);
      from_points<Transform, overlap>(points.row(i), points.point_stride, channels,
                                      square(first + i, dropped));
    }
  }
};

int tiles_along(const Window& window) { return static_cast<int>(ceil_div(window.output(), kTile)); }
int64_t tile_count(const ConvShape& s) {
  return int64_t{s.batch} * tiles_along(s.rows) * tiles_along(s.columns);
}

template <class T>
Images<kInput, T> inputs(const ConvShape& s, T* data) {
  return {data,           s.rows.input,      s.columns.input,     s.in_channels,
          s.rows.padding, s.columns.padding, tiles_along(s.rows), tiles_along(s.columns)};
}

template <class T>
Images<kOutput, T> outputs(const ConvShape& s, T* data) {
  return {data, s.rows.output(),     s.columns.output(),    s.out_channels, 0,
          0,    tiles_along(s.rows), tiles_along(s.columns)};
}

template <class T>
Square<kWeight, T> taps(T* first, int64_t stride) {
  Square<kWeight, T> square;
  for (size_t tap = 0; tap < square.size(); ++tap) square[tap] = first + tap * stride;
  return square;
}

/// Takes images through the weight, whose element [row, tap, column] joins channel `row` of `from` to
/// channel `column` of `to`. Threads get whole runs of `run` tiles.
template <class From, class To>
void convolve(const From& from, const float* weight, int64_t row_stride, int64_t tap_stride, const To& to,
              int64_t tiles, int64_t run) {
  const auto all_filters = PointArrays::of_weights(1, from.channels, to.channels);
  const Points filters = all_filters[0];
  for_each_share(from.channels, share_count(from.channels, kAllPoints * to.channels), [&](Share share) {
    for (int64_t row = share.begin; row < share.end; ++row) {
      to_points<kWeight>(taps(weight + row * row_stride, tap_stride), to.channels, filters.row(row),
                         filters.point_stride);
    }
  });

  const int shares = share_count(tiles / run, run * from.channels * to.channels);
  const auto sources = PointArrays::of_tiles(shares, from.channels);
  const auto products = PointArrays::of_tiles(shares, to.channels);
  for_each_share(tiles / run, shares, [&](Share share) {
    const Points source = sources[share.index];
    const Points product = products[share.index];
    const int64_t end = share.end * run;
    for (int64_t first = share.begin * run; first < end; first += kBlock) {
      const int64_t count = std::min<int64_t>(kBlock, end - first);
      from.read(first, count, source);
      Prefetcher next_source = from.prefetcher(first + kBlock, end);
      Prefetcher target = to.prefetcher(first, end);
      for (int point = 0; point < kAllPoints; ++point) {
        next_source.advance();
        target.advance();
        multiply_cached({count, to.channels, from.channels, source.matrix(point), filters.matrix(point),
                         product.at(point), product.row_stride});
      }
      to.write(first, count, product);
    }
  });
}

void forward(const ConvForward& op) {
  const ConvShape& s = op.shape;
  const Buffer transposed(weight_size(s) * sizeof(float), Device::cpu);
  copy_matrix(filter_size(s), s.out_channels, {floats(op.weight), 1, filter_size(s)},
              transposed.data<float>(), s.out_channels);
  convolve(inputs(s, floats(op.input)), transposed.data<float>(), s.out_channels,
           int64_t{s.in_channels} * s.out_channels, outputs(s, floats(op.output)), tile_count(s), 1);
}

void input_gradient(const ConvInputGradient& op) {
  const ConvShape& s = op.shape;
  convolve(outputs(s, floats(op.output_gradient)), floats(op.weight), filter_size(s), s.in_channels,
           inputs(s, floats(op.input_gradient)), tile_count(s), tile_count(s) / s.batch);
}

void weight_gradient(const ConvWeightGradient& op) {
  const ConvShape& s = op.shape;
  const auto x_images = inputs(s, floats(op.input));
  const auto dy_images = outputs(s, floats(op.output_gradient));
  const int shares =
      share_count(ceil_div(tile_count(s), kBlock), int64_t{kBlock} * s.in_channels * s.out_channels);
  const auto xs = PointArrays::of_tiles(shares, s.in_channels);
  const auto dys = PointArrays::of_tiles(shares, s.out_channels);
  const auto sums = PointArrays::of_weights(shares, s.out_channels, s.in_channels);
  for_each_share(tile_count(s), shares, [&](Share share) {
    const Points x = xs[share.index];
    const Points dy = dys[share.index];
    const Points sum = sums[share.index];
    sums.arrays.zero(share.index);
    for (int64_t first = share.begin; first < share.end; first += kBlock) {
      const int64_t count = std::min<int64_t>(kBlock, share.end - first);
      x_images.read(first, count, x);
      dy_images.read(first, count, dy);
      Prefetcher next_x = x_images.prefetcher(first + kBlock, share.end);
      Prefetcher next_dy = dy_images.prefetcher(first + kBlock, share.end);
      for (int point = 0; point < kAllPoints; ++point) {
        next_x.advance();
        next_dy.advance();
        multiply_cached({s.out_channels, s.in_channels, count, dy.matrix(point).transposed(), x.matrix(point),
                         sum.at(point), sum.row_stride, true});
      }
    }
  });

  const Points total = sums[0];
  sums.arrays.sum_into(total.data, false);
  if (!op.accumulate) std::fill_n(op.weight_gradient, weight_size(s), 0.0F);
  for (int filter = 0; filter < s.out_channels; ++filter) {
    from_points<kWeight, true>(total.row(filter), total.point_stride, s.in_channels,
                               taps(op.weight_gradient + filter * filter_size(s), s.in_channels));
  }
}

bool takes(const ConvShape& s) {
  const auto fits = [](const Window& w) { return w.size == 3 && w.stride == 1 && w.dilation == 1; };
  const auto suits = [](int channels) { return channels % kMostLanes == 0 && channels <= kMostChannels; };
  // Tiles that overhang small images must still halve the multiplications, to pay for the transforms.
  const bool pays = 2 * kAllPoints * tile_count(s) <= 9 * output_pixels(s);
  return pays && s.dtype == DType::float32 && s.groups == 1 && fits(s.rows) && fits(s.columns) &&
         suits(s.in_channels) && suits(s.out_channels);
}

}  // namespace

const ConvMethod kWinogradConv = {"Winograd", takes, forward, input_gradient, weight_gradient};

}  // namespace wick::kernels

// Convolutions with one filter for each channel. Forward, a few windows' sums stay in registers. Backward, a
// vector of channels keeps up to nine taps' weights, or their gradients, there while it moves along a row.

#include <wick/kernels/conv/float_weight.h>
#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/taps.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/runtime/constants.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

/// Some consecutive taps along one row of the output, for one vector of channels.
template <class T, int Taps>
struct TapRow {
  static constexpr int kTaps = Taps;

  T* inputs[Taps];  ///< Each tap's pixel in the first window.
  int64_t first_tap;
  int64_t begin, end;  ///< The vector's places in the band's output.
  int64_t channel, channels, input_step;

  /// Calls `body(offset in the inputs, offset in the output)` for each window.
  template <class Body>
  WICK_INLINE void slide(const Body& body) const {
    for (int64_t input = channel, output = begin + channel; output < end;
         input += input_step, output += channels)
      body(input, output);
  }

  /// The place of a tap in a [taps, channels] matrix.
  WICK_INLINE int64_t weight(int tap) const { return (first_tap + tap) * channels + channel; }
};

/// Covers a band with calls of `body.template operator()<V>(tap_row)`, over the strips' given rows.
template <class T, class Body>
void for_each_tap_row(const ConvShape& shape, const Band& band, T* const* Strip::* rows, const Body& body) {
  with_vectors([=, s = shape, strips = band.strips, &prefetcher = band.prefetcher]<class V>() WICK_INLINE {
    const int64_t channels = s.in_channels;
    const int64_t width = s.columns.output();
    for (const Strip& strip : strips) {
      int first = 0;
      const auto take = [&]<int Taps>() WICK_INLINE {
        for (; first + Taps <= s.rows.size * s.columns.size; first += Taps) {
          TapRow<T, Taps> row{.first_tap = first,
                              .begin = strip.first_pixel * channels,
                              .end = (strip.first_pixel + width) * channels,
                              .channels = channels,
                              .input_step = s.columns.stride * channels};
          WICK_UNROLL for (int tap = 0; tap < Taps; ++tap) {
            row.inputs[tap] = (strip.*rows)[(first + tap) / s.columns.size * s.rows.dilation] +
                              (first + tap) % s.columns.size * s.columns.dilation * channels;
          }
          for_each_vector<V>(channels, [&]<class U>(int64_t channel) WICK_INLINE {
            prefetcher.advance(width * Taps * kLanes<U>);
            row.channel = channel;
            body.template operator()<U>(row);
          });
        }
      };
      take.template operator()<9>();
      take.template operator()<3>();
      take.template operator()<1>();
    }
  });
}

BandSizes sizes(const ConvShape& s) {
  return {.tile = 1, .pixels = 4096 / s.in_channels, .pixel_cost = ceil_div(weight_size(s), 4)};
}

void depthwise_forward(const Convolution& op) {
  constexpr int rows = 7;  // With two vectors of weights, they fill AVX2's registers.
  const ConvShape& s = op.shape;
  const auto weight = Constants::derive(op.weight, {s.in_channels, filter_size(s)},
                                        [&] { return FloatWeight(s, op.weight, true); });
  BandSizes unpadded = sizes(s);
  unpadded.pixels = std::max<int64_t>(unpadded.pixels, 4 * rows);
  unpadded.pads = false;
  const Bands bands(op, unpadded);
  const TapTables tables(s, bands);
  bands.forward(op, [&](const Band& band) {
    band.prefetcher.spread_over(band.pixels * s.in_channels);
    with_vectors([inputs = tables.of_input(band), w = weight->data(), y = band.output, pixels = band.pixels,
                  channels = int64_t{s.in_channels}, taps = s.rows.size * s.columns.size,
                  &prefetcher = band.prefetcher]<class V>() WICK_INLINE {
      for (int64_t pixel = 0; pixel < pixels; pixel += rows) {
        for_each_panel<V>(channels, [&]<class U, int Vectors>(int64_t channel) WICK_INLINE {
          prefetcher.advance(rows * Vectors * kLanes<U>);
          SumTile<U, rows, Vectors> tile;
          int tap = 0;
          do {
            const float* const* x = inputs[tap] + pixel;
            tile.add_products([&](int row, int v)
                                  WICK_INLINE { return load_vector<U>(x[row] + channel + v * kLanes<U>); },
                              w + tap * channels + channel);
          } while (++tap < taps);
          tile.store([&](int row) WICK_INLINE { return y + (pixel + row) * channels + channel; },
                     pixels - pixel, false);
        });
      }
    });
  });
}

/// Adds what `Rows` whole rows of the filter give to the input's gradient, if the window moves a pixel at a
/// time. The latest gradients stay in registers, so each pixel is read and written only once for each row.
template <int Rows, int Columns>
void add_sliding_gradient(const ConvShape& shape, const Band& band, const float* weight) {
  with_vectors([=, s = shape, &band]<class V>() WICK_INLINE {
    const int64_t channels = s.in_channels;
    const int64_t width = s.columns.output();
    for (const Strip& strip : band.strips) {
      const float* dy = band.output_gradient + strip.first_pixel * channels;
      for (int top = 0; top < s.rows.size; top += Rows) {
        float* rows[Rows];
        WICK_UNROLL for (int i = 0; i < Rows; ++i) rows[i] =
            strip.input_gradient[(top + i) * s.rows.dilation];
        for_each_vector<V>(channels, [&]<class U>(int64_t channel) WICK_INLINE {
          band.prefetcher.advance(width * Rows * Columns * kLanes<U>);
          U weights[Rows * Columns];
          WICK_UNROLL for (int i = 0; i < Rows * Columns; ++i) weights[i] =
              load_vector<U>(weight + (top * Columns + i) * channels + channel);
          U latest[Columns] = {};
          for (int64_t x = 0, at = channel; x < width + Columns - 1; ++x, at += channels) {
            WICK_UNROLL for (int j = Columns - 1; j > 0; --j) latest[j] = latest[j - 1];
            latest[0] = x < width ? load_vector<U>(dy + at) : U{};
            WICK_UNROLL for (int i = 0; i < Rows; ++i) {
              U sum = load_vector<U>(rows[i] + at);
              WICK_UNROLL for (int j = 0; j < Columns; ++j) sum += weights[i * Columns + j] * latest[j];
              store_vector(rows[i] + at, sum);
            }
          }
        });
      }
    }
  });
}

void add_input_gradient(const ConvShape& s, const Band& band, const float* weight) {
  if (s.columns.stride == 1 && s.columns.dilation == 1) {
    if (s.columns.size == 3 && s.rows.size == 3) return add_sliding_gradient<3, 3>(s, band, weight);
    if (s.columns.size == 5) return add_sliding_gradient<1, 5>(s, band, weight);
    if (s.columns.size == 7) return add_sliding_gradient<1, 7>(s, band, weight);
  }
  const auto body = [weight, dy = band.output_gradient]<class V, class Row>(const Row& row) WICK_INLINE {
    V weights[Row::kTaps];
    WICK_UNROLL for (int i = 0; i < Row::kTaps; ++i) weights[i] = load_vector<V>(weight + row.weight(i));
    row.slide([&](int64_t input, int64_t output) WICK_INLINE {
      const V gradient = load_vector<V>(dy + output);
      WICK_UNROLL for (int i = 0; i < Row::kTaps; ++i)
          store_vector(row.inputs[i] + input, load_vector<V>(row.inputs[i] + input) + weights[i] * gradient);
    });
  };
  for_each_tap_row(s, band, &Strip::input_gradient, body);
}

void add_weight_gradient(const ConvShape& s, const Band& band, float* totals) {
  const auto body = [totals, dy = band.output_gradient]<class V, class Row>(const Row& row) WICK_INLINE {
    V sums[Row::kTaps] = {};
    row.slide([&](int64_t input, int64_t output) WICK_INLINE {
      const V gradient = load_vector<V>(dy + output);
      WICK_UNROLL for (int i = 0; i < Row::kTaps; ++i) sums[i] +=
          gradient * load_vector<V>(row.inputs[i] + input);
    });
    WICK_UNROLL for (int i = 0; i < Row::kTaps; ++i)
        store_vector(totals + row.weight(i), load_vector<V>(totals + row.weight(i)) + sums[i]);
  };
  for_each_tap_row(s, band, &Strip::input, body);
}

void depthwise_backward(const ConvGradients& op, PixelSink& bias_sums) {
  const ConvShape& s = op.shape;
  const Bands bands(op, sizes(s));
  const FloatWeight weight(s, op.weight, true);
  const ShareSums sums(bands.shares(), op.weight_gradient != nullptr ? weight_size(s) : 0);
  const auto method = [&](const Band& band) {
    band.prefetcher.spread_over(band.pixels * weight_size(s) *
                                (band.wants_input_gradient + band.wants_weight_gradient));
    if (band.wants_weight_gradient) add_weight_gradient(s, band, sums[band.share]);
    if (band.wants_input_gradient) add_input_gradient(s, band, weight.data());
  };
  bands.backward(op, bias_sums, method, [&](int share, float* gradient) {
    copy_matrix(s.in_channels, filter_size(s), {sums[share], 1, s.in_channels}, gradient, filter_size(s));
  });
}

bool depthwise_takes(const ConvShape& s) {
  return s.groups > 1 && s.groups == s.in_channels && s.groups == s.out_channels;
}

}  // namespace

const ConvMethod kDepthwiseConv = {"depthwise", depthwise_takes, depthwise_forward, depthwise_backward};

}  // namespace wick::kernels

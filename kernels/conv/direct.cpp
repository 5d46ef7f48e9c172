// Grouped and dilated convolutions, straight from the input's pixels. A group's few channels wouldn't repay
// their unfolding, and much of a dilated window lies in the padding, which is skipped here.

#include <wick/kernels/conv/float_weight.h>
#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/taps.h>
#include <wick/kernels/runtime/constants.h>

namespace wick::kernels {
namespace {

/// The sizes of one group.
struct Group {
  explicit Group(const ConvShape& s)
      : channels(s.in_channels / s.groups),
        filters(s.out_channels / s.groups),
        taps(s.rows.size * s.columns.size),
        depth(channels * taps) {}

  int64_t channels, filters;
  int taps;
  int64_t depth;
};

/// The rows of a tile. It takes eight sums to hide the additions' latency.
template <int Vectors>
constexpr int kWindows = Vectors == 1 ? kMostTileRows : 6;

BandSizes direct_sizes(const ConvShape& s) {
  return {.tile = 1, .pixels = 96, .pixel_cost = s.out_channels + weight_size(s) / 8, .pads = false};
}

/// The filters in panels, each a dense [depth, its filters] matrix in the place of those filters' weights.
Buffer pack_filters(const ConvShape& s, const void* weight) {
  const Group g(s);
  const FloatWeight floats(s, weight, false);
  Buffer packed(weight_size(s) * sizeof(float), Device::cpu);
  for_each_share(s.groups, share_count(s.groups, g.filters * g.depth), [&](Share share) {
    with_vectors([&]<class V>() WICK_INLINE {
      for (int64_t group = share.begin; group < share.end; ++group) {
        for_each_panel<V>(g.filters, [&]<class U, int Vectors>(int64_t filter) WICK_INLINE {
          constexpr int width = Vectors * kLanes<U>;
          const int64_t first = (group * g.filters + filter) * g.depth;
          copy_matrix(g.depth, width, {floats.data() + first, 1, g.depth}, packed.data<float>() + first,
                      width);
        });
      }
    });
  });
  return packed;
}

/// One panel of filters, over some of its taps, for all of a band's windows.
struct PanelPass {
  TapTable<const float> inputs;
  int first_tap, end_tap;
  int64_t first_channel, channels;
  const float* weights;  ///< From the first tap on.
  float* output;
  int64_t pixels, output_stride;
  Prefetcher* prefetcher;

  template <class V, int Vectors>
  WICK_INLINE void run() const {
    constexpr int rows = kWindows<Vectors>;
    constexpr int width = Vectors * kLanes<V>;
    for (int64_t pixel = 0; pixel < pixels; pixel += rows) {
      prefetcher->advance(rows * width * channels * (end_tap - first_tap));
      SumTile<V, rows, Vectors> tile;
      for (int tap = first_tap; tap < end_tap; ++tap) {
        const float* x[rows];
        WICK_UNROLL for (int row = 0; row < rows; ++row) x[row] = inputs[tap][pixel + row];
        bool is_outside = true;
        WICK_UNROLL for (const float* each : x) is_outside = is_outside && each == inputs.padding;
        if (is_outside) continue;
        const float* w = weights + (tap - first_tap) * channels * width;
        int64_t c = first_channel;
        do {
          tile.add_products([&](int row, int) WICK_INLINE { return x[row][c]; }, w);
          w += width;
        } while (++c < first_channel + channels);
      }
      tile.store([&](int row) WICK_INLINE { return output + (pixel + row) * output_stride; }, pixels - pixel,
                 first_tap > 0);
    }
  }
};

void direct_forward(const Convolution& op) {
  const ConvShape& s = op.shape;
  const auto packed = Constants::derive(op.weight, {s.out_channels, filter_size(s), s.groups},
                                        [&] { return pack_filters(s, op.weight); });
  const Bands bands(op, direct_sizes(s));
  const TapTables tables(s, bands);
  bands.forward(op, [&](const Band& band) {
    band.prefetcher.spread_over(band.pixels * weight_size(s));
    with_vectors([=, &band, g = Group(s), inputs = tables.of_input(band),
                  weights = packed->data<float>()]<class V>() WICK_INLINE {
      // A pass takes as many taps as have their weights stay in L1.
      const auto taps = static_cast<int>(std::max<int64_t>(1, 288 / g.channels));
      for (int group = 0; group < s.groups; ++group) {
        for_each_panel<V>(g.filters, [&]<class U, int Vectors>(int64_t filter) WICK_INLINE {
          const int64_t first = group * g.filters + filter;
          for (int tap = 0; tap < g.taps; tap += taps) {
            PanelPass{inputs,
                      tap,
                      std::min(tap + taps, g.taps),
                      group * g.channels,
                      g.channels,
                      weights + first * g.depth + tap * g.channels * Vectors * kLanes<U>,
                      band.output + first,
                      band.pixels,
                      s.out_channels,
                      &band.prefetcher}
                .run<U, Vectors>();
          }
        });
      }
    });
  });
}

/// Calls `body.template operator()<U, Vectors>(tap, channel, gradients, offset)` for each panel of each
/// group's channels at each tap. The gradients are the group's in the band's first pixel, and the offset is
/// the panel's in the weight, in the group's first filter.
template <class Body>
void for_each_channel_panel(const ConvShape& shape, const Band& band, const Body& body) {
  with_vectors([=, g = Group(shape), groups = shape.groups, &band]<class V>() WICK_INLINE {
    for (int group = 0; group < groups; ++group) {
      for_each_panel<V>(g.channels, [&]<class U, int Vectors>(int64_t channel) WICK_INLINE {
        for (int tap = 0; tap < g.taps; ++tap) {
          band.prefetcher.advance(band.pixels * g.filters * Vectors * kLanes<U>);
          body.template operator()<U, Vectors>(tap, group * g.channels + channel,
                                               band.output_gradient + group * g.filters,
                                               group * g.filters * g.depth + tap * g.channels + channel);
        }
      });
    }
  });
}

void scatter_input_gradient(const ConvShape& s, const Band& band, TapTable<float> targets,
                            const float* weight) {
  const auto body = [=, g = Group(s), pixels = band.pixels,
                     stride = int64_t{s.out_channels}]<class V, int Vectors>(
                        int tap, int64_t channel, const float* dy, int64_t offset) WICK_INLINE {
    int64_t pixel = 0;
    const auto take = [&]<int Rows>() WICK_INLINE {
      for (; pixel + Rows <= pixels; pixel += Rows) {
        SumTile<V, Rows, Vectors> tile;
        int64_t f = 0;
        do {
          tile.add_products([&](int row, int) WICK_INLINE { return dy[(pixel + row) * stride + f]; },
                            weight + offset + f * g.depth);
        } while (++f < g.filters);
        tile.store([&](int row) WICK_INLINE { return targets[tap][pixel + row] + channel; }, Rows, true);
      }
    };
    take.template operator()<kWindows<Vectors>>();
    take.template operator()<1>();
  };
  for_each_channel_panel(s, band, body);
}

void sum_weight_gradient(const ConvShape& s, const Band& band, TapTable<const float> inputs, float* totals) {
  const auto body = [=, g = Group(s), pixels = band.pixels,
                     stride = int64_t{s.out_channels}]<class V, int Vectors>(
                        int tap, int64_t channel, const float* dy, int64_t offset) WICK_INLINE {
    int64_t f = 0;
    const auto take = [&]<int Rows>() WICK_INLINE {
      for (; f + Rows <= g.filters; f += Rows) {
        SumTile<V, Rows, Vectors> tile;
        int64_t pixel = 0;
        do {
          tile.add_products([&](int row, int) WICK_INLINE { return dy[pixel * stride + f + row]; },
                            inputs[tap][pixel] + channel);
        } while (++pixel < pixels);
        tile.store([&](int row) WICK_INLINE { return totals + offset + (f + row) * g.depth; }, Rows, true);
      }
    };
    if constexpr (Vectors == 1) take.template operator()<8>();
    take.template operator()<4>();
    take.template operator()<1>();
  };
  for_each_channel_panel(s, band, body);
}

void direct_backward(const ConvGradients& op, PixelSink& bias_sums) {
  const ConvShape& s = op.shape;
  if (s.groups == 1) return kUnfoldedConv.backward(op, bias_sums);  // Its products are blocked for the cache.
  const Bands bands(op, direct_sizes(s));
  const TapTables tables(s, bands);
  const FloatWeight weight(s, op.weight, false);
  const ShareSums sums(bands.shares(), op.weight_gradient != nullptr ? weight_size(s) : 0);
  const auto method = [&](const Band& band) {
    band.prefetcher.spread_over(band.pixels * weight_size(s) *
                                (band.wants_input_gradient + band.wants_weight_gradient));
    if (band.wants_weight_gradient) sum_weight_gradient(s, band, tables.of_input(band), sums[band.share]);
    if (band.wants_input_gradient)
      scatter_input_gradient(s, band, tables.of_input_gradient(band), weight.data());
  };
  bands.backward(op, bias_sums, method,
                 [&](int share, float* gradient) { std::copy_n(sums[share], weight_size(s), gradient); });
}

bool direct_takes(const ConvShape& s) {
  return s.groups > 1 || s.rows.dilation > 1 || s.columns.dilation > 1;
}

}  // namespace

const ConvMethod kDirectConv = {"direct", direct_takes, direct_forward, direct_backward};

}  // namespace wick::kernels

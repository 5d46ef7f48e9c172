// 3×3 convolutions with one filter for each channel. A vector of channels keeps its nine weights and its
// window in registers as it slides along a row, so each result costs three loads.

#include <array>

#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

constexpr int kTaps = 9;

template <class V>
using Taps = std::array<V, kTaps>;

struct Extent {
  int height, width;
};

/// Windows over the source's pixels, one for each of the target's.
struct Pass {
  const float* source;
  const float* target;
  Extent from, to;
  int batch, channels;

  /// Rows are swept in bands of enough pixels to pay for loading the weights.
  int band_height() const { return std::min(to.height, static_cast<int>(ceil_div(32, to.width))); }
  int64_t bands() const { return batch * ceil_div(to.height, band_height()); }
  int shares() const { return share_count(bands(), int64_t{band_height()} * to.width * channels); }

  /// For about the rows of the source or the target that a band is the first to touch.
  Prefetcher prefetcher(const float* images, Extent extent, int64_t band, int parts) const {
    const auto start = [&](int64_t index) {
      const int64_t rows = int64_t{batch} * extent.height;
      return images +
             std::min(index * rows / bands() + (images == source ? 1 : 0), rows) * extent.width * channels;
    };
    return {start(band), start(band + 1), parts};
  }
};

/// Calls `visit(window, offset in the target)` along a row, for one vector of channels. Windows are `Stride`
/// apart, over a source whose pixels are `Spread` apart with zeros between them.
template <class V, int Stride, int Spread, class Visit>
WICK_INLINE inline void slide(const Pass& s, int64_t image, int y, int channel, const Visit& visit) {
  static constexpr float zeros[kMostLanes] = {};
  const auto exists = [](int at, int extent) { return at >= 0 && at % Spread == 0 && at / Spread < extent; };
  const float* rows[3];
  int64_t steps[3];
  WICK_UNROLL for (int i = 0; i < 3; ++i) {
    const int row = y * Stride + i - 1;
    const bool inside = exists(row, s.from.height);
    rows[i] = inside ? s.source + (image * s.from.height + row / Spread) * s.from.width * s.channels + channel
                     : zeros;
    steps[i] = inside ? s.channels : 0;
  }
  Taps<V> window = {};
  const auto shift_in = [&](int column) WICK_INLINE {
    const bool inside = exists(column, s.from.width);
    WICK_UNROLL for (int i = 0; i < 3; ++i) {
      window[3 * i] = window[3 * i + 1];
      window[3 * i + 1] = window[3 * i + 2];
      window[3 * i + 2] = load_vector<V>(inside ? rows[i] + column / Spread * steps[i] : zeros);
    }
  };
  if (Stride == 1) shift_in(0);
  int64_t offset = (image * s.to.height + y) * s.to.width * s.channels + channel;
  for (int x = 0; x < s.to.width; ++x, offset += s.channels) {
    if (Stride == 2) shift_in(2 * x);
    shift_in(x * Stride + 1);
    visit(window, offset);
  }
}

/// Calls `body<V>(channel, share's index, for_each_window)` for each vector of channels in each band.
template <int Stride, int Spread, class Body>
void sweep(const Pass& pass, const Body& body) {
  for_each_share(pass.bands(), pass.shares(), [&](Share share) {
    with_vectors([=, s = pass]<class V>() WICK_INLINE {
      const int height = s.band_height();
      const int64_t per_image = s.bands() / s.batch;
      for (int64_t band = share.begin; band < share.end; ++band) {
        const int64_t image = band / per_image;
        const int top = static_cast<int>(band % per_image) * height;
        const int bottom = std::min(top + height, s.to.height);
        const int vectors = s.channels / kLanes<V>;
        Prefetcher next_source = s.prefetcher(s.source, s.from, band + 1, vectors);
        Prefetcher next_target = s.prefetcher(s.target, s.to, band + 1, vectors);
        for (int channel = 0; channel < s.channels; channel += kLanes<V>) {
          next_source.advance();
          next_target.advance();
          body.template operator()<V>(channel, share.index, [&](const auto& visit) WICK_INLINE {
            for (int y = top; y < bottom; ++y) slide<V, Stride, Spread>(s, image, y, channel, visit);
          });
        }
      }
    });
  });
}

Extent inputs(const ConvShape& s) { return {s.rows.input, s.columns.input}; }
Extent outputs(const ConvShape& s) { return {s.rows.output(), s.columns.output()}; }

/// Fills the target with its windows' weighted sums.
template <int Stride, int Spread>
void filter(const Pass& s, const float* weight, bool flipped, float* target) {
  const Buffer transposed(sizeof(float) * kTaps * s.channels, Device::cpu);
  auto* taps = transposed.data<float>();
  copy_matrix(kTaps, s.channels, {weight, 1, kTaps}, taps, s.channels);
  sweep<Stride, Spread>(
      s, [=, channels = s.channels]<class V>(int channel, int, const auto& for_each_window) WICK_INLINE {
        Taps<V> weights;
        WICK_UNROLL for (int i = 0; i < kTaps; ++i) weights[i] =
            load_vector<V>(taps + (flipped ? kTaps - 1 - i : i) * channels + channel);
        for_each_window([&](const Taps<V>& window, int64_t offset) WICK_INLINE {
          V sum = weights[0] * window[0];
          WICK_UNROLL for (int i = 1; i < kTaps; ++i) sum += weights[i] * window[i];
          store_vector(target + offset, sum);
        });
      });
}

void forward(const ConvForward& op) {
  const ConvShape& s = op.shape;
  const auto run = s.rows.stride == 1 ? filter<1, 1> : filter<2, 1>;
  run({floats(op.input), floats(op.output), inputs(s), outputs(s), s.batch, s.in_channels}, floats(op.weight),
      false, floats(op.output));
}

void input_gradient(const ConvInputGradient& op) {
  const ConvShape& s = op.shape;
  const auto run = s.rows.stride == 1 ? filter<1, 1> : filter<1, 2>;
  run({floats(op.output_gradient), floats(op.input_gradient), outputs(s), inputs(s), s.batch, s.in_channels},
      floats(op.weight), true, floats(op.input_gradient));
}

void weight_gradient(const ConvWeightGradient& op) {
  const ConvShape& s = op.shape;
  const Pass windows{floats(op.input), floats(op.output_gradient), inputs(s), outputs(s), s.batch,
                     s.in_channels};
  const ShareArrays totals(windows.shares(), weight_size(s));
  for (int share = 0; share < windows.shares(); ++share) totals.zero(share);
  const auto body = [&totals, dy = windows.target, channels = s.in_channels]<class V>(
                        int channel, int share, const auto& for_each_window) WICK_INLINE {
    Taps<V> sums = {};
    for_each_window([&](const Taps<V>& window, int64_t offset) WICK_INLINE {
      const V slope = load_vector<V>(dy + offset);
      WICK_UNROLL for (int i = 0; i < kTaps; ++i) sums[i] += slope * window[i];
    });
    float* total = totals[share] + channel;
    WICK_UNROLL for (int i = 0; i < kTaps; ++i, total += channels)
        store_vector(total, load_vector<V>(total) + sums[i]);
  };
  s.rows.stride == 1 ? sweep<1, 1>(windows, body) : sweep<2, 1>(windows, body);
  totals.sum_transposed_into(op.weight_gradient, s.in_channels, op.accumulate);
}

bool takes(const ConvShape& s) {
  const auto fits = [](const Window& w) {
    return w.size == 3 && w.stride <= 2 && w.padding == 1 && w.dilation == 1;
  };
  return s.dtype == DType::float32 && s.groups == s.in_channels && s.groups == s.out_channels &&
         s.groups % kMostLanes == 0 && fits(s.rows) && fits(s.columns) && s.rows.stride == s.columns.stride;
}

}  // namespace

const ConvMethod kDepthwiseConv = {"depthwise", takes, forward, input_gradient, weight_gradient};

}  // namespace wick::kernels

// A convolution without groups as matrix products. Unfolding gives each output pixel a row with the inputs
// under its window, in the order of a filter's weights. Threads unfold a block of pixels at a time, within
// their cache.

#include <wick/kernels/conv/bands.h>
#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/matmul/multiply.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

constexpr int64_t kMostPixels = 144;

/// Consecutive pixels of a band.
struct Block {
  int64_t first, pixels;
};

/// The sizes of the products, and the threads' memory for them.
struct Unfolder {
  template <class Operation>
  explicit Unfolder(const Operation& op)
      : s(op.shape),
        bands(op, {.tile = 1,
                   .pixels = 96,
                   .pixel_cost = s.out_channels + weight_size(s) / kMostLanes,
                   .reads_past_rows = true}) {}

  /// Calls `body(block)` all over a band.
  template <class Body>
  void for_each_block(const Band& band, const Body& body) const {
    const int64_t size = even_block(band.pixels, kMostPixels, kTileRows);
    for (int64_t first = 0; first < band.pixels; first += size)
      body(Block{first, std::min(size, band.pixels - first)});
  }

  /// Calls `move.template operator()<V>(unfolded, image, length)` for each stretch of a block's unfolded rows
  /// that is also a stretch of the strips' given rows, from left to right.
  template <class T, class Move>
  void for_each_stretch(const Band& band, const Block& block, T* const* Strip::* rows,
                        const Move& move) const {
    with_vectors([=, s = s, strips = band.strips, unfolded = matrices[band.share], pitch = pitch]<class V>()
                     WICK_INLINE {
                       const int joined = s.columns.dilation == 1 ? s.columns.size : 1;
                       const int64_t length = int64_t{joined} * s.in_channels;
                       const int64_t step = int64_t{s.columns.stride} * s.in_channels;
                       const int64_t width = s.columns.output();
                       for (int64_t done = 0; done < block.pixels;) {
                         const Strip& strip = strips[(block.first + done) / width];
                         const int64_t x = block.first + done - strip.first_pixel;
                         const int64_t count = std::min(width - x, block.pixels - done);
                         float* stretch = unfolded + done * pitch;
                         for (int i = 0; i < s.rows.size; ++i) {
                           for (int j = 0; j < s.columns.size; j += joined, stretch += length) {
                             T* image = (strip.*rows)[i * s.rows.dilation] + x * step +
                                        int64_t{j} * s.columns.dilation * s.in_channels;
                             for (int64_t k = 0; k < count; ++k)
                               move.template operator()<V>(stretch + k * pitch, image + k * step, length);
                           }
                         }
                         done += count;
                       }
                     });
  }

  /// Copies whole vectors. What goes beyond a stretch is overwritten by the next, or lies between the rows.
  Matrix unfold(const Band& band, const Block& block) const {
    for_each_stretch(band, block, &Strip::input,
                     []<class V>(float* to, const float* from, int64_t length) WICK_INLINE {
                       for (int64_t i = 0; i < length; i += kLanes<V>)
                         store_vector(to + i, load_vector<V>(from + i));
                     });
    return {matrices[band.share], pitch};
  }

  /// Adds the unfolded rows to the input's gradient.
  void fold(const Band& band, const Block& block) const {
    for_each_stretch(band, block, &Strip::input_gradient,
                     []<class V>(const float* from, float* to, int64_t length) WICK_INLINE {
                       for_each_vector<V>(length, [&]<class U>(int64_t i) WICK_INLINE {
                         store_vector(to + i, load_vector<U>(to + i) + load_vector<U>(from + i));
                       });
                     });
  }

  const ConvShape& s;
  Bands bands;
  int64_t depth = filter_size(s);
  int64_t pitch = odd_lines(depth + kMostLanes - 1);
  ShareArrays matrices{bands.shares(),
                       std::min(kMostPixels, bands.most_strips() * s.columns.output()) * pitch};
  ShareArrays scratch{bands.shares(), kGemmScratch};
};

void unfolded_forward(const Convolution& op) {
  const Unfolder u(op);
  const ConvShape& s = op.shape;
  const PackedFactor weights(u.depth, s.out_channels, {op.weight, 1, u.depth, s.dtype}, s.dtype);
  u.bands.forward(op, [&](const Band& band) {
    band.prefetcher.spread_over(band.pixels * weight_size(s));
    u.for_each_block(band, [&](const Block& block) {
      gemm({block.pixels,
            s.out_channels,
            u.depth,
            u.unfold(band, block),
            {},
            band.output + block.first * s.out_channels,
            s.out_channels,
            false,
            s.dtype,
            weights[0]},
           u.scratch[band.share], band.prefetcher);
    });
  });
}

void unfolded_backward(const ConvGradients& op, PixelSink& bias_sums) {
  const Unfolder u(op);
  const ConvShape& s = op.shape;
  const PackedFactor weights(s.out_channels, u.depth, {op.weight, u.depth, 1, s.dtype}, s.dtype,
                             op.input_gradient != nullptr);
  // These are of the gradient's transpose, whose rows are whole vectors even in a network's first layer.
  const ShareSums sums(u.bands.shares(), op.weight_gradient != nullptr ? weight_size(s) : 0);
  const auto method = [&](const Band& band) {
    band.prefetcher.spread_over(band.pixels * weight_size(s) *
                                (band.wants_input_gradient + band.wants_weight_gradient));
    u.for_each_block(band, [&](const Block& block) {
      const Matrix dy{band.output_gradient + block.first * s.out_channels, s.out_channels};
      if (band.wants_weight_gradient) {
        gemm({u.depth, s.out_channels, block.pixels, u.unfold(band, block).transposed(), dy, sums[band.share],
              s.out_channels, true, s.dtype},
             u.scratch[band.share], band.prefetcher);
      }
      if (!band.wants_input_gradient) return;
      gemm({block.pixels,
            u.depth,
            s.out_channels,
            dy,
            {},
            u.matrices[band.share],
            u.pitch,
            false,
            s.dtype,
            weights[0]},
           u.scratch[band.share], band.prefetcher);
      u.fold(band, block);
    });
  };
  u.bands.backward(op, bias_sums, method, [&](int share, float* gradient) {
    copy_matrix(s.out_channels, u.depth, {sums[share], 1, s.out_channels}, gradient, u.depth);
  });
}

bool unfolded_takes(const ConvShape& s) { return s.groups == 1; }

}  // namespace

const ConvMethod kUnfoldedConv = {"unfolded", unfolded_takes, unfolded_forward, unfolded_backward};

}  // namespace wick::kernels

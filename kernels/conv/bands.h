#pragma once

// The loop that the sliding convolutions share. Each thread moves down its part of the images in bands of a
// few rows. It keeps the input's rows, as padded floats, in a ring that stays in its cache, and adds up the
// input's gradient in another. So a method sees neither padding nor dtypes, nor the layers around the
// convolution.

#include <functional>
#include <span>

#include <wick/kernels/conv/cpu.h>

namespace wick::kernels {

/// Neighbouring rows of one output image, as many as a tile is high.
struct Strip {
  int rows;             ///< Fewer than that at the bottom of an image.
  int64_t first_pixel;  ///< Counted from the band's first.
  int top;  ///< The image's row at the top of the strip's windows, which is negative in the padding.
  /// Every row from there to their bottom, starting in the left padding if the bands have any.
  const float* const* input;
  float* const* input_gradient;  ///< The same rows, to be added to.
};

struct Band {
  int share;
  std::span<const Strip> strips;
  int64_t pixels;                ///< Of the output.
  float* output;                 ///< Dense; only forward.
  const float* output_gradient;  ///< Dense; only backward.
  bool wants_input_gradient, wants_weight_gradient;
  Prefetcher& prefetcher;  ///< Holds the memory that comes next, for the method to spread over its work.
};

struct BandSizes {
  int tile;                      ///< The side of the output's squares that the method computes at once.
  int64_t pixels;                ///< How many of the output's pixels a band should have.
  int64_t pixel_cost;            ///< About how many vector instructions each takes.
  bool reads_past_rows = false;  ///< By up to kMostLanes floats.
  bool pads =
      true;  ///< Otherwise rows have only the image's pixels, and are read where they lie if they can be.
};

class Bands {
 public:
  using Method = std::function<void(const Band&)>;

  Bands(const Convolution& op, const BandSizes& sizes) : Bands(op.shape, sizes, op.output.pools()) {}
  Bands(const ConvGradients& op, const BandSizes& sizes) : Bands(op.shape, sizes, false) {}

  int shares() const { return shares_; }
  /// The most strips in a band.
  int64_t most_strips() const { return band_units_ * unit_rows_ / sizes_.tile; }

  void forward(const Convolution& op, const Method& method) const;
  /// Each share ends by calling `finish(share, gradient)`, which writes its part of the weight's gradient.
  void backward(const ConvGradients& op, PixelSink& bias_sums, const Method& method,
                const std::function<void(int share, float* gradient)>& finish) const;

 private:
  class Worker;
  Bands(const ConvShape& shape, const BandSizes& sizes, bool pools);

  // Bands are made of units: runs of an image's output rows that are never parted. Units, like the input's
  // rows and the output's pixels, are numbered through the whole batch.
  int64_t first_pixel(int64_t unit) const;
  int64_t first_input_row(int64_t unit) const;
  int64_t end_input_row(int64_t unit) const;
  /// The input's pixels that the units [begin, end) are the first to read.
  Pixels new_input(int64_t begin, int64_t end) const;

  ConvShape s_;
  BandSizes sizes_;
  int unit_rows_;
  int64_t units_per_image_, units_, band_units_;
  int64_t padded_width_, row_pitch_, ring_rows_ = 1;
  int shares_;
};

}  // namespace wick::kernels

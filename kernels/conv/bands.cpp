#include <vector>

#include <wick/kernels/conv/bands.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {

/// One thread's rings. Each has a slot for every row that a band can span, and one more for all rows outside
/// the image.
class Bands::Worker {
 public:
  /// The input may be null, and so may the gradient's ring.
  Worker(const Bands& bands, const PixelSource* input, float* input_ring, float* gradient_ring)
      : b_(bands),
        s_(bands.s_),
        input_(input),
        input_ring_(input_ring),
        gradient_ring_(gradient_ring),
        margin_(b_.sizes_.pads ? int64_t{s_.columns.padding} * s_.in_channels : 0),
        row_size_(int64_t{s_.columns.input} * s_.in_channels),
        span_((b_.sizes_.tile - 1) * s_.rows.stride + s_.rows.span()),
        input_rows_(b_.most_strips() * span_),
        gradient_rows_(input_rows_.size()) {
    const bool is_padded = b_.padded_width_ > s_.columns.input || b_.sizes_.reads_past_rows;
    if (input != nullptr && !is_padded) stored_ = input->floats();
    for (float* ring : {input_ring, gradient_ring}) {
      if (ring != nullptr && b_.sizes_.pads) std::fill_n(outside(ring), b_.row_pitch_, 0.0F);
    }
    for (int64_t row = 0; input != nullptr && is_padded && row < b_.ring_rows_; ++row) {
      std::fill_n(slot(input_ring, row), margin_, 0.0F);
      std::fill(slot(input_ring, row) + margin_ + row_size_, slot(input_ring, row) + b_.row_pitch_, 0.0F);
    }
  }

  /// Makes the rows under some units ready. Successive calls must move down.
  std::span<const Strip> strips(int64_t begin, int64_t end, bool needs_input) {
    if (gradient_ring_ != nullptr) {
      const int64_t last = std::max(b_.end_input_row(end - 1), b_.first_input_row(end));
      for (zeroed_ = std::max(zeroed_, b_.first_input_row(begin)); zeroed_ < last; ++zeroed_)
        std::fill_n(slot(gradient_ring_, zeroed_), b_.row_pitch_, 0.0F);
    }
    strips_.clear();
    const int height = s_.rows.output();
    int64_t pixel = 0;
    for (int64_t unit = begin; unit < end; ++unit) {
      const int top = static_cast<int>(unit % b_.units_per_image_) * b_.unit_rows_;
      for (int y = top; y < std::min(top + b_.unit_rows_, height); y += b_.sizes_.tile) {
        const size_t first = strips_.size() * span_;
        find_rows(unit / b_.units_per_image_, s_.rows.source(y, 0), first, needs_input);
        strips_.push_back({std::min(b_.sizes_.tile, height - y), pixel, s_.rows.source(y, 0),
                           &input_rows_[first], &gradient_rows_[first]});
        pixel += int64_t{strips_.back().rows} * s_.columns.output();
      }
    }
    return strips_;
  }

  /// Hands the input's rows [begin, end), whose gradients must be complete, to the sink.
  void flush(int share, int64_t begin, int64_t end, PixelSink& sink) const {
    for (int64_t row = begin; row < end; ++row)
      sink.write(share, pixels_of(row), slot(gradient_ring_, row) + margin_);
  }

 private:
  float* slot(float* ring, int64_t row) const { return ring + row % b_.ring_rows_ * b_.row_pitch_; }
  float* outside(float* ring) const {
    return b_.sizes_.pads ? ring + b_.ring_rows_ * b_.row_pitch_ : nullptr;
  }
  Pixels pixels_of(int64_t row) const { return {row * s_.columns.input, (row + 1) * s_.columns.input}; }

  void find_rows(int64_t image, int top, size_t first, bool needs_input) {
    for (int i = 0; i < span_; ++i) {
      const bool inside = s_.rows.inside(top + i);
      const int64_t row = image * s_.rows.input + top + i;
      if (needs_input) input_rows_[first + i] = inside ? load(row) : outside(input_ring_);
      if (gradient_ring_ != nullptr)
        gradient_rows_[first + i] = inside ? slot(gradient_ring_, row) : outside(gradient_ring_);
    }
  }

  const float* load(int64_t row) {
    if (stored_ != nullptr) return stored_ + row * row_size_;
    float* padded = slot(input_ring_, row);
    if (row >= loaded_) input_->read(pixels_of(row), padded + margin_);
    loaded_ = std::max(loaded_, row + 1);
    return padded;
  }

  const Bands& b_;
  const ConvShape& s_;
  const PixelSource* input_;
  const float* stored_ = nullptr;  ///< The input, if its rows serve as they are.
  float *input_ring_, *gradient_ring_;
  int64_t margin_, row_size_;
  int span_;
  int64_t loaded_ = 0, zeroed_ = 0;  ///< The rows before these have entered the rings.
  std::vector<Strip> strips_;
  std::vector<const float*> input_rows_;
  std::vector<float*> gradient_rows_;
};

Bands::Bands(const ConvShape& shape, const BandSizes& sizes, bool pools)
    : s_(shape),
      sizes_(sizes),
      unit_rows_(std::max(sizes.tile, pools ? 2 : 1)),
      units_per_image_(ceil_div(shape.rows.output(), unit_rows_)),
      units_(shape.batch * units_per_image_) {
  const int64_t width = round_up(s_.columns.output(), sizes.tile);
  const int64_t unit_pixels = unit_rows_ * width;
  shares_ = share_count(units_, unit_pixels * sizes.pixel_cost);
  band_units_ =
      std::clamp<int64_t>((sizes.pixels + unit_pixels / 2) / unit_pixels, 1, ceil_div(units_, shares_));
  padded_width_ = std::max<int64_t>(s_.columns.input + 2 * s_.columns.padding,
                                    (width - 1) * s_.columns.stride + s_.columns.span());
  if (!sizes.pads) padded_width_ = s_.columns.input;
  row_pitch_ = odd_lines(padded_width_ * s_.in_channels + kMostLanes);
  for (int64_t unit = 0; unit < units_per_image_; ++unit) {
    const int64_t end = std::max(end_input_row(unit + band_units_ - 1), first_input_row(unit + band_units_));
    ring_rows_ = std::max(ring_rows_, end - first_input_row(unit));
  }
}

int64_t Bands::first_pixel(int64_t unit) const {
  return (unit / units_per_image_ * s_.rows.output() + unit % units_per_image_ * unit_rows_) *
         s_.columns.output();
}

int64_t Bands::first_input_row(int64_t unit) const {
  const int top = s_.rows.source(static_cast<int>(unit % units_per_image_) * unit_rows_, 0);
  return unit / units_per_image_ * s_.rows.input + std::clamp(top, 0, s_.rows.input);
}

int64_t Bands::end_input_row(int64_t unit) const {
  const int last = static_cast<int>(unit % units_per_image_ + 1) * unit_rows_ - 1;
  const int bottom = s_.rows.source(last, s_.rows.size - 1) + 1;
  return unit / units_per_image_ * s_.rows.input + std::clamp(bottom, 0, s_.rows.input);
}

Pixels Bands::new_input(int64_t begin, int64_t end) const {
  const int64_t first = std::max(end_input_row(begin - 1), first_input_row(begin));
  return {first * s_.columns.input, std::max(first, end_input_row(end - 1)) * s_.columns.input};
}

void Bands::forward(const Convolution& op, const Method& method) const {
  const bool in_place = op.output.floats() != nullptr;
  const bool needs_ring = sizes_.pads || op.input.floats() == nullptr;
  const ShareArrays rings(shares_, needs_ring ? (ring_rows_ + 1) * row_pitch_ : 0);
  const ShareArrays outputs(shares_,
                            in_place ? 0 : band_units_ * unit_rows_ * s_.columns.output() * s_.out_channels);
  for_each_share(units_, shares_, [&](Share share) {
    Worker worker(*this, &op.input, rings[share.index], nullptr);
    for (int64_t begin = share.begin; begin < share.end; begin += band_units_) {
      const int64_t end = std::min(begin + band_units_, share.end);
      const int64_t next_end = std::min(end + band_units_, share.end);
      const Pixels pixels{first_pixel(begin), first_pixel(end)};
      Prefetcher prefetcher;
      op.output.will_write(in_place ? Pixels{pixels.end, first_pixel(next_end)} : pixels, prefetcher);
      op.input.will_read(new_input(end, next_end), prefetcher);

      float* output = op.output.place(pixels, outputs[share.index]);
      method({share.index, worker.strips(begin, end, true), pixels.count(), output, nullptr, false, false,
              prefetcher});
      op.output.write(share.index, pixels, output);
    }
  });
}

void Bands::backward(const ConvGradients& op, PixelSink& bias_sums, const Method& method,
                     const std::function<void(int, float*)>& finish) const {
  const bool wants_input = op.input_gradient != nullptr;
  const bool wants_weight = op.weight_gradient != nullptr;
  const int64_t ring_size = (ring_rows_ + 1) * row_pitch_;
  const ShareArrays input_rings(shares_, wants_weight ? ring_size : 0);
  const ShareArrays gradient_rings(shares_, wants_input ? ring_size : 0);
  const ShareArrays output_gradients(shares_,
                                     band_units_ * unit_rows_ * s_.columns.output() * s_.out_channels);
  const ShareArrays weight_gradients(shares_, wants_weight ? weight_size(s_) : 0);
  for_each_share(units_, shares_, [&](Share share) {
    Worker worker(*this, wants_weight ? op.input : nullptr, input_rings[share.index],
                  gradient_rings[share.index]);
    // A share owns the input's rows from its first unit's top. The units before it that reach those rows are
    // computed again, only for their part of the input's gradient.
    int64_t begin = share.begin;
    while (wants_input && begin > 0 && end_input_row(begin - 1) > first_input_row(share.begin)) --begin;
    for (int64_t end = 0; begin < share.end; begin = end) {
      const bool is_own = begin >= share.begin;
      end = std::min(begin + band_units_, is_own ? share.end : share.begin);
      const int64_t next_end = std::min(end + band_units_, share.end);
      const Pixels pixels{first_pixel(begin), first_pixel(end)};
      const int64_t first_row = first_input_row(begin);
      const int64_t end_row = first_input_row(end);
      Prefetcher prefetcher;
      if (wants_input)
        op.input_gradient->will_write({first_row * s_.columns.input, end_row * s_.columns.input}, prefetcher);
      op.output_gradient.will_read({pixels.end, first_pixel(next_end)}, prefetcher);
      if (wants_weight) op.input->will_read(new_input(end, next_end), prefetcher);

      const float* gradient = op.output_gradient.view(pixels, output_gradients[share.index]);
      if (is_own) bias_sums.write(share.index, pixels, gradient);
      method({share.index, worker.strips(begin, end, wants_weight && is_own), pixels.count(), nullptr,
              gradient, wants_input, wants_weight && is_own, prefetcher});
      if (wants_input && is_own) worker.flush(share.index, first_row, end_row, *op.input_gradient);
    }
    if (wants_weight) finish(share.index, weight_gradients[share.index]);
  });
  if (wants_weight) weight_gradients.sum_into(op.weight_gradient, op.accumulate);
}

}  // namespace wick::kernels

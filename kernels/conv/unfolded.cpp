// Any convolution as matrix products. Unfolding gives each output pixel a row with the inputs under its
// window, in the order of a filter's weights. Threads unfold a block of pixels at a time, within their cache.

#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

constexpr int64_t kBlockPixels = 96;

/// Consecutive output pixels of one group.
struct Block {
  int64_t first, pixels;
  int group;
};

/// Calls `visit(offset in the rows, offset in the images)` for each tap of a block's windows that is not in
/// the padding.
template <class Visit>
void for_each_tap(const ConvShape& s, const Block& block, const Visit& visit) {
  const int64_t channels = s.in_channels / s.groups;
  const int width = s.columns.output();
  const int height = s.rows.output();
  int64_t offset = 0;
  for (int64_t pixel = block.first; pixel < block.first + block.pixels; ++pixel) {
    const int64_t image = pixel / width / height;
    for (int i = 0; i < s.rows.size; ++i) {
      const int row = s.rows.source(static_cast<int>(pixel / width % height), i);
      for (int j = 0; j < s.columns.size; ++j, offset += channels) {
        const int column = s.columns.source(static_cast<int>(pixel % width), j);
        if (!s.rows.inside(row) || !s.columns.inside(column)) continue;
        visit(offset, ((image * s.rows.input + row) * s.columns.input + column) * s.in_channels +
                          block.group * channels);
      }
    }
  }
}

Matrix unfold(const ConvShape& s, const Block& block, const float* images, float* rows) {
  const int channels = s.in_channels / s.groups;
  std::fill_n(rows, block.pixels * filter_size(s), 0.0F);
  for_each_tap(s, block, [=](int64_t to, int64_t from) { std::copy_n(images + from, channels, rows + to); });
  return {rows, filter_size(s)};
}

/// Adds unfolded rows to the images.
void fold(const ConvShape& s, const Block& block, const float* rows, float* images) {
  const int channels = s.in_channels / s.groups;
  for_each_tap(s, block, [=](int64_t from, int64_t to) {
    for (int c = 0; c < channels; ++c) images[to + c] += rows[from + c];
  });
}

/// The sizes of one group's products, and the threads' memory for them.
struct Work {
  const ConvShape& s;
  int64_t run;  ///< Threads get whole runs of this many pixels.
  int64_t filters = s.out_channels / s.groups;
  int64_t depth = filter_size(s);
  int shares = share_count(output_pixels(s) / run, run*(s.out_channels + weight_size(s) / kMostLanes));
  ShareArrays rows{shares, kBlockPixels* depth};
  ShareArrays scratch{shares,
                      gemm_scratch(std::max(filters, depth), std::max({filters, depth, kBlockPixels}))};

  int64_t output_offset(const Block& block) const {
    return block.first * s.out_channels + block.group * filters;
  }

  /// Calls `body(block, share's index)`.
  template <class Body>
  void for_each_block(const Body& body) const {
    for_each_share(output_pixels(s) / run, shares, [&](Share share) {
      for (int64_t first = share.begin * run; first < share.end * run; first += kBlockPixels) {
        for (int group = 0; group < s.groups; ++group)
          body(Block{first, std::min(kBlockPixels, share.end * run - first), group}, share.index);
      }
    });
  }
};

void forward(const ConvForward& op) {
  const Work w{op.shape, 1};
  const int all_filters = w.s.out_channels;
  const Buffer transposed(weight_size(w.s) * sizeof(float), Device::cpu);
  copy_matrix(w.depth, all_filters, {floats(op.weight), 1, w.depth}, transposed.data<float>(), all_filters);
  w.for_each_block([&](const Block& block, int share) {
    gemm({block.pixels,
          w.filters,
          w.depth,
          unfold(w.s, block, floats(op.input), w.rows[share]),
          {transposed.data<float>() + block.group * w.filters, all_filters},
          floats(op.output) + w.output_offset(block),
          all_filters},
         w.scratch[share]);
  });
}

void input_gradient(const ConvInputGradient& op) {
  const Work w{op.shape, output_pixels(op.shape) / op.shape.batch};  // Windows overlap within an image.
  std::fill_n(floats(op.input_gradient), input_size(w.s), 0.0F);
  w.for_each_block([&](const Block& block, int share) {
    gemm({block.pixels,
          w.depth,
          w.filters,
          {floats(op.output_gradient) + w.output_offset(block), w.s.out_channels},
          {floats(op.weight) + block.group * w.filters * w.depth, w.depth},
          w.rows[share],
          w.depth},
         w.scratch[share]);
    fold(w.s, block, w.rows[share], floats(op.input_gradient));
  });
}

/// Sums the gradient's transpose, whose rows are whole vectors even in a network's first layer.
void weight_gradient(const ConvWeightGradient& op) {
  const Work w{op.shape, 1};
  const int all_filters = w.s.out_channels;
  const ShareArrays sums(w.shares, weight_size(w.s));
  for (int share = 0; share < w.shares; ++share) sums.zero(share);
  w.for_each_block([&](const Block& block, int share) {
    gemm({w.depth,
          w.filters,
          block.pixels,
          unfold(w.s, block, floats(op.input), w.rows[share]).transposed(),
          {floats(op.output_gradient) + w.output_offset(block), all_filters},
          sums[share] + block.group * w.filters,
          all_filters,
          true},
         w.scratch[share]);
  });
  sums.sum_transposed_into(op.weight_gradient, all_filters, op.accumulate);
}

bool takes(const ConvShape& s) { return s.dtype == DType::float32; }

}  // namespace

const ConvMethod kUnfoldedConv = {"unfolded", takes, forward, input_gradient, weight_gradient};

}  // namespace wick::kernels

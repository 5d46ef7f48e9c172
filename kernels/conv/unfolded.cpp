// Any convolution as matrix products. Unfolding gives each output pixel a row with the inputs under its
// window, in the order of a filter's weights.

#include <algorithm>

#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

/// Calls `visit(offset in the rows, offset in the images)` for each tap of an image's windows that is not
/// in the padding.
template <class Visit>
void for_each_tap(const ConvShape& s, const Visit& visit) {
  int64_t tap = 0;
  for (int y = 0; y < s.rows.output(); ++y) {
    for (int x = 0; x < s.columns.output(); ++x) {
      for (int i = 0; i < s.rows.size; ++i) {
        for (int j = 0; j < s.columns.size; ++j, ++tap) {
          const int row = s.rows.source(y, i);
          const int column = s.columns.source(x, j);
          if (!s.rows.inside(row) || !s.columns.inside(column)) continue;
          visit(tap * (s.in_channels / s.groups), (int64_t{row} * s.columns.input + column) * s.in_channels);
        }
      }
    }
  }
}

/// One image's and one group's part of a convolution.
struct Part {
  int64_t pixels, filters, depth;
  int64_t input, weight, output;  ///< Offsets.
  float* rows;
};

template <class Body>
void for_each_part(const ConvShape& s, const Body& body) {
  const int64_t pixels = output_pixels(s) / s.batch;
  const int64_t filters = s.out_channels / s.groups;
  const Buffer rows(pixels * filter_size(s) * sizeof(float), Device::cpu);
  for (int64_t image = 0; image < s.batch; ++image) {
    for (int64_t group = 0; group < s.groups; ++group) {
      body(Part{pixels, filters, filter_size(s),
                image * (input_size(s) / s.batch) + group * (s.in_channels / s.groups),
                group * filters * filter_size(s), image * pixels * s.out_channels + group * filters,
                rows.data<float>()});
    }
  }
}

const float* floats(const void* data) { return static_cast<const float*>(data); }

Matrix unfold(const ConvShape& s, const Part& p, const void* input) {
  std::fill_n(p.rows, p.pixels * p.depth, 0.0F);
  for_each_tap(s, [&](int64_t to, int64_t from) {
    std::copy_n(floats(input) + p.input + from, s.in_channels / s.groups, p.rows + to);
  });
  return {p.rows, p.depth};
}

void forward(const ConvForward& op) {
  const ConvShape& s = op.shape;
  for_each_part(s, [&](const Part& p) {
    gemm({p.pixels,
          p.filters,
          p.depth,
          unfold(s, p, op.input),
          {floats(op.weight) + p.weight, 1, p.depth},
          static_cast<float*>(op.output) + p.output,
          s.out_channels});
  });
}

void input_gradient(const ConvInputGradient& op) {
  const ConvShape& s = op.shape;
  auto* dx = static_cast<float*>(op.input_gradient);
  std::fill_n(dx, input_size(s), 0.0F);
  for_each_part(s, [&](const Part& p) {
    gemm({p.pixels,
          p.depth,
          p.filters,
          {floats(op.output_gradient) + p.output, s.out_channels},
          {floats(op.weight) + p.weight, p.depth},
          p.rows,
          p.depth});
    for_each_tap(s, [&](int64_t from, int64_t to) {
      for (int c = 0; c < s.in_channels / s.groups; ++c) dx[p.input + to + c] += p.rows[from + c];
    });
  });
}

void weight_gradient(const ConvWeightGradient& op) {
  const ConvShape& s = op.shape;
  if (!op.accumulate) std::fill_n(op.weight_gradient, weight_size(s), 0.0F);
  for_each_part(s, [&](const Part& p) {
    gemm({p.filters,
          p.depth,
          p.pixels,
          {floats(op.output_gradient) + p.output, 1, s.out_channels},
          unfold(s, p, op.input),
          op.weight_gradient + p.weight,
          p.depth,
          true});
  });
}

bool takes(const ConvShape& shape) { return shape.dtype == DType::float32; }

}  // namespace

const ConvMethod kUnfoldedConv = {"unfolded", takes, forward, input_gradient, weight_gradient};

}  // namespace wick::kernels

// With channels last, a 1×1 convolution is one matrix product in each direction.

#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/matmul/gemm.h>

namespace wick::kernels {
namespace {

bool takes(const ConvShape& s) {
  const auto is_point = [](const Window& w) { return w.size == 1 && w.stride == 1 && w.padding == 0; };
  return s.dtype == DType::float32 && s.groups == 1 && is_point(s.rows) && is_point(s.columns);
}

void forward(const ConvForward& op) {
  const ConvShape& s = op.shape;
  gemm({output_pixels(s),
        s.out_channels,
        s.in_channels,
        {floats(op.input), s.in_channels},
        {floats(op.weight), 1, s.in_channels},
        floats(op.output),
        s.out_channels});
}

void input_gradient(const ConvInputGradient& op) {
  const ConvShape& s = op.shape;
  gemm({output_pixels(s),
        s.in_channels,
        s.out_channels,
        {floats(op.output_gradient), s.out_channels},
        {floats(op.weight), s.in_channels},
        floats(op.input_gradient),
        s.in_channels});
}

void weight_gradient(const ConvWeightGradient& op) {
  const ConvShape& s = op.shape;
  gemm({s.out_channels,
        s.in_channels,
        output_pixels(s),
        {floats(op.output_gradient), 1, s.out_channels},
        {floats(op.input), s.in_channels},
        op.weight_gradient,
        s.in_channels,
        op.accumulate});
}

}  // namespace

const ConvMethod kPointwiseConv = {"pointwise", takes, forward, input_gradient, weight_gradient};

}  // namespace wick::kernels

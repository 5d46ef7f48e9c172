#include <wick/config.h>
#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/matmul/widen.h>

namespace wick::kernels {
namespace {

const ConvMethod* method_for(const ConvShape& shape) {
  for (const ConvMethod* method : conv_methods()) {
    if (method->takes(shape)) return method;
  }
  return nullptr;
}

ConvShape in_float32(ConvShape shape) {
  shape.dtype = DType::float32;
  return shape;
}

}  // namespace

std::span<const ConvMethod* const> conv_methods() {
  static constexpr const ConvMethod* methods[] = {
      &kWinogradConv, &kPointwiseConv, &kDepthwiseConv,
#if WICK_HAS_ONEDNN
      &kOneDnnConv,
#endif
      &kUnfoldedConv,
  };
  return methods;
}

void ConvForward::cpu() const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cpu);
  if (const ConvMethod* method = method_for(shape)) return method->forward(*this);
  const Widened x(input, shape.dtype, input_size(shape));
  const Widened w(weight, shape.dtype, weight_size(shape));
  compute_widened(output, shape.dtype, output_size(shape), false,
                  [&](float* y) { ConvForward{in_float32(shape), x.data(), w.data(), y}.cpu(); });
}

void ConvInputGradient::cpu() const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cpu);
  if (const ConvMethod* method = method_for(shape)) return method->input_gradient(*this);
  const Widened dy(output_gradient, shape.dtype, output_size(shape));
  const Widened w(weight, shape.dtype, weight_size(shape));
  compute_widened(input_gradient, shape.dtype, input_size(shape), false,
                  [&](float* dx) { ConvInputGradient{in_float32(shape), dy.data(), w.data(), dx}.cpu(); });
}

void ConvWeightGradient::cpu() const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cpu);
  if (const ConvMethod* method = method_for(shape)) return method->weight_gradient(*this);
  const Widened x(input, shape.dtype, input_size(shape));
  const Widened dy(output_gradient, shape.dtype, output_size(shape));
  ConvWeightGradient{in_float32(shape), x.data(), dy.data(), weight_gradient, accumulate}.cpu();
}

}  // namespace wick::kernels

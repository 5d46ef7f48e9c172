#include <algorithm>
#include <vector>

#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>

namespace wick::kernels {
namespace {

const ConvMethod& method_for(const ConvShape& shape) {
  return **std::ranges::find_if(conv_methods(),
                                [&](const ConvMethod* method) { return method->takes(shape); });
}

/// Adds to a tensor.
class AddingSink final : public StoredSink {
 public:
  AddingSink(DType dtype, void* data, int64_t channel_count)
      : StoredSink(dtype, data, channel_count), so_far_(dtype, data, channel_count) {}

  void write(int share, Pixels pixels, const float* values) override {
    std::vector<float> sums(pixels.count() * channels);
    so_far_.read(pixels, sums.data());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += values[i];
    StoredSink::write(share, pixels, sums.data());
  }
  float* floats() const override { return nullptr; }

 private:
  StoredSource so_far_;
};

}  // namespace

std::span<const ConvMethod* const> conv_methods() {
  static constexpr const ConvMethod* methods[] = {&kWinogradConv, &kPointwiseConv, &kDepthwiseConv,
                                                  &kDirectConv, &kUnfoldedConv};
  return methods;
}

void Convolution::run() const {
  method_for(shape).forward(*this);
  output.finish();
}

void ConvGradients::run() const {
  ChannelSums bias_sums(shape.out_channels, bias_gradient);
  method_for(shape).backward(*this, bias_sums);
  bias_sums.finish();
  if (input_gradient != nullptr) input_gradient->finish();
}

void ConvForward::cpu() const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cpu);
  StoredSink y(shape.dtype, output, shape.out_channels);
  Convolution{shape, StoredSource(shape.dtype, input, shape.in_channels), weight, y}.run();
}

void ConvInputGradient::cpu() const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cpu);
  const StoredSource dy(shape.dtype, output_gradient, shape.out_channels);
  StoredSink overwriting(shape.dtype, input_gradient, shape.in_channels);
  AddingSink adding(shape.dtype, input_gradient, shape.in_channels);
  PixelSink* dx = accumulate ? &adding : &overwriting;
  ConvGradients{.shape = shape, .output_gradient = dy, .weight = weight, .input_gradient = dx}.run();
}

void ConvWeightGradient::cpu() const {
  if (is_empty(shape)) return sum_nothing(*this, Device::cpu);
  const StoredSource x(shape.dtype, input, shape.in_channels);
  const StoredSource dy(shape.dtype, output_gradient, shape.out_channels);
  ConvGradients{shape, dy, &x, nullptr, nullptr, weight_gradient, accumulate}.run();
}

}  // namespace wick::kernels

#pragma once

#include <span>

#include <wick/kernels/conv/cpu.h>

namespace wick::kernels {

/// One way to convolve on the CPU. It leaves the sinks for its caller to finish.
struct ConvMethod {
  const char* name;
  /// Whether it takes a shape. No shape is empty.
  bool (*takes)(const ConvShape&);
  void (*forward)(const Convolution&);
  /// Shows each pixel of the output's gradient once to `bias_sums`.
  void (*backward)(const ConvGradients&, PixelSink& bias_sums);
};

extern const ConvMethod kWinogradConv;   ///< Takes most 3×3 windows that move a pixel at a time.
extern const ConvMethod kPointwiseConv;  ///< Takes 1×1 windows that do.
extern const ConvMethod kDepthwiseConv;  ///< Takes one filter for each channel.
extern const ConvMethod kDirectConv;     ///< Takes groups and dilation.
extern const ConvMethod kUnfoldedConv;   ///< Takes any shape without groups.

/// A convolution goes to the first of these that takes it.
///
/// To add a method, list it in cpu.cpp. tests/kernels/conv_test.cpp then checks it against float64 on every
/// shape that it takes.
///
/// Winograd stays in float32, where it is both faster and more exact than with AVX-512's bfloat16 dot
/// product. The others use that instruction only on AMD's CPUs, since on Intel's it is slower than
/// multiplying floats.
std::span<const ConvMethod* const> conv_methods();

}  // namespace wick::kernels

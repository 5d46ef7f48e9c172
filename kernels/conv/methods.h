#pragma once

#include <span>

#include <wick/kernels/conv/conv.h>

namespace wick::kernels {

/// One way to convolve on the CPU.
struct ConvMethod {
  const char* name;
  /// Whether it takes a shape, dtype included. No shape is empty.
  bool (*takes)(const ConvShape&);
  void (*forward)(const ConvForward&);
  void (*input_gradient)(const ConvInputGradient&);
  void (*weight_gradient)(const ConvWeightGradient&);
};

extern const ConvMethod kWinogradConv;
extern const ConvMethod kPointwiseConv;
extern const ConvMethod kDepthwiseConv;
extern const ConvMethod kOneDnnConv;
extern const ConvMethod kUnfoldedConv;  ///< Takes any shape in float32.

/// This build's methods. A convolution goes to the first that takes it, or else is widened to float32.
std::span<const ConvMethod* const> conv_methods();

inline const float* floats(const void* data) { return static_cast<const float*>(data); }
inline float* floats(void* data) { return static_cast<float*>(data); }

}  // namespace wick::kernels

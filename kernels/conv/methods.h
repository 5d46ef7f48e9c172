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

extern const ConvMethod kOneDnnConv;
extern const ConvMethod kUnfoldedConv;  ///< Takes any shape in float32.

/// This build's methods. A convolution goes to the first that takes it, or else is widened to float32.
std::span<const ConvMethod* const> conv_methods();

}  // namespace wick::kernels

#pragma once

#include <wick/kernels/runtime/window.h>

namespace wick::kernels {

/// The coordinates [begin, end) along one axis.
struct Span {
  int begin, end;
};

/// The part of the image that a window without dilation covers at a position.
WICK_HOST_DEVICE Span covered(const Window& window, int position) {
  const int begin = window.source(position, 0);
  const int end = begin + window.size;
  return {begin < 0 ? 0 : begin, end > window.input ? window.input : end};
}

/// The positions, of the window's `outputs`, at which it covers a coordinate.
WICK_HOST_DEVICE Span covering(const Window& window, int outputs, int coordinate) {
  const int padded = coordinate + window.padding;
  const int end = padded / window.stride + 1;
  return {padded < window.size ? 0 : (padded - window.size) / window.stride + 1,
          end > outputs ? outputs : end};
}

}  // namespace wick::kernels

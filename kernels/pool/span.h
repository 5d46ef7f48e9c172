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
  const int last = padded / window.stride;
  // How far back a window may start. It is less than a stride unless windows overlap, which saves a division.
  const int reach = window.size - 1 - (padded - last * window.stride);
  const int first = reach < 0 ? last + 1 : (reach < window.stride ? last : last - reach / window.stride);
  return {first < 0 ? 0 : first, last < outputs ? last + 1 : outputs};
}

}  // namespace wick::kernels

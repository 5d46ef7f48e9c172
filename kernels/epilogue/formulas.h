#pragma once

#include <wick/kernels/activation/formulas.h>
#include <wick/kernels/epilogue/epilogue.h>
#include <wick/kernels/pool/span.h>

namespace wick::kernels {

/// Calls `body(input_row, tap)` for the taps of an output pixel's window that lie inside the image, in order.
template <class Body>
WICK_HOST_DEVICE void for_each_tap(const Pooling& pool, Pixel output, Body body) {
  const int top = pool.rows.source(output.y, 0);
  const int left = pool.columns.source(output.x, 0);
  const Span down = covered(pool.rows, output.y);
  const Span across = covered(pool.columns, output.x);
  for (int y = down.begin; y < down.end; ++y) {
    for (int x = across.begin; x < across.end; ++x) {
      body(Pixel{output.image, y, x}.row(pool.rows.input, pool.columns.input),
           (y - top) * pool.columns.size + x - left);
    }
  }
}

/// The number that a pixel's tap has in an output's window.
WICK_HOST_DEVICE int tap_number(const Pooling& pool, Pixel input, int y, int x) {
  return (input.y - pool.rows.source(y, 0)) * pool.columns.size + input.x - pool.columns.source(x, 0);
}

/// Whether a tap takes over from the best before it. NaN does; an equal value doesn't.
WICK_HOST_DEVICE bool wins(float value, float best) { return value > best || value != value; }

/// An output's route, given the winning tap, the activation's input and dropout's factor.
WICK_HOST_DEVICE int route(int tap, const Curve<false>& curve, float x, float factor) {
  return curve.chain(factor, x) == 0 ? Pooling::kBlocked : tap;
}

}  // namespace wick::kernels

#pragma once

#include <utility>

#include <wick/core/ops/elementwise.h>

namespace wick::nn {

/// The place and the weight of one of the four pixels, numbered from 0, that a cubic mixes at a coordinate.
inline std::pair<Element, Element> cubic_tap(Input coordinate, Input tap) {
  constexpr double a = -0.75;  // PyTorch's slope of the kernel at a distance of 1.
  const Element place = floor(coordinate) + (tap - 1);
  const Element d = where(tap < 2, coordinate - place, place - coordinate);
  const Element inner = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Element outer = a * (d - 1) * (d - 2) * (d - 2);
  return {place, where((tap == 0) + (tap == 3), outer, inner)};
}

}  // namespace wick::nn

// The pixels that an interpolation mixes along one axis.
#pragma once

#include <utility>
#include <vector>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/resize.h>

namespace wick::nn {

inline const char* name_of(Interpolation mode) {
  return mode == Interpolation::bicubic ? "bicubic"
                                        : (mode == Interpolation::bilinear ? "bilinear" : "nearest");
}

inline int count_taps(Interpolation mode) {
  return mode == Interpolation::bicubic ? 4 : (mode == Interpolation::bilinear ? 2 : 1);
}

// These give the place and the weight of one of the pixels around a coordinate, which are numbered from 0.

inline std::pair<Element, Element> linear_tap(Input coordinate, Input tap) {
  const Element fraction = coordinate - floor(coordinate);
  return {floor(coordinate) + tap, where(tap, fraction, 1 - fraction)};
}

inline std::pair<Element, Element> cubic_tap(Input coordinate, Input tap) {
  constexpr double a = -0.75;  // PyTorch's slope of the kernel at a distance of 1.
  const Element place = floor(coordinate) + (tap - 1);
  const Element d = where(tap < 2, coordinate - place, place - coordinate);
  const Element inner = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Element outer = a * (d - 1) * (d - 2) * (d - 2);
  return {place, where((tap == 0) + (tap == 3), outer, inner)};
}

// These give the place of one of the pixels that interpolate() reads for its output `i`, and then any weight.
// `scale` is the input's elements for each of the output's, and `last` is the input's last place.

inline Element nearest_resampling(Input i, Input scale, Input last) {
  return minimum(floor(i * scale), last);
}

inline std::vector<Element> linear_resampling(Input i, Input tap, Input scale, Input centre, Input last) {
  const auto [place, weight] = linear_tap(minimum(maximum(scale * (i + centre) - centre, 0), last), tap);
  return {minimum(place, last), weight};
}

inline std::vector<Element> cubic_resampling(Input i, Input tap, Input scale, Input centre, Input last) {
  const auto [place, weight] = cubic_tap(scale * (i + centre) - centre, tap);
  return {minimum(maximum(place, 0), last), weight};
}

}  // namespace wick::nn

// Tensors that are made from nothing but their elements' places.
#pragma once

#include <wick/kernels/dropout/dropout.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/math.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// start, start + step, ..., computed in float64 and stored as float32 or int64.
struct Sequence {
  static constexpr const char* name = "sequence";
  DType dtype;
  int64_t count;
  double start, step;
  void* output;

  WICK_HOST_DEVICE void write(int64_t index) const {
    const double value = start + step * static_cast<double>(index);
    if (dtype == DType::float32) {
      static_cast<float*>(output)[index] = static_cast<float>(value);
    } else {
      static_cast<int64_t*>(output)[index] = static_cast<int64_t>(value);
    }
  }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Dense float32 noise that is counted as dropout's masks are. One draw serves a group of four elements of a
/// sample.
struct Noise {
  static constexpr const char* name = "noise";
  static constexpr int kGroup = 4;

  int64_t samples;
  DropoutMask counts;  ///< Only its sample's size, its counts and its ranks are used.
  bool normal;         ///< Otherwise it is uniform,
  int bits;            ///< and a multiple of 2^-bits, so that no narrower dtype rounds it up to 1.
  float* output;

  WICK_HOST_DEVICE int64_t groups() const { return ceil_div(counts.sample_size, kGroup); }

  /// The counts must be resolved.
  template <bool Normal>
  WICK_HOST_DEVICE void draw_group(int64_t sample, uint32_t group, float* values) const {
    const Words drawn =
        draw(counts.seed.offset, Purpose::noise, counts.call.offset, counts.global_row(sample), group);
    const float unit = 1 / static_cast<float>(1 << bits);
    const auto uniform = [&](uint32_t word) {
      return static_cast<float>(static_cast<int>(word >> (32 - bits))) * unit;
    };
    const auto pair = [&](uint32_t first, uint32_t second, float* to) {
      to[0] = uniform(first);
      to[1] = uniform(second);
      if constexpr (Normal) {  // Box and Muller's method.
        const float radius = sqrtf(-2 * logarithm(1 - to[0]));
        to[0] = radius * sine_of_half_turns(2 * to[1] + 0.5F);
        to[1] = radius * sine_of_half_turns(2 * to[1]);
      }
    };
    pair(drawn.x, drawn.y, values);
    pair(drawn.z, drawn.w, values + 2);
  }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels

#pragma once

#include <wick/kernels/dropout/dropout.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {

/// The factors of N elements from `index` on. N divides both the index and the sample's size, so they share a
/// draw. The mask must be resolved.
template <int N>
__device__ Pack<float, N> dropout_factors(const DropoutMask& mask, int64_t index) {
  Pack<float, N> factors;
  for (int i = 0; i < N; ++i) factors[i] = mask.scale;
  if (!mask.on()) return factors;

  const int64_t sample = index / mask.sample_size;
  const int64_t place = index - sample * mask.sample_size;
  const Words words = mask.bits(sample, static_cast<uint32_t>(place / DropoutMask::kGroup));
  const uint64_t low = uint64_t{words.y} << 32 | words.x;
  const uint64_t high = uint64_t{words.w} << 32 | words.z;
  for (int i = 0; i < N; ++i) {
    // Shifts rather than an array, whose changing index would move it from registers to memory.
    const auto within = static_cast<unsigned>(place + i) % DropoutMask::kGroup;
    factors[i] = mask.factor(static_cast<uint16_t>((within < 4 ? low : high) >> (16 * (within % 4))));
  }
  return factors;
}

}  // namespace wick::kernels

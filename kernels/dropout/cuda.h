#pragma once

#include <wick/kernels/dropout/dropout.h>
#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {

/// The factors of N elements from a place in a sample on. N divides the place, so they share a draw. The mask
/// must be resolved, and on.
template <int N, class Unsigned>
__device__ Pack<float, N> dropout_factors_at(const DropoutMask& mask, int64_t sample, Unsigned place) {
  constexpr unsigned group = DropoutMask::kGroup;
  const Words words = mask.bits(sample, static_cast<uint32_t>(place / group));
  // Selects rather than an array, whose changing index would move it from registers to memory.
  const unsigned first = static_cast<unsigned>(place) % group / N * N;
  Pack<float, N> factors;
  for (unsigned i = 0; i < N; ++i) {
    const unsigned within = first | i;
    const uint32_t word =
        (within & 4) == 0 ? ((within & 2) == 0 ? words.x : words.y) : ((within & 2) == 0 ? words.z : words.w);
    factors[i] = mask.factor(static_cast<uint16_t>(word >> (within & 1) * 16));
  }
  return factors;
}

/// The same from an index in the whole tensor on. N divides both the index and the sample's size.
template <int N, class Index>
__device__ Pack<float, N> dropout_factors(const DropoutMask& mask, const Divisor<Index>& sample_size,
                                          Index index) {
  const Index sample = index / sample_size;
  return dropout_factors_at<N>(
      mask, sample, static_cast<std::make_unsigned_t<Index>>(index - sample * sample_size.value()));
}

}  // namespace wick::kernels

// Philox in vectors, with one draw in each 64-bit lane. Its products are of the lanes' low halves, which x86
// and ARM have an instruction for that compilers don't find.

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <wick/kernels/dropout/cpu.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

using Longs2 = uint64_t __attribute__((vector_size(16)));
using Longs4 = uint64_t __attribute__((vector_size(32)));
using Longs8 = uint64_t __attribute__((vector_size(64)));

template <class Longs>
WICK_INLINE inline void multiply_low_halves(Longs& words, uint32_t factor) {
  words = (words & 0xffffffffU) * factor;
}

#ifdef __x86_64__
[[gnu::target(WICK_AVX2)]] inline void multiply_low_halves(Longs4& words, uint32_t factor) {
  words = reinterpret_cast<Longs4>(
      _mm256_mul_epu32(reinterpret_cast<__m256i>(words), _mm256_set1_epi64x(factor)));
}
#ifndef WICK_EMULATE_AVX512
[[gnu::target(WICK_AVX512)]] inline void multiply_low_halves(Longs8& words, uint32_t factor) {
  words = reinterpret_cast<Longs8>(
      _mm512_maskz_mul_epu32(0xff, reinterpret_cast<__m512i>(words), _mm512_set1_epi64(factor)));
}
#endif
#elif defined(__aarch64__)
WICK_INLINE inline void multiply_low_halves(Longs2& words, uint32_t factor) {
  words = vmull_n_u32(vmovn_u64(words), factor);
}
#endif

/// A word of twice the draws. Each round waits for the one before, and the second vector fills that wait.
template <class Longs>
struct TwoVectors {
  Longs first, second;

  WICK_INLINE TwoVectors operator+(uint32_t term) const { return {first + term, second + term}; }
  WICK_INLINE TwoVectors operator>>(int bits) const { return {first >> bits, second >> bits}; }
  WICK_INLINE TwoVectors operator^(uint32_t key) const { return {first ^ key, second ^ key}; }
  WICK_INLINE TwoVectors operator^(const TwoVectors& other) const {
    return {first ^ other.first, second ^ other.second};
  }
};

struct LaneProducts {
  template <class Longs>
  WICK_INLINE TwoVectors<Longs> operator()(TwoVectors<Longs> words, uint32_t factor) const {
    multiply_low_halves(words.first, factor);
    multiply_low_halves(words.second, factor);
    return words;
  }
};

/// Writes each lane's 128 bits, one lane after another.
template <class Longs>
WICK_INLINE inline void store_draws(const WordsOf<Longs>& words, uint16_t* to) {
  const Longs low = words.y << 32 | (words.x & 0xffffffffU);
  const Longs high = words.w << 32 | (words.z & 0xffffffffU);
  const Longs first = interleave<0>(low, high);
  const Longs second = interleave<1>(low, high);
  std::memcpy(to, &first, sizeof(Longs));
  std::memcpy(to + sizeof(Longs) / sizeof(*to), &second, sizeof(Longs));
}

}  // namespace

void DropoutFactors::fill(int64_t sample, int64_t place, int length, float* factors) const {
  with_vectors([=, mask = mask_]<class V>() WICK_INLINE {
    using Longs =
        std::conditional_t<kLanes<V> == 16, Longs8, std::conditional_t<kLanes<V> == 8, Longs4, Longs2>>;
    constexpr int lanes = kLanes<V> / 2;
    constexpr int group = DropoutMask::kGroup;
    const auto skipped = static_cast<int>(place % group);
    TwoVectors<Longs> groups{};
    WICK_UNROLL for (int lane = 0; lane < lanes; ++lane) groups.first[lane] = place / group + lane;
    groups.second = groups.first + lanes;

    alignas(64) uint16_t drawn[kRun + 2 * group * lanes];
    for (int done = 0; done < skipped + length; done += 2 * group * lanes, groups = groups + 2 * lanes) {
      const auto [x, y, z, w] = mask.bits<LaneProducts>(sample, groups);
      store_draws<Longs>({x.first, y.first, z.first, w.first}, drawn + done);
      store_draws<Longs>({x.second, y.second, z.second, w.second}, drawn + done + int64_t{group} * lanes);
    }
    WICK_INDEPENDENT
    for (int i = 0; i < length; ++i) factors[i] = mask.factor(drawn[skipped + i]);
  });
}

}  // namespace wick::kernels

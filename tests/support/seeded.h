#pragma once

// Test inputs that depend on nothing but their arguments. `seeded` in results.py gives the same values.

#include <cstdint>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::test {

/// The `index`th output of SplitMix64 (Steele et al., 2014), in a sequence of the seed's own.
constexpr uint64_t seeded_bits(uint32_t seed, uint32_t index) {
  uint64_t bits = ((uint64_t{seed} << 32 | index) + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
  return bits ^ bits >> 31;
}

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

/// Values that float32 holds exactly, spread evenly from `low` to `high`.
inline std::vector<double> seeded_values(int64_t count, uint32_t seed, double low = -1, double high = 1) {
  std::vector<double> values(count);
  uint32_t index = 0;
  for (double& value : values) {
    const double unit = static_cast<double>(seeded_bits(seed, index++) >> 40) * 0x1p-24;
    value = static_cast<float>(low + (high - low) * unit);
  }
  return values;
}

/// A tensor of seeded values from -1 to 1, in logical order.
inline Tensor seeded(const Shape& shape, uint32_t seed, const TensorOptions& options = {}) {
  return Tensor::from(seeded_values(element_count(shape), seed), shape, options);
}

}  // namespace wick::test

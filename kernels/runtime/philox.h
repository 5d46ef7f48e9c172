#pragma once

#include <cstdint>

#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels {

/// 128 bits: a counter going in, or random bits coming out.
struct Words {
  uint32_t x, y, z, w;
};

/// What random bits are for. It fills the top bits of a counter, so that no two purposes share a draw.
enum class Purpose : uint8_t { dropout, augmentation };

/// Philox4x32-10 (Salmon et al., 2011): random bits as a pure function of a counter and a seed.
WICK_HOST_DEVICE Words philox(Words words, uint64_t seed) {
  auto low_key = static_cast<uint32_t>(seed);
  auto high_key = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53U} * words.x;
    const uint64_t second = uint64_t{0xCD9E8D57U} * words.z;
    words = {static_cast<uint32_t>(second >> 32) ^ words.y ^ low_key, static_cast<uint32_t>(second),
             static_cast<uint32_t>(first >> 32) ^ words.w ^ high_key, static_cast<uint32_t>(first)};
    low_key += 0x9E3779B9U;
    high_key += 0xBB67AE85U;
  }
  return words;
}

/// The bits for one part of one sample in one round: a dropout call, or an epoch.
WICK_HOST_DEVICE Words draw(uint64_t seed, Purpose purpose, uint64_t round, uint32_t sample, uint32_t part) {
  const uint32_t top = static_cast<uint32_t>(purpose) << 24 | static_cast<uint32_t>(round >> 32);
  return philox({part, sample, static_cast<uint32_t>(round), top}, seed);
}

}  // namespace wick::kernels

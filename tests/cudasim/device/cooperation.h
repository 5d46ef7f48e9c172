#pragma once

// The calls through which a kernel's thread meets the simulator, and the other threads of its block.

#include <vector_types.h>

#include <cstdint>

// One thread runs at a time, so these are plain variables.
// NOLINTBEGIN(readability-identifier-naming)
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
constexpr int warpSize = 32;
// NOLINTEND(readability-identifier-naming)

namespace cudasim {

/// As a default argument, the place of the call.
struct Site {
  // NOLINTNEXTLINE(google-explicit-constructor): `= {}` needs it to be implicit.
  Site(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}
  const char* file;
  int line;
};

/// Waits for all threads of the block, and gives the number that voted true.
int meet_block(bool vote, Site site);

struct Exchanged {
  uint64_t value;   ///< Poison if the source took no part.
  unsigned ballot;  ///< The lanes whose value wasn't zero.
};

/// Waits for the lanes of `mask`, and gives the value that the lane `source` brought.
Exchanged meet_warp(unsigned mask, uint64_t value, int source, Site site);

int lane();

void* dynamic_shared_memory();

}  // namespace cudasim

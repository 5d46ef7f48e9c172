#pragma once

#include <functional>
#include <numeric>

#include <wick/tests/cudasim/device/cooperation.h>
#include <wick/tests/cudasim/machine/machine.h>

namespace cudasim {

constexpr unsigned kMostThreads = 1024;

inline uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

inline uint3 coordinates(uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

/// Visits 0 to count - 1 once each, from a seeded start with a seeded stride.
class Shuffled {
 public:
  explicit Shuffled(uint64_t count = 1)
      : count_(count), at_(machine().random() % count), stride_(machine().random() % count) {
    while (std::gcd(stride_, count_) != 1) ++stride_;
  }

  uint64_t next() {
    at_ += stride_;
    if (at_ >= count_) at_ -= count_;
    return at_;
  }

 private:
  uint64_t count_;
  uint64_t at_;
  uint64_t stride_;
};

void set_block_size(dim3 size);

/// Runs every thread of the block `blockIdx` to its end.
void run_block(const std::function<void()>& thread);

}  // namespace cudasim

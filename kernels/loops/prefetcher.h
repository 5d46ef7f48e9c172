#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels {

constexpr int kLineBytes = 64;
constexpr int kLineFloats = kLineBytes / sizeof(float);

/// At least so many floats, as an odd number of cache lines. Rows at such a distance spread over all the sets
/// of a cache.
constexpr int64_t odd_lines(int64_t floats) { return round_up(floats, kLineFloats) | kLineFloats; }

/// Asks for a cache line, as far as L2. The address needn't be valid.
inline void prefetch(const void* memory, int64_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(memory) + offset), 0, 2);
}

/// The same for a line that will be written. If another core has a copy, a plain prefetch would leave the
/// store to wait for a second exchange with that core.
inline void prefetch_to_write(const void* memory, int64_t offset = 0) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(memory) + offset;
#ifdef __x86_64__
  asm volatile("prefetchw (%0)"
               :
               : "r"(address));  // Compilers emit it only for a named CPU; none faults on it.
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1, 2);
#endif
}

enum class Access : uint8_t { read, write };

/// Draws the memory that a thread will need next into its cache, a little at a time while it computes.
/// Without that, a kernel would wait for memory and compute in turns.
class Prefetcher {
 public:
  /// Queues a range. Beyond what a cache could keep, it is ignored.
  void add(const void* memory, int64_t bytes, Access access = Access::read) {
    bytes = std::min(bytes, kMostBytes - queued_bytes_);
    if (memory == nullptr || bytes <= 0 || count_ == ranges_.size()) return;
    ranges_[count_++] = {memory, bytes, access};
    queued_bytes_ += bytes;
  }

  /// Spreads the ranges over so much work, in any unit.
  void spread_over(int64_t work) {
    bytes_per_work_ = static_cast<float>(queued_bytes_) / static_cast<float>(std::max<int64_t>(work, 1));
  }

  /// Reports a part of that work.
  void advance(int64_t work) {
    if (current_ == count_) return;
    const auto [memory, bytes, access] = ranges_[current_];
    const auto step = static_cast<int64_t>(bytes_per_work_ * static_cast<float>(work)) + 1;
    due_ = std::min(bytes, due_ + step);
    int64_t done = done_;
    for (; access == Access::write && done < due_; done += kLineBytes) prefetch_to_write(memory, done);
    for (; done < due_; done += kLineBytes) prefetch(memory, done);
    done_ = done;
    if (done < bytes) return;
    ++current_;
    done_ = due_ = 0;
  }

 private:
  static constexpr int64_t kMostBytes = 2 << 20;

  struct Range {
    const void* memory;
    int64_t bytes;
    Access access;
  };

  std::array<Range, 6> ranges_{};
  size_t count_ = 0, current_ = 0;
  int64_t queued_bytes_ = 0;
  float bytes_per_work_ = 0;
  int64_t done_ = 0, due_ = 0;  ///< In the current range.
};

}  // namespace wick::kernels

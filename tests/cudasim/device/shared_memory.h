#pragma once

#include <optional>
#include <span>
#include <vector>

namespace cudasim {

/// The shared memory of one launch. Every block finds it full of NaN.
class SharedMemory {
 public:
  explicit SharedMemory(size_t dynamic_bytes);
  ~SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  /// Poisons what a block has left behind.
  void discard();

 private:
  std::span<char> dynamic_;
  std::optional<std::vector<std::span<char>>> in_use_;
};

}  // namespace cudasim

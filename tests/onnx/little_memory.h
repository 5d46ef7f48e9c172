#pragma once

#include <wick/kernels/runtime/device.h>

namespace wick::test {

/// For a scope, a random model that asks for large tensors runs out of memory, and so ends quickly.
struct LittleMemory {
  LittleMemory() { set_memory_limit(Device::cpu, size_t{64} << 20); }
  ~LittleMemory() { set_memory_limit(Device::cpu); }
  LittleMemory(const LittleMemory&) = delete;
  LittleMemory& operator=(const LittleMemory&) = delete;
};

}  // namespace wick::test

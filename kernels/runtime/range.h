#pragma once

#include <wick/kernels/runtime/device.h>

namespace wick {

class RangeListener;

/// Names a scope for the profiler. `device` is where the scope's work runs.
class Range {
 public:
  explicit Range(const char* name, Device device = Device::cpu);
  ~Range();
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

 private:
  RangeListener* listener_;
};

}  // namespace wick

#pragma once

#include <wick/kernels/runtime/device.h>

namespace wick {

/// Receives the ranges of the thread that it was set for.
class RangeListener {
 public:
  virtual ~RangeListener() = default;
  virtual void begin(const char* name, Device device) = 0;
  virtual void end() noexcept = 0;
};

/// Sets the calling thread's listener, or removes it with null.
void set_range_listener(RangeListener* listener);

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

#pragma once

#include <memory>

#include <wick/dist/communicator.h>

namespace wick::trainer {

/// The ranks that run an app, and the hardware that this one was given.
struct Job {
  std::shared_ptr<dist::Communicator> ranks;
  Device device = Device::cpu;
  int gpu = -1;  ///< Among the visible ones.
  DType precision = DType::float32;

  /// Whether this is the rank that prints and writes.
  bool leads() const { return ranks->rank() == 0; }
};

}  // namespace wick::trainer

#pragma once

#include <vector>

#include <wick/kernels/runtime/device.h>

namespace wick::test {

/// The CPU, and CUDA where a GPU or the simulator is present.
inline const std::vector<Device>& devices() {
  static const auto present =
      cuda_available() ? std::vector{Device::cpu, Device::cuda} : std::vector{Device::cpu};
  return present;
}

}  // namespace wick::test

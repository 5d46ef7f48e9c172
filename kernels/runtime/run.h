#pragma once

#include <wick/config.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/range.h>

namespace wick::kernels {

/// Runs an operation: at once on the CPU, or queued on the compute stream.
///
/// An operation is a struct of pointers, sizes and options, with a `name`, a `cpu()` and a `cuda(stream)`.
/// It trusts its arguments, accepts any size including 0, and needs only its elements' own alignment.
template <class Operation>
void run(Device device, const Operation& operation) {
  const Range range(Operation::name, device);
  if (device == Device::cpu) {
    operation.cpu();
  } else {
    [[maybe_unused]] const Stream& stream = context().stream();  // Throws in a build without CUDA.
    if constexpr (WICK_HAS_CUDA) operation.cuda(stream);
  }
}

}  // namespace wick::kernels

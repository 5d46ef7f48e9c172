#pragma once

// The simulator's twin of kernels/runtime/launch.h, which it hides on the include path of .cu files.

#include <wick/kernels/runtime/cuda_check.h>
#include <wick/kernels/runtime/device.h>
#include <wick/kernels/runtime/host_device.h>
#include <wick/tests/cudasim/device/intrinsics.h>
#include <wick/tests/cudasim/device/kernel.h>

namespace wick::kernels {

// It is static so that each .cu file's copy gives that file's name.
template <class... Parameters>
static void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                   cudaStream_t stream, std::type_identity_t<Parameters>... arguments) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): for a pointer, its own size is what counts.
  static_assert((sizeof(Parameters) + ... + 0) <= 32764, "CUDA takes at most 32,764 bytes of arguments");
  cudasim::Launch request{reinterpret_cast<const void*>(kernel), __BASE_FILE__, grid, block, shared_bytes,
                          [=] { kernel(arguments...); }};
  (cudasim::collect_words(arguments, request.words), ...);
  check_cuda(cudasim::launch_kernel(std::move(request), stream), "cudaLaunchKernel");
}

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(cudasim::dynamic_shared_memory());
}

}  // namespace wick::kernels

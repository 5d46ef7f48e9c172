#pragma once

// Starting a kernel, and its dynamic shared memory. These are the only two things in a .cu file that an
// ordinary C++ compiler can't be taught, so the simulator replaces this header and no other. It is
// installed for users' own kernels, and no other public header includes it.

#include <cuda_runtime.h>

#include <type_traits>

#include <wick/kernels/runtime/cuda_check.h>
#include <wick/kernels/runtime/device.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels {

/// Queues a kernel, and throws if CUDA refuses it. The grid must not be empty.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
            std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)..., nullptr};
  check_cuda(
      cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, block, addresses, shared_bytes, stream),
      "cudaLaunchKernel");
}

/// The block's `shared_bytes` of shared memory, aligned to 16 bytes.
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
}

}  // namespace wick::kernels

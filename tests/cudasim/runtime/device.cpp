#include <cstdio>
#include <utility>

#include <wick/tests/cudasim/runtime/stream.h>

namespace cudasim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

void require_device(int device) {
  require(device >= 0 && device < machine().devices, cudaErrorInvalidDevice, "invalid device ordinal");
}

}  // namespace

cudaError_t runtime_call(const std::function<void()>& body) {
  const auto status = answer<cudaError_t>([&] {
    require(machine().devices > 0, cudaErrorNoDevice, "no CUDA-capable device is detected");
    body();
  });
  if (status != cudaSuccess) last_error = status;
  return status;
}

}  // namespace cudasim

using namespace cudasim;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorString(cudaError_t status) { return explain(status); }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call([&] { *count = machine().devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call([&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call([&] {
    require_device(device);
    current_device() = device;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int device) {
  return runtime_call([&] {
    require_device(device);
    const Architecture& architecture = machine().architecture;
    *gpu = {};
    std::snprintf(gpu->name, sizeof(gpu->name), "simulated sm_%d", architecture.capability);
    gpu->major = architecture.capability / 10;
    gpu->minor = architecture.capability % 10;
    gpu->multiProcessorCount = architecture.multiprocessors;
    gpu->maxThreadsPerMultiProcessor = architecture.threads_per_multiprocessor;
    gpu->maxBlocksPerMultiProcessor = architecture.blocks_per_multiprocessor;
    gpu->sharedMemPerBlock = kDefaultSharedBytes;
    gpu->sharedMemPerBlockOptin = architecture.shared_bytes_by_opt_in;
    gpu->l2CacheSize = architecture.l2_bytes;
    gpu->totalGlobalMem = kDeviceBytes;
    gpu->warpSize = 32;
    gpu->maxThreadsPerBlock = 1024;
    gpu->pciBusID = device;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  return runtime_call([&] {
    if (lowest != nullptr) *lowest = 0;
    if (highest != nullptr) *highest = -5;
  });
}

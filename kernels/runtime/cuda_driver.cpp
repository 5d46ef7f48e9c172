#include <algorithm>

#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/cuda_check.h>
#include <wick/kernels/runtime/driver.h>
#include <wick/kernels/runtime/modules.h>

namespace wick {
namespace {

/// Drops a failure that has been dealt with, so that the host program's own checks don't find it.
void forget(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

/// Allows allocating and freeing while this thread captures. Neither is recorded, and neither needs to
/// be: a graph keeps the memory that it uses.
class RelaxedCapture {
 public:
  RelaxedCapture() { forget(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~RelaxedCapture() { forget(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

void* allocate_with(cudaError_t (*allocate)(void**, size_t), const char* call, size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = allocate(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    forget(status);
    return nullptr;
  }
  check_cuda(status, call);
  return memory;
}

class CudaDriver final : public Driver {
 public:
  int count_devices(std::string& reason) override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) return count;
    forget(status);
    int version = 0;
    forget(cudaDriverGetVersion(&version));
    if (version == 0) {
      reason = "no NVIDIA driver is installed";
    } else {
      reason = status == cudaSuccess ? "no GPU is visible" : cudaGetErrorString(status);
    }
    return 0;
  }

  int current_device() override {
    int index = 0;
    check_cuda(cudaGetDevice(&index), "cudaGetDevice");
    return index;
  }

  void set_device(int index) override { check_cuda(cudaSetDevice(index), "cudaSetDevice"); }

  GpuInfo describe(int index) override {
    cudaDeviceProp gpu{};
    check_cuda(cudaGetDeviceProperties(&gpu, index), "cudaGetDeviceProperties");
    std::string uuid;
    for (const char byte : gpu.uuid.bytes) uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    return {.name = gpu.name,
            .capability = 10 * gpu.major + gpu.minor,
            .multiprocessors = gpu.multiProcessorCount,
            .memory_bytes = gpu.totalGlobalMem,
            .l2_bytes = static_cast<size_t>(gpu.l2CacheSize),
            .uuid = uuid};
  }

  void* allocate(size_t bytes) override {
    const RelaxedCapture relaxed;
    return allocate_with(cudaMalloc, "cudaMalloc", bytes);
  }

  void release(void* memory) noexcept override {
    const RelaxedCapture relaxed;
    forget(cudaFree(memory));
  }

  void* allocate_pinned(size_t bytes) override {
    return allocate_with(cudaMallocHost, "cudaMallocHost", bytes);
  }

  void release_pinned(void* memory) noexcept override { forget(cudaFreeHost(memory)); }

  void copy(void* to, const void* from, size_t bytes, cudaStream_t stream) override {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
  }

  void zero(void* memory, size_t bytes, cudaStream_t stream) override {
    check_cuda(cudaMemsetAsync(memory, 0, bytes, stream), "cudaMemsetAsync");
  }

  cudaStream_t create_stream(Priority priority) override {
    int lowest = 0;
    int highest = 0;
    check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "cudaDeviceGetStreamPriorityRange");
    const int levels[] = {lowest, std::max(lowest - 1, highest),
                          highest};  // Higher ones are smaller numbers.
    cudaStream_t stream = nullptr;
    check_cuda(
        cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, levels[static_cast<int>(priority)]),
        "cudaStreamCreateWithPriority");
    return stream;
  }

  void destroy(cudaStream_t stream) noexcept override { forget(cudaStreamDestroy(stream)); }

  void synchronize(cudaStream_t stream) override {
    check_cuda(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }

  void wait(cudaStream_t stream, cudaEvent_t event) override {
    check_cuda(cudaStreamWaitEvent(stream, event, 0), "cudaStreamWaitEvent");
  }

  cudaEvent_t create_event(bool timed) override {
    cudaEvent_t event = nullptr;
    check_cuda(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
               "cudaEventCreateWithFlags");
    return event;
  }

  void destroy(cudaEvent_t event) noexcept override { forget(cudaEventDestroy(event)); }

  void record(cudaEvent_t event, cudaStream_t stream) override {
    check_cuda(cudaEventRecord(event, stream), "cudaEventRecord");
  }

  bool done(cudaEvent_t event) override {
    const cudaError_t status = cudaEventQuery(event);
    if (status != cudaErrorNotReady) check_cuda(status, "cudaEventQuery");
    forget(status);
    return status == cudaSuccess;
  }

  double seconds_between(cudaEvent_t start, cudaEvent_t end) override {
    check_cuda(cudaEventSynchronize(end), "cudaEventSynchronize");
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start, end), "cudaEventElapsedTime");
    return milliseconds * 1e-3;
  }

  void begin_capture(cudaStream_t stream) override {
    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  }

  cudaGraphExec_t end_capture(cudaStream_t stream) override {
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamEndCapture(stream, &graph), "cudaStreamEndCapture");
    cudaGraphExec_t executable = nullptr;
    // Without the flag, all nodes would run at the priority of the stream that launches the graph.
    const cudaError_t status =
        cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagUseNodePriority);
    forget(cudaGraphDestroy(graph));
    check_cuda(status, "cudaGraphInstantiate");
    return executable;
  }

  void abandon_capture(cudaStream_t stream) noexcept override {
    cudaGraph_t graph = nullptr;
    forget(cudaStreamEndCapture(stream, &graph));
    if (graph != nullptr) forget(cudaGraphDestroy(graph));
  }

  void launch(cudaGraphExec_t graph, cudaStream_t stream) override {
    check_cuda(cudaGraphLaunch(graph, stream), "cudaGraphLaunch");
  }

  void destroy(cudaGraphExec_t graph) noexcept override { forget(cudaGraphExecDestroy(graph)); }

  size_t free_bytes() override {
    const RelaxedCapture relaxed;
    size_t free = 0;
    size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  void synchronize_all() override { check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }
};

}  // namespace

void check_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  forget(status);
  fail("{}: {}", call, cudaGetErrorString(status));
}

const void* load_kernel([[maybe_unused]] const void* cubin, [[maybe_unused]] const char* name) {
#if CUDART_VERSION >= 12080
  int version = 0;
  check_cuda(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  check(version >= 12030, "a driver older than CUDA 12.3 can't load a kernel during a capture");
  const RelaxedCapture relaxed;
  cudaLibrary_t library = nullptr;
  check_cuda(cudaLibraryLoadData(&library, cubin, nullptr, nullptr, 0, nullptr, nullptr, 0),
             "cudaLibraryLoadData");
  cudaKernel_t kernel = nullptr;
  check_cuda(cudaLibraryGetKernel(&kernel, library, name), "cudaLibraryGetKernel");
  // This puts the code on the GPU, which CUDA would otherwise leave to the first launch.
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, static_cast<const void*>(kernel)), "cudaFuncGetAttributes");
  return kernel;
#else
  fail("loading a kernel needs a build with CUDA 12.8 or later");
#endif
}

Driver& driver() {
  // Never destroyed, since tensors with static storage release their memory through it.
  static auto* const instance = new CudaDriver;
  return *instance;
}

}  // namespace wick

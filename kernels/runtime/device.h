#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

struct CUstream_st;  // What a cudaStream_t points to.

namespace wick {

/// Where a tensor lives. `cuda` is the one GPU of the calling thread: see set_cuda_device().
enum class Device : uint8_t { cpu, cuda };

constexpr const char* to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

/// A GPU's description.
struct GpuInfo {
  std::string name;
  int capability = 0;  ///< 90 for sm_90.
  int multiprocessors = 0;
  size_t memory_bytes = 0;
  size_t l2_bytes = 0;
  std::string uuid{};  ///< In hexadecimal. Unlike a GPU's index, it is the same in every process.
};

/// Why CUDA can't be used, such as a missing driver. Empty when it can.
std::string cuda_unavailable_reason();
inline bool cuda_available() { return cuda_unavailable_reason().empty(); }

/// The number of visible GPUs; 0 when CUDA can't be used.
int cuda_device_count();

/// Chooses the calling thread's GPU, which is otherwise CUDA's current one. Throws once the thread has
/// used another.
///
/// A program that changes CUDA's current device must change it back before it calls wick.
void set_cuda_device(int index);

/// Describes the calling thread's GPU.
const GpuInfo& gpu_info();

/// The stream on which the calling thread's GPU work is queued, as a cudaStream_t. Work that the program
/// queues there is in order with wick's.
///
/// wick's own stream doesn't wait for the legacy default stream. Operations that wait to be fused reach it at
/// this call, so call it before you record an event there.
CUstream_st* cuda_stream();

/// For a scope, queues the calling thread's GPU work on a stream of the program's, which must outlive the
/// guard. wick's work stays in order across both ends of the scope, and the host waits at neither.
///
/// Backward also uses a second stream, for which this one waits before backward() returns. Don't call wick
/// while you capture the stream yourself; a CapturedStep does that, and owns its graph's memory.
class CudaStreamGuard {
 public:
  /// The stream is of the thread's GPU. Null is the legacy default stream.
  explicit CudaStreamGuard(CUstream_st* stream);
  ~CudaStreamGuard();
  CudaStreamGuard(const CudaStreamGuard&) = delete;
  CudaStreamGuard& operator=(const CudaStreamGuard&) = delete;

 private:
  CUstream_st* previous_;
};

/// Waits for the calling thread's work on the device, then throws any fault that a kernel reported.
void synchronize(Device device);

/// Returns the calling thread's cached, unused memory to the system.
///
/// The host's cache reserves at most twice the most that was ever in use, or 2 GiB of address space if that
/// is more, unless living tensors pin more of its segments.
void empty_cache();

/// The bytes that the calling thread has allocated on a device, for tensors and scratch space, and still
/// holds. A CapturedStep's own memory isn't counted.
size_t memory_allocated(Device device);

/// From now on, an allocation that would take memory_allocated() past `bytes` throws OutOfMemory.
///
/// The limit is the calling thread's. It leaves out libraries' own memory, the cache's unused pieces, and
/// decoded pictures and small objects, which come from `new`. After a failed step the weights are as they
/// were, so start again from zero_grad(). BatchNorm's statistics may have moved, though, and a rank that
/// fails alone ends its job. An operation that waits to be fused may throw at a later call, and is computed
/// once enough has been freed.
void set_memory_limit(Device device, size_t bytes = SIZE_MAX);

/// Choices between speed and repeatability on a GPU. The CPU is always repeatable.
///
/// By default, float32 convolutions may use TF32, as in PyTorch, and matrix products never do.
/// `deterministic` overrides `benchmark`, whose choice could differ between runs.
struct MathSettings {
  bool deterministic = false;  ///< Only repeatable engines, and no TF32.
  bool benchmark = false;      ///< Time a convolution's candidate plans instead of trusting the heuristics.
};

/// The calling thread's settings.
MathSettings& math_settings();

/// The number of threads that the calling thread's CPU kernels use. It is OpenMP's own setting.
int num_threads();
void set_num_threads(int count);

/// The cores that this process may use, given its affinity mask and its cgroup's quota.
int available_cores();

}  // namespace wick

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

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
};

/// Why CUDA can't be used, such as a missing driver. Empty when it can.
std::string cuda_unavailable_reason();
inline bool cuda_available() { return cuda_unavailable_reason().empty(); }

/// The number of visible GPUs; 0 when CUDA can't be used.
int cuda_device_count();

/// Chooses the calling thread's GPU, which is otherwise CUDA's current one. Throws once the thread has
/// used another.
void set_cuda_device(int index);

/// Describes the calling thread's GPU.
const GpuInfo& gpu_info();

/// Waits for the calling thread's work on the device, then throws any fault that a kernel reported.
void synchronize(Device device);

/// Returns the calling thread's cached, unused memory to the system.
void empty_cache();

/// Choices between speed and repeatability on a GPU. The CPU is always repeatable.
struct MathSettings {
  bool deterministic = false;  ///< Only repeatable engines, and no TF32.
  bool benchmark = false;      ///< Time a convolution's candidate plans instead of trusting the heuristics.
};

/// The calling thread's settings.
MathSettings& math_settings();

/// The number of threads that the calling thread's CPU kernels use.
int num_threads();
void set_num_threads(int count);

/// The cores that this process may use, given its affinity mask and its cgroup's quota.
int available_cores();

}  // namespace wick

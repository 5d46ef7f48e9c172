#pragma once

// What tests may ask of the simulator. Its functions exist only in the cudasim preset, so a test target
// that uses them sets `WICK_CUDASIM=$<BOOL:${WICK_CUDASIM}>` as a compile definition, and tests that.

#include <cstdint>

namespace cudasim {

/// What this process has asked of its GPUs. Captured work counts as neither a launch nor a call, but
/// its copies count at each replay.
struct Counters {
  int64_t kernel_launches = 0;
  int64_t library_calls = 0;  ///< Convolutions, attention, matrix products and collectives.
  int64_t graph_launches = 0;
  int64_t synchronizations = 0;  ///< Calls that may block the host, frees included. Queries aren't.
  int64_t allocations = 0;       ///< Of device and of pinned memory.
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
  // The device memory that kernels have read and written so far, replayed ones included. A byte counts once
  // for each launch that reads it and once for each that writes it, however many threads do.
  int64_t kernel_bytes_read = 0;
  int64_t kernel_bytes_written = 0;
  // These count every load of device or pinned memory, so they also see a second pass within one launch.
  int64_t kernel_bytes_loaded = 0;
  int64_t kernel_bytes_in_busiest_blocks = 0;  ///< Of each launch, only the block that loaded the most.
  // Summed over the graphs that were instantiated. A library's call is one node.
  int64_t graph_nodes = 0;
  int64_t graph_path_nodes = 0;    ///< Those on a graph's longest path.
  int64_t graph_urgent_nodes = 0;  ///< Those that will run at the highest priority.
  /// The one-dimensional kernels from NVRTC that have run so far, replayed ones included.
  int64_t loaded_kernel_launches = 0;
  /// The 16-bit matrix products, captured ones included, that break the 16-byte rule of tensor cores.
  int64_t misaligned_products = 0;
};

Counters counters();
Counters operator-(const Counters& after, const Counters& before);

/// Restarts the sequence that orders threads, blocks and streams.
void set_seed(uint64_t seed);

/// Chooses the GPU that is simulated: 75, 80, 86, 89, 90 or 120. A wick thread reads its GPU's
/// properties once and caches its plans, so go on in a new thread.
void set_architecture(int capability);

/// The next `count` of cuDNN's plans to be executed for the first time fail, then and ever after.
void break_plans(int count);

/// Whether later plans for fused graphs have the real cuDNN compile their kernels, which takes half a second
/// each. By default only its heuristics check them.
void set_compiling(bool compiling);

/// Whether NVRTC claims to be of another release than the toolkit.
void set_other_nvrtc(bool other);

/// While one lives, calls are checked and convolutions are planned, but no work is queued. Device memory
/// is then unlimited and, since nothing touches it, costs nothing.
class PlanOnly {
 public:
  PlanOnly();
  ~PlanOnly();
  PlanOnly(const PlanOnly&) = delete;
  PlanOnly& operator=(const PlanOnly&) = delete;

 private:
  bool before_;
};

}  // namespace cudasim

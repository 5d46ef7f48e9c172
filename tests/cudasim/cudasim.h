#pragma once

// What tests may ask of the simulator. Its functions exist only in the cudasim preset, so a test target
// that uses them sets `WICK_CUDASIM=$<BOOL:${WICK_CUDASIM}>` as a compile definition, and tests that.
//
// These environment variables set it up:
// - WICK_SIM_SEED orders threads, blocks and streams. Only float atomics may make a result depend on it.
// - WICK_SIM_DEVICES is the number of GPUs, each of 16 GiB; 4 by default.
// - WICK_SIM_FIRST_DEVICE is the GPU that this process sees as its first, as under CUDA_VISIBLE_DEVICES.
// - WICK_SIM_ARCH is 75, 80, 86, 89, 90 or 120, for the GPU's properties and cuDNN's plans; 90 by default.
// - WICK_SIM_PLAN_ONLY=1 is like a PlanOnly for the whole process.
// - WICK_SIM_PLAN_GB limits a GPU's memory under that to so many gigabytes.
// - WICK_SIM_ZERO_PRODUCTS=1 has cuDNN and cuBLAS store zeros, which saves time where only wick's kernels
//   matter.
// - WICK_SIM_BATCH_SCALE splits sums over a batch into launches as for a batch so many times as large.
// - WICK_SIM_BYTES names a file to which each kernel appends its bytes read, its bytes written and its name.
// - WICK_SIM_COUNTERS names a file to which each process appends its counters, as a line of JSON, when it
//   exits. For the cost of a steady step, subtract a run of N steps from one of N + 1.
// - WICK_SIM_KERNELS names a file to which each process appends the kernels that it runs.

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

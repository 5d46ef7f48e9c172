#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <wick/tests/cudasim/device/access_recorder.h>
#include <wick/tests/cudasim/device/block.h>
#include <wick/tests/cudasim/device/kernel.h>
#include <wick/tests/cudasim/device/shared_memory.h>
#include <wick/tests/cudasim/device/symbols.h>
#include <wick/tests/cudasim/machine/memory.h>
#include <wick/tests/cudasim/runtime/stream.h>

namespace cudasim {
namespace {

struct KernelRecord {
  std::string name;
  size_t shared_limit = kDefaultSharedBytes;
  bool has_run = false;
};

KernelRecord& record_of(const void* kernel) {
  const auto [entry, added] = immortal<std::map<const void*, KernelRecord>>().try_emplace(kernel);
  if (added) entry->second.name = kernel_name(kernel);
  return entry->second;
}

void check_sizes(const Launch& launch, const KernelRecord& record) {
  const auto within = [](dim3 size, dim3 limit) {
    return volume(size) > 0 && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
  };
  const dim3 grid = launch.grid;
  const dim3 block = launch.block;
  if (!within(grid, {0x7fffffff, 65535, 65535}) || !within(block, {1024, 1024, 64}) ||
      volume(block) > kMostThreads) {
    throw Refusal{
        cudaErrorInvalidConfiguration,
        fmt::format(
            "invalid configuration: {} can't have a grid of ({}, {}, {}) blocks of ({}, {}, {}) threads",
            record.name, grid.x, grid.y, grid.z, block.x, block.y, block.z)};
  }
  if (const auto bound = launch_bound(launch.kernel); bound && volume(block) > *bound) {
    throw Refusal{cudaErrorInvalidValue,
                  fmt::format("{} is launched with {} threads a block, but its __launch_bounds__ allow {}",
                              record.name, volume(block), *bound)};
  }
  if (launch.shared_bytes > record.shared_limit) {
    throw Refusal{cudaErrorInvalidValue,
                  fmt::format("{} asks for {} bytes of dynamic shared memory, but may have {}", record.name,
                              launch.shared_bytes, record.shared_limit)};
  }
}

/// Whether a word is an address in this process. Sizes and counts stay below the threshold.
bool is_mapped(uintptr_t word) {
  const uintptr_t page = word & -static_cast<uintptr_t>(getpagesize());
  unsigned char resident = 0;
  return word >= uintptr_t{1} << 40 && mincore(reinterpret_cast<void*>(page), 1, &resident) == 0;
}

void check_pointers(const Launch& launch, const KernelRecord& record) {
  for (size_t index = 0; index < launch.words.size(); ++index) {
    const uintptr_t word = launch.words[index];
    if (place_of(reinterpret_cast<const void*>(word)) == Place::pageable && is_mapped(word)) {
      fault("{} was given a pointer to pageable host memory, {:#x}, as word {} of its arguments", record.name,
            word, index);
    }
  }
}

void run_grid(const Launch& launch) {
  gridDim = launch.grid;
  set_block_size(launch.block);
  SharedMemory shared(launch.shared_bytes);
  Shuffled blocks(volume(launch.grid));
  int64_t busiest = 0;
  for (uint64_t left = volume(launch.grid); left > 0; --left) {
    blockIdx = coordinates(blocks.next(), launch.grid);
    run_block(launch.thread);
    shared.discard();
    const int64_t loaded = take_loaded_bytes();
    machine().counters.kernel_bytes_loaded += loaded;
    busiest = std::max(busiest, loaded);
  }
  machine().counters.kernel_bytes_in_busiest_blocks += busiest;
}

int64_t device_bytes(ByteSet& bytes) {
  int64_t count = 0;
  for (const auto [begin, end] : bytes.ranges()) count += place_of(begin) == Place::device ? end - begin : 0;
  return count;
}

void run_kernel(const Launch& launch, KernelRecord& record) {
  if (!std::exchange(record.has_run, true))
    append_to_log("WICK_SIM_KERNELS", fmt::format("{} {}", launch.source, kernel_symbol(launch.kernel)));
  for (const uintptr_t word : launch.words) expose(reinterpret_cast<const void*>(word));
  record_accesses([&] { run_grid(launch); }, work_footprint());

  const int64_t read = device_bytes(work_footprint().read);
  const int64_t written = device_bytes(work_footprint().written);
  machine().counters.kernel_bytes_read += read;
  machine().counters.kernel_bytes_written += written;
  append_to_log("WICK_SIM_BYTES", fmt::format("{} {} {}", read, written, record.name));
}

}  // namespace

cudaError_t launch_kernel(Launch launch, cudaStream_t stream) {
  return runtime_call([&] {
    KernelRecord& record = record_of(launch.kernel);
    check_sizes(launch, record);
    check_pointers(launch, record);
    const auto run = [frozen = std::make_shared<Launch>(std::move(launch)), &record] {
      run_kernel(*frozen, record);
      return true;
    };
    enqueue_counted(stream_for_launch(stream), {record.name, run}, &Counters::kernel_launches);
  });
}

}  // namespace cudasim

using namespace cudasim;

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attribute, int value) {
  return runtime_call([&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    require(value >= 0 && value <= machine().architecture.shared_bytes_by_opt_in, cudaErrorInvalidValue,
            "this GPU doesn't have that much shared memory");
    record_of(func).shared_limit = value;
  });
}

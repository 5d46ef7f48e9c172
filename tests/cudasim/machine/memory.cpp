#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include <wick/kernels/runtime/host_device.h>
#include <wick/tests/cudasim/machine/machine.h>
#include <wick/tests/cudasim/machine/memory.h>

namespace cudasim {
namespace {

constexpr int64_t kAlignment = 256;  // All that cudaMalloc promises.
constexpr int64_t kGuardBytes = int64_t{64} << 10;
constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// The data lies as near the end of its pages as alignment allows. The rest of the pages are its margins.
struct Allocation {
  char* pages;
  char* begin;
  char* end;
  char* pages_end;
  Place place;
  int device;
  int serial;
  bool filled = false;
  bool exposed = false;

  /// The margins read as a signalling NaN in every floating type. Arithmetic changes that, and it differs
  /// among neighbours, so that even an overrun which stores what it read past an end leaves a trace.
  char margin_byte(const char* at) const {
    return static_cast<char>(reinterpret_cast<uintptr_t>(at) % 2 == 0 ? 0x81 + serial % 63 : 0x7f);
  }

  template <class Visit>
  void each_margin_byte(int64_t reach, Visit visit) const {
    for (char* at = begin - std::min(reach, begin - pages); at < begin; ++at) visit(at);
    for (char* at = end; at < pages_end; ++at) visit(at);
  }

  void protect(int access) const {
    if (mprotect(pages, pages_end - pages, access) != 0) fault("mprotect: {}", std::strerror(errno));
  }

  /// Memory is filled on first use, so that what is never used costs nothing.
  void open() {
    protect(PROT_READ | PROT_WRITE);
    exposed = true;
    if (std::exchange(filled, true)) return;
    std::memset(begin, kPoison, end - begin);
    each_margin_byte(kGuardBytes, [&](char* at) { *at = margin_byte(at); });
  }
};

struct Arena {
  Arena() {
    if (base == MAP_FAILED) fault("can't reserve addresses for device memory: {}", std::strerror(errno));
  }

  char* base = static_cast<char*>(mmap(nullptr, kArenaBytes, PROT_NONE, kUnbacked, -1, 0));
  char* next = base + kGuardBytes;
  int serial = 0;
  std::map<const char*, Allocation> live;  // By their first page.
  std::map<int, size_t> bytes_in_use;
  std::vector<Allocation*> exposed;
  std::vector<const Allocation*> used_by_work;
  struct sigaction other_handler{};

  bool holds(const void* address) const { return address >= base && address < base + kArenaBytes; }

  /// The allocation whose pages, or the guard pages next to them, hold an address.
  Allocation* near(const void* address) {
    const auto* byte = static_cast<const char*>(address);
    if (!holds(byte)) return nullptr;
    const auto after = live.upper_bound(byte + kGuardBytes / 2);
    if (after == live.begin()) return nullptr;
    Allocation& allocation = std::prev(after)->second;
    return byte < allocation.pages_end + kGuardBytes / 2 ? &allocation : nullptr;
  }
};

Arena& arena() { return immortal<Arena>(); }

thread_local std::string_view work_name;
thread_local int work_device = 0;
thread_local Footprint* touched_by_work = nullptr;

[[noreturn]] void out_of_bounds(const Allocation& allocation, const char* at, const char* verb) {
  fault("out of bounds: {} {} byte {} of an allocation of {} bytes",
        work_name.empty() ? "the host" : work_name, verb, at - allocation.begin,
        allocation.end - allocation.begin);
}

void expose(Allocation& allocation) {
  arena().used_by_work.push_back(&allocation);
  if (allocation.exposed) return;
  allocation.open();
  arena().exposed.push_back(&allocation);
}

void on_segmentation_fault(int number, siginfo_t* info, void* /*context*/) {
  const char* at = info->si_code > 0 ? static_cast<const char*>(info->si_addr) : nullptr;
  if (!arena().holds(at)) {
    if (!work_name.empty())
      fault("{} touched the invalid address {}", work_name, static_cast<const void*>(at));
    const struct sigaction other = std::exchange(arena().other_handler, {});
    sigaction(number, &other, nullptr);
    if (info->si_code <= 0) raise(number);
    return;  // The access is repeated, and faults into the other handler.
  }
  const Allocation* allocation = arena().near(at);
  if (allocation == nullptr)
    fault("{} touched memory that was freed, or far out of bounds",
          work_name.empty() ? "the host" : work_name);
  if (at < allocation->pages || at >= allocation->pages_end) out_of_bounds(*allocation, at, "touched");
  if (work_name.empty()) {
    fault("the host touched device memory: byte {} of an allocation of {} bytes", at - allocation->begin,
          allocation->end - allocation->begin);
  }
  cudasim::expose(at);  // A kernel followed a pointer that wasn't among its arguments.
}

/// Test frameworks install handlers of their own at any time, so this is repeated.
void watch_for_faults() {
  struct sigaction ours{};
  struct sigaction other{};
  ours.sa_sigaction = on_segmentation_fault;
  ours.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &ours, &other);
  if (other.sa_sigaction != on_segmentation_fault) arena().other_handler = other;
}

void add_to_footprint(const void* memory, size_t bytes, Access access) {
  const auto* first = static_cast<const char*>(memory);
  work_footprint()[access].add({first, first + bytes});
}

}  // namespace

const char* arena_base() { return arena().base; }

void* allocate(size_t bytes, Place place) {
  Arena& all = arena();
  const size_t in_use = place == Place::device ? all.bytes_in_use[current_device()] : 0;
  static const char* const plan_gigabytes = std::getenv("WICK_SIM_PLAN_GB");
  const size_t plan_bytes =
      plan_gigabytes != nullptr ? std::atoll(plan_gigabytes) * 1'000'000'000 : kArenaBytes;
  const size_t capacity = machine().plan_only ? plan_bytes : kDeviceBytes;
  if (bytes > capacity || in_use + bytes > capacity) return nullptr;

  const int64_t padded = wick::round_up(static_cast<int64_t>(bytes), kAlignment);
  const int64_t mapped = wick::round_up(padded, getpagesize());
  const int64_t boundary = mapped >= kHugePage ? kHugePage : getpagesize();
  char* pages = all.next + (-reinterpret_cast<intptr_t>(all.next) & (boundary - 1));
  if (!all.holds(pages + mapped + kGuardBytes)) return nullptr;
  all.next = pages + mapped + kGuardBytes;
  if (mapped >= kHugePage) madvise(pages, mapped, MADV_HUGEPAGE);

  char* begin = pages + mapped - padded;
  Allocation& allocation =
      all.live[pages] = {pages, begin, begin + bytes, pages + mapped, place, current_device(), all.serial++};
  if (place == Place::pinned) allocation.open();
  if (place == Place::device) all.bytes_in_use[allocation.device] += bytes;
  watch_for_faults();
  return begin;
}

bool is_allocation(const void* memory, Place place) {
  const Allocation* allocation = arena().near(memory);
  return allocation != nullptr && allocation->begin == memory && allocation->place == place;
}

void release(void* memory) {
  const Allocation allocation = *arena().near(memory);
  if (allocation.place == Place::device)
    arena().bytes_in_use[allocation.device] -= allocation.end - allocation.begin;
  arena().live.erase(allocation.pages);
  if (mmap(allocation.pages, allocation.pages_end - allocation.pages, PROT_NONE, kUnbacked | MAP_FIXED, -1,
           0) == MAP_FAILED)
    fault("mmap: {}", std::strerror(errno));
}

Place place_of(const void* memory) {
  if (!arena().holds(memory)) return Place::pageable;
  const Allocation* allocation = arena().near(memory);
  return allocation == nullptr ? Place::device : allocation->place;
}

int device_of(const void* memory) {
  const Allocation* allocation = arena().near(memory);
  return allocation == nullptr ? -1 : allocation->device;
}

bool is_allocated(const void* memory, size_t bytes) {
  const Allocation* allocation = arena().near(memory);
  return allocation != nullptr && memory >= allocation->begin && memory <= allocation->end &&
         bytes <= static_cast<size_t>(allocation->end - static_cast<const char*>(memory));
}

size_t bytes_in_use(int device) { return arena().bytes_in_use[device]; }

std::string describe(ByteRange bytes) {
  const Allocation& allocation = *arena().near(bytes.begin);
  return fmt::format("bytes {} to {} of {} allocation of {} bytes", bytes.begin - allocation.begin,
                     bytes.end - 1 - allocation.begin, allocation.place == Place::pinned ? "a pinned" : "an",
                     allocation.end - allocation.begin);
}

DeviceAtWork::DeviceAtWork(std::string_view work, int device, Footprint& footprint) {
  if (arena().exposed.empty()) watch_for_faults();
  work_name = work;
  work_device = device;
  touched_by_work = &footprint;
}

DeviceAtWork::~DeviceAtWork() {
  for (const Allocation* allocation : arena().used_by_work) {
    allocation->each_margin_byte(kAlignment, [&](const char* at) {
      if (*at != allocation->margin_byte(at)) out_of_bounds(*allocation, at, "wrote");
    });
  }
  arena().used_by_work.clear();
  work_name = {};
  touched_by_work = nullptr;
}

std::string_view running_work() { return work_name; }

Footprint& work_footprint() { return *touched_by_work; }

void expose(const void* memory) {
  Allocation* allocation = arena().near(memory);
  if (allocation == nullptr) return;
  if (allocation->place == Place::device && allocation->device != work_device)
    fault("{} runs on device {}, but was given memory of device {}", work_name, work_device,
          allocation->device);
  expose(*allocation);
}

void expose_range(const void* memory, size_t bytes, const char* name) {
  if (bytes == 0) return;
  if (place_of(memory) == Place::pageable) fault("{}: {} is null or pageable host memory", work_name, name);
  if (!is_allocated(memory, bytes))
    fault("out of bounds: {}: the {} bytes of {} aren't within one live allocation", work_name, bytes, name);
  expose(memory);
}

void expose_operand(const void* memory, size_t bytes, const char* name, Access access) {
  expose_range(memory, bytes, name);
  add_to_footprint(memory, bytes, access);
}

void expose_for_copy(const void* memory, size_t bytes, Access access) {
  if (place_of(memory) == Place::pageable) return;
  if (!is_allocated(memory, bytes)) fault("{} touched memory that was freed", work_name);
  expose(*arena().near(memory));
  add_to_footprint(memory, bytes, access);
}

void hide_device_memory() {
  for (Allocation* allocation : arena().exposed) {
    allocation->protect(PROT_NONE);
    allocation->exposed = false;
  }
  arena().exposed.clear();
}

}  // namespace cudasim

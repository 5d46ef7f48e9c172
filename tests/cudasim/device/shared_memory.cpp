#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include <wick/kernels/runtime/host_device.h>
#include <wick/tests/cudasim/device/cooperation.h>
#include <wick/tests/cudasim/device/shared_memory.h>
#include <wick/tests/cudasim/device/symbols.h>
#include <wick/tests/cudasim/machine/machine.h>
#include <wick/tests/cudasim/machine/memory.h>

namespace cudasim {
namespace {

void poison(std::span<char> bytes) { std::ranges::fill(bytes, static_cast<char>(kPoison)); }

bool is_poison(std::span<char> bytes) {
  return bytes[0] == static_cast<char>(kPoison) &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

void poison_all_variables() { std::ranges::for_each(shared_variables(), poison); }

/// Dynamic shared memory ends where inaccessible pages begin.
struct DynamicArea {
  static constexpr size_t kBytes = size_t{256} << 10;

  DynamicArea() {
    void* pages = mmap(nullptr, 2 * kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(pages, kBytes, PROT_READ | PROT_WRITE) != 0) fault("mprotect: {}", std::strerror(errno));
    end = static_cast<char*>(pages) + kBytes;
    poison_all_variables();
  }

  char* begin = nullptr;
  char* end = nullptr;
};

}  // namespace

SharedMemory::SharedMemory(size_t dynamic_bytes) {
  auto& area = immortal<DynamicArea>();
  area.begin = area.end - wick::round_up(static_cast<int64_t>(dynamic_bytes), 16);
  dynamic_ = {area.begin, area.end};
  poison(dynamic_);
}

SharedMemory::~SharedMemory() { poison_all_variables(); }

void SharedMemory::discard() {
  // Poisoning the variables of all kernels for every block would take longer than most blocks do. The
  // first block shows which are this kernel's.
  if (!in_use_) {
    in_use_ = shared_variables();
    std::erase_if(*in_use_, is_poison);
  }
  std::ranges::for_each(*in_use_, poison);
  poison(dynamic_);
}

void* dynamic_shared_memory() { return immortal<DynamicArea>().begin; }

}  // namespace cudasim

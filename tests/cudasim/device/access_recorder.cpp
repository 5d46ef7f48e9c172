#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <utility>

#include <wick/tests/cudasim/device/access_recorder.h>
#include <wick/tests/cudasim/machine/machine.h>
#include <wick/tests/cudasim/machine/memory.h>

namespace cudasim {
namespace {

constexpr size_t kChunkBytes = size_t{32} << 10;
constexpr size_t kWordBits = 64;

/// One bit for each byte of a chunk of addresses.
using Bitmap = std::array<uint64_t, kChunkBytes / kWordBits>;

/// Where a thread records. It is all that a load or store looks at, so it is kept in one place. Outside a
/// kernel no address lies within `bytes` of `base`.
struct Recording {
  uintptr_t base = 0;
  size_t bytes = 0;
  Bitmap** bitmaps = nullptr;  // For each chunk, that of its reads and that of its writes, or null.
  size_t loaded = 0;
};

[[gnu::tls_model("initial-exec")]] thread_local Recording recording;

size_t slot_of(size_t offset, Access access) {
  return offset / kChunkBytes * 2 + static_cast<size_t>(access);
}

struct Bitmaps {
  Bitmaps() {
    if (by_slot == MAP_FAILED) fault("can't reserve addresses to record accesses: {}", std::strerror(errno));
  }

  // Only the pages that are used cost memory.
  void* by_slot = mmap(nullptr, slot_of(kArenaBytes, Access::read) * sizeof(Bitmap*), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  std::vector<size_t> used_slots;
  std::deque<Bitmap> pool;  // The first are in use, one for each used slot. The rest are zero.
};

constexpr uint64_t low_bits(size_t count) { return ~uint64_t{0} >> (kWordBits - count); }

/// Records any access, also the first to a chunk and one that spans several words.
[[gnu::noinline]] void record_slowly(size_t offset, size_t bytes, Access access) {
  Bitmaps& all = immortal<Bitmaps>();
  while (bytes > 0) {
    Bitmap*& bitmap = recording.bitmaps[slot_of(offset, access)];
    if (bitmap == nullptr) {
      if (all.pool.size() == all.used_slots.size()) all.pool.emplace_back();
      bitmap = &all.pool[all.used_slots.size()];
      all.used_slots.push_back(slot_of(offset, access));
    }
    const size_t count = std::min(bytes, kWordBits - offset % kWordBits);
    (*bitmap)[offset % kChunkBytes / kWordBits] |= low_bits(count) << offset % kWordBits;
    offset += count;
    bytes -= count;
  }
}

[[gnu::always_inline]] inline void record(const void* address, size_t bytes, Access access) {
  const size_t offset = reinterpret_cast<uintptr_t>(address) - recording.base;
  if (offset >= recording.bytes || bytes == 0) return;
  if (access == Access::read) recording.loaded += bytes;
  Bitmap* bitmap = recording.bitmaps[slot_of(offset, access)];
  if (bitmap == nullptr || offset % kWordBits + bytes > kWordBits)
    return record_slowly(offset, bytes, access);
  (*bitmap)[offset % kChunkBytes / kWordBits] |= low_bits(bytes) << offset % kWordBits;
}

/// Adds each run of set bits to `bytes`, and clears the bitmap.
void move_runs(Bitmap& bitmap, const char* chunk, ByteSet& bytes) {
  for (size_t index = 0; index < bitmap.size(); ++index) {
    for (uint64_t& word = bitmap[index]; word != 0;) {
      const int first = std::countr_zero(word);
      const int end = first + std::countr_one(word >> first);
      bytes.add({chunk + index * kWordBits + first, chunk + index * kWordBits + end});
      word &= ~low_bits(end);
    }
  }
}

}  // namespace

void record_accesses(const std::function<void()>& kernel, Footprint& footprint) {
  Bitmaps& all = immortal<Bitmaps>();
  auto** const bitmaps = static_cast<Bitmap**>(all.by_slot);
  recording = {reinterpret_cast<uintptr_t>(arena_base()), kArenaBytes, bitmaps};
  kernel();
  recording = {};

  std::ranges::sort(all.used_slots);
  for (const size_t slot : all.used_slots) {
    move_runs(*bitmaps[slot], arena_base() + slot / 2 * kChunkBytes,
              footprint[static_cast<Access>(slot % 2)]);
    bitmaps[slot] = nullptr;
  }
  all.used_slots.clear();
}

int64_t take_loaded_bytes() { return static_cast<int64_t>(std::exchange(recording.loaded, 0)); }

}  // namespace cudasim

using cudasim::Access;
using cudasim::record;

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
extern "C" {

#define CUDASIM_ACCESSES(kind, bytes)                                                            \
  void __tsan_##kind##read##bytes(const void* address) { record(address, bytes, Access::read); } \
  void __tsan_##kind##write##bytes(const void* address) { record(address, bytes, Access::write); }
#define CUDASIM_ALL_SIZES(kind) \
  CUDASIM_ACCESSES(kind, 1)     \
  CUDASIM_ACCESSES(kind, 2) CUDASIM_ACCESSES(kind, 4) CUDASIM_ACCESSES(kind, 8) CUDASIM_ACCESSES(kind, 16)
CUDASIM_ALL_SIZES()
CUDASIM_ALL_SIZES(unaligned_)
#undef CUDASIM_ALL_SIZES
#undef CUDASIM_ACCESSES

void __tsan_read_range(const void* address, size_t bytes) { record(address, bytes, Access::read); }
void __tsan_write_range(const void* address, size_t bytes) { record(address, bytes, Access::write); }

// clang calls these three in place of the C library's, also to copy a struct.

void* __tsan_memset(void* to, int value, size_t bytes) {
  record(to, bytes, Access::write);
  return std::memset(to, value, bytes);
}
void* __tsan_memmove(void* to, const void* from, size_t bytes) {
  record(from, bytes, Access::read);
  record(to, bytes, Access::write);
  return std::memmove(to, from, bytes);
}
void* __tsan_memcpy(void* to, const void* from, size_t bytes) { return __tsan_memmove(to, from, bytes); }

// The rest is for the host code of the .cu files. The compiler turns its atomic operations into calls too.

void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void* /*object*/) {}
void __tsan_vptr_update(void* /*object*/, void* /*table*/) {}

#define CUDASIM_UPDATE(bits, name, builtin)                                                           \
  int##bits##_t __tsan_atomic##bits##_##name(int##bits##_t* at, int##bits##_t value, int /*order*/) { \
    return builtin(at, value, __ATOMIC_SEQ_CST);                                                      \
  }
#define CUDASIM_ATOMICS(bits)                                                                            \
  int##bits##_t __tsan_atomic##bits##_load(const int##bits##_t* at, int /*order*/) {                     \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                                        \
  }                                                                                                      \
  void __tsan_atomic##bits##_store(int##bits##_t* at, int##bits##_t value, int /*order*/) {              \
    __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                                       \
  }                                                                                                      \
  bool __tsan_atomic##bits##_compare_exchange_weak(int##bits##_t* at, int##bits##_t* expected,           \
                                                   int##bits##_t value, int /*order*/, int /*failed*/) { \
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);  \
  }                                                                                                      \
  CUDASIM_UPDATE(bits, exchange, __atomic_exchange_n)                                                    \
  CUDASIM_UPDATE(bits, fetch_add, __atomic_fetch_add)                                                    \
  CUDASIM_UPDATE(bits, fetch_sub, __atomic_fetch_sub)
CUDASIM_ATOMICS(8)
CUDASIM_ATOMICS(32)
CUDASIM_ATOMICS(64)
#undef CUDASIM_ATOMICS
#undef CUDASIM_UPDATE
}
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

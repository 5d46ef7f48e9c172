#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/driver.h>
#include <wick/kernels/runtime/gpu_users.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick {
namespace {

constexpr size_t kHugePage = Allocator::kHugePage;
constexpr size_t kLargestRequest = size_t{1} << 60;

void* allocate_on_host(size_t bytes) {
  void* memory = nullptr;
  const bool huge = bytes % kHugePage == 0;
  if (posix_memalign(&memory, huge ? kHugePage : Allocator::kAlignment, bytes) != 0) return nullptr;
  // Activations are swept from end to end, which with small pages is a TLB miss every 4 KB.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

}  // namespace

Allocator::~Allocator() { release_free_segments(); }

void* Allocator::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes = std::min(bytes, kLargestRequest);
  if (caching_) bytes = round_up(static_cast<int64_t>(bytes), kAlignment);
  if (usage_.allocated + bytes > limit_) run_out(bytes);

  const auto block = find_room(bytes);
  if (block == blocks_.end()) run_out(bytes);
  split(block, block->first + bytes);
  block->second.free = false;
  block->second.counted = true;
  if (block->second.pool != &cache_) block->second.pool->loans_[block->first] = bytes;
  if (captured_) (*captured_)[block->first] = std::max((*captured_)[block->first], bytes);
  usage_.allocated += bytes;
  most_allocated_ = std::max(most_allocated_, usage_.allocated);
  return block->first;
}

void Allocator::free(void* memory) noexcept {
  const std::lock_guard lock(mutex_);
  auto block = blocks_.find(static_cast<char*>(memory));
  Pool& pool = *block->second.pool;
  if (std::exchange(block->second.counted, false)) usage_.allocated -= block->second.bytes;
  pool.loans_.erase(block->first);
  block->second.free = true;
  pool.free_by_size_.emplace(block->second.bytes, block->first);
  absorb_next(block);
  if (block != blocks_.begin()) absorb_next(std::prev(block));
  if (!caching_) release_if_unused(block);  // It is a whole segment, so nothing has absorbed it.
}

void Allocator::trim() {
  const std::lock_guard lock(mutex_);
  release_free_segments();
  if (device_ != Device::cpu) return;
  for (const auto& [bytes, block] : cache_.free_by_size_) {
    const size_t skipped = (kHugePage - reinterpret_cast<uintptr_t>(block) % kHugePage) % kHugePage;
    if (bytes > skipped) madvise(block + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_DONTNEED);
  }
}

void Allocator::begin_pool() {
  const std::lock_guard lock(mutex_);
  size_t cached = 0;
  for (const auto& [bytes, block] : cache_.free_by_size_) cached += bytes;
  // A graph that leaves no room for eager work of its size will have to lend, so it gets new, larger
  // segments.
  if (gpu_is_nearly_full(cached)) release_free_segments();
  captured_growth_ = 0;
  captured_.emplace();
}

Allocator::Pool* Allocator::end_pool() {
  const std::lock_guard lock(mutex_);
  const Ranges captured = std::exchange(captured_, std::nullopt).value_or(Ranges());
  Pool& pool = graph_pools_.emplace_back();
  const auto block_at = [&](char* address) { return std::prev(blocks_.upper_bound(address)); };
  for (const auto& [start, bytes] : captured) {
    for (char* edge : {start, start + bytes}) {
      if (const auto block = block_at(edge); block->second.free) split(block, edge);
    }
    for (auto block = block_at(start); block != blocks_.end() && block->first < start + bytes; ++block) {
      block->second.pool = &pool;
      if (std::exchange(block->second.counted, false)) usage_.allocated -= block->second.bytes;
    }
  }
  rebuild_free_lists();
  return &pool;
}

void Allocator::dissolve(Pool* pool) noexcept {
  const std::lock_guard lock(mutex_);
  for (auto& [address, block] : blocks_) {
    if (block.pool == pool) block.pool = &cache_;
  }
  graph_pools_.remove_if([&](const Pool& each) { return &each == pool; });
  rebuild_free_lists();
  if (!caching_) release_free_segments();
}

bool Allocator::set_lending(Pool* pool, bool lends) {
  const std::lock_guard lock(mutex_);
  return std::exchange(pool->lends_, lends);
}

void Allocator::prefer_loans(bool prefers) {
  const std::lock_guard lock(mutex_);
  prefers_loans_ = prefers;
}

Allocator::Ranges Allocator::loans(const Pool* pool) const {
  const std::lock_guard lock(mutex_);
  return pool->loans_;
}

void Allocator::set_limit(size_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
}

bool Allocator::has_limit() const {
  const std::lock_guard lock(mutex_);
  return limit_ != SIZE_MAX;
}

Allocator::Usage Allocator::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

Allocator::Blocks::iterator Allocator::find_room(size_t bytes) {
  auto block = take_best_fit(cache_, bytes);
  if (block != blocks_.end()) return block;
  // A loan that is still live makes its graph's launches slower, or fail beside other threads. So it is a
  // late resort, and the last for small blocks, which tend to live long.
  if (!graph_pools_.empty() && is_only_gpu_user() &&
      (prefers_loans_ || (bytes >= kHugePage && gpu_is_nearly_full(bytes))))
    block = borrow(bytes);
  if (block == blocks_.end()) block = add_segment(bytes);
  return block == blocks_.end() ? borrow(bytes) : block;
}

Allocator::Blocks::iterator Allocator::take_best_fit(Pool& pool, size_t bytes) {
  const auto fit = pool.free_by_size_.lower_bound({bytes, nullptr});
  if (fit == pool.free_by_size_.end() || (!caching_ && fit->first != bytes)) return blocks_.end();
  return blocks_.find(pool.free_by_size_.extract(fit).value().second);
}

Allocator::Blocks::iterator Allocator::borrow(size_t bytes) {
  if (captured_) return blocks_.end();  // A graph would keep the loan for good.
  for (Pool& pool : graph_pools_) {
    if (!pool.lends_) continue;
    if (const auto block = take_best_fit(pool, bytes); block != blocks_.end()) return block;
  }
  return blocks_.end();
}

/// The last thirty-second of a GPU is best left to cuDNN and NCCL, which allocate for themselves.
bool Allocator::gpu_is_nearly_full(size_t needed) const {
  return driver().free_bytes() < needed + gpu_info().memory_bytes / 32;
}

/// A capture's segments grow with it. Its pool can then lend larger blocks than the step had, as an
/// evaluation in float32 needs after a step in 16 bits.
size_t Allocator::preferred_segment_bytes(size_t needed) const {
  if (!captured_ || !caching_) return needed;
  size_t bytes = captured_growth_ / 2;
  while (bytes > needed && (usage_.reserved - graph_bytes_ + bytes > limit_ || gpu_is_nearly_full(bytes)))
    bytes /= 2;
  return std::max(bytes / needed * needed, needed);  // Layers tend to repeat their sizes.
}

Allocator::Blocks::iterator Allocator::add_segment(size_t needed) {
  size_t bytes = 0;
  const auto request = [&](size_t least, size_t granule) {
    bytes = caching_ ? round_up(static_cast<int64_t>(least), static_cast<int64_t>(granule)) : least;
    ++usage_.system_requests;
    return static_cast<char*>(device_ == Device::cpu ? allocate_on_host(bytes) : driver().allocate(bytes));
  };
  // Requests that keep growing would otherwise leave a trail of segments that are too small for the next.
  // A GPU gets those back when it runs out, but the host would start to swap.
  const size_t bound = device_ == Device::cpu
                           ? 2 * std::max({most_allocated_, usage_.allocated + needed, granule_})
                           : SIZE_MAX;
  if (usage_.reserved - graph_bytes_ + needed > std::min(limit_, bound)) release_free_segments();
  char* segment = request(preferred_segment_bytes(needed), granule_);
  if (segment == nullptr) {
    release_free_segments();
    segment = request(needed, kHugePage);
  }
  if (segment == nullptr) return blocks_.end();
  usage_.reserved += bytes;
  captured_growth_ += bytes;
  return blocks_.emplace(segment, Block{bytes, segment, &cache_}).first;
}

void Allocator::run_out(size_t needed) const {
  const auto mebibytes = [](size_t bytes) { return ceil_div(static_cast<int64_t>(bytes), 1 << 20); };
  throw OutOfMemory(
      fmt::format("out of memory on {}: {} MiB more were needed, with {} MiB in use{}", to_string(device_),
                  mebibytes(needed), mebibytes(usage_.allocated),
                  limit_ == SIZE_MAX ? "" : fmt::format(" and a limit of {} MiB", limit_ >> 20)));
}

/// Returns a block to the system if it is a whole free segment that no graph needs.
void Allocator::release_if_unused(Blocks::iterator block) {
  const auto& [start, own] = *block;
  const auto next = std::next(block);
  const bool whole = start == own.segment && (next == blocks_.end() || next->second.segment != start);
  if (!whole || !own.free || own.pool != &cache_) return;
  if (captured_) return;  // cudaFree waits for the whole GPU, which may end a capture.
  if (device_ == Device::cpu) {
    std::free(start);
  } else {
    driver().release(start);
  }
  usage_.reserved -= own.bytes;
  cache_.free_by_size_.erase({own.bytes, start});
  blocks_.erase(block);
}

void Allocator::release_free_segments() {
  for (auto next = blocks_.begin(); next != blocks_.end();) release_if_unused(next++);
}

/// Makes what follows an address inside a block a free block of its own.
void Allocator::split(Blocks::iterator block, char* address) {
  auto& [start, own] = *block;
  if (address <= start || address >= start + own.bytes) return;
  const size_t rest = start + own.bytes - address;
  blocks_.emplace(address, Block{rest, own.segment, own.pool});
  own.pool->free_by_size_.emplace(rest, address);
  own.bytes -= rest;
}

/// Joins a block and the next, if both are free and of one segment and pool.
bool Allocator::absorb_next(Blocks::iterator block) {
  auto& [start, own] = *block;
  const auto next = std::next(block);
  if (!own.free || next == blocks_.end() || !next->second.free || next->second.segment != own.segment ||
      next->second.pool != own.pool)
    return false;
  own.pool->free_by_size_.erase({own.bytes, start});
  own.pool->free_by_size_.erase({next->second.bytes, next->first});
  own.bytes += next->second.bytes;
  own.pool->free_by_size_.emplace(own.bytes, start);
  blocks_.erase(next);
  return true;
}

/// After blocks have changed pools.
void Allocator::rebuild_free_lists() {
  cache_.free_by_size_.clear();
  for (Pool& pool : graph_pools_) pool.free_by_size_.clear();
  graph_bytes_ = 0;
  for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
    while (absorb_next(block)) {
    }
    const auto& [start, own] = *block;
    if (own.free) own.pool->free_by_size_.emplace(own.bytes, start);
    if (own.pool != &cache_) graph_bytes_ += own.bytes;
  }
}

}  // namespace wick

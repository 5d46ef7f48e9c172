#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include <wick/kernels/runtime/device.h>

namespace wick {

/// A caching allocator. It takes segments from the system, serves the best fit among their free blocks,
/// and joins neighbours as they are freed, so a steady training step never reaches the system. On the host it
/// gives its free segments back before it would hold more than twice the most that was ever in use.
///
/// On a GPU a block is free for reuse as soon as the host frees it, which is safe because all its users
/// are on one stream. Memory that another stream touches must stay allocated until that stream has joined.
///
/// A graph's kernels go on using blocks that the host has freed, so what a capture allocates moves to a pool
/// of that graph's. The pool's free blocks hold nothing between launches, and are lent to other work when the
/// GPU's memory is short.
class Allocator {
 public:
  static constexpr size_t kAlignment = 256;
  static constexpr size_t kHugePage = size_t{2} << 20;

  /// Without caching, each block is an allocation of exactly its size, so that tools can see overruns.
  /// With it, segments are multiples of `granule` bytes where the system allows.
  Allocator(Device device, bool caching, size_t granule = kHugePage)
      : device_(device), caching_(caching), granule_(granule) {}
  ~Allocator();
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  /// Throws OutOfMemory.
  void* allocate(size_t bytes);
  /// May be called from any thread.
  void free(void* memory) noexcept;
  /// Returns the segments that hold no live block to the system, and on the host all other free pages.
  void trim();

  /// Sizes in bytes, by address.
  using Ranges = std::map<char*, size_t>;
  class Pool {
    friend Allocator;
    std::set<std::pair<size_t, char*>> free_by_size_;
    Ranges loans_;
    bool lends_ = true;
  };

  /// Starts to note what is allocated, for a capture.
  void begin_pool();
  /// Moves all that has been allocated since then, live or freed, to a new pool.
  Pool* end_pool();
  /// Returns a pool's memory to the cache. Its live blocks stay valid.
  void dissolve(Pool* pool) noexcept;
  /// Chooses whether a pool makes further loans. At first it does. Returns the earlier choice.
  bool set_lending(Pool* pool, bool lends);
  /// While set, pools lend before the system is asked. It is for work that frees all that it allocates.
  void prefer_loans(bool prefers);
  /// The live blocks that a pool has lent, which its graph would overwrite.
  Ranges loans(const Pool* pool) const;

  /// From now on, live blocks may take at most this many bytes, and the cache is given up before the system
  /// is asked for more than that.
  void set_limit(size_t bytes);
  bool has_limit() const;

  struct Usage {
    size_t allocated = 0;        ///< Bytes in live blocks, except those that a graph writes.
    size_t reserved = 0;         ///< Bytes taken from the system.
    size_t system_requests = 0;  ///< Times that the system was asked, ever.
  };
  Usage usage() const;

 private:
  struct Block {
    size_t bytes;
    char* segment;
    Pool* pool;
    bool free = true;
    bool counted = false;  ///< Whether it is a part of Usage::allocated.
  };
  using Blocks = std::map<char*, Block>;

  // These four give the end of `blocks_` if they find no room, and otherwise a block that is in no free list.
  Blocks::iterator find_room(size_t bytes);
  Blocks::iterator take_best_fit(Pool& pool, size_t bytes);
  Blocks::iterator borrow(size_t bytes);
  Blocks::iterator add_segment(size_t needed);

  size_t preferred_segment_bytes(size_t needed) const;
  bool gpu_is_nearly_full(size_t needed) const;
  [[noreturn]] void run_out(size_t needed) const;
  void release_if_unused(Blocks::iterator block);
  void release_free_segments();
  void split(Blocks::iterator block, char* address);
  bool absorb_next(Blocks::iterator block);
  void rebuild_free_lists();

  Device device_;
  bool caching_;
  size_t granule_;
  size_t limit_ = SIZE_MAX;
  bool prefers_loans_ = false;
  size_t most_allocated_ = 0;
  mutable std::mutex mutex_;
  Blocks blocks_;
  Pool cache_;  ///< Holds the blocks of no graph.
  std::list<Pool> graph_pools_;
  size_t graph_bytes_ = 0;          ///< In those pools.
  std::optional<Ranges> captured_;  ///< What the running capture has allocated.
  size_t captured_growth_ = 0;      ///< The bytes of the segments that it has added.
  Usage usage_;
};

}  // namespace wick

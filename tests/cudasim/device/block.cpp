// A fiber runs one thread after another until a thread has to wait, and only then does another fiber
// take over. So a kernel without barriers is a plain loop. Threads that can go on are preferred to those
// not yet started, so a warp gets as far ahead of the others as the kernel's barriers allow.

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <array>
#include <bit>
#include <deque>
#include <utility>
#include <vector>

#include <wick/tests/cudasim/device/block.h>
#include <wick/tests/cudasim/machine/memory.h>

namespace cudasim {
namespace {

using Fiber = boost::context::fiber;

/// Starts each stack at another offset within its page, or all would compete for the same cache sets.
struct StaggeredStack {
  size_t offset;
  boost::context::protected_fixedsize_stack pages{size_t{256} << 10};

  boost::context::stack_context allocate() {
    auto stack = pages.allocate();
    stack.sp = static_cast<char*>(stack.sp) - offset;
    stack.size -= offset;
    return stack;
  }

  void deallocate(boost::context::stack_context& stack) {
    stack.sp = static_cast<char*>(stack.sp) + offset;
    stack.size += offset;
    pages.deallocate(stack);
  }
};

struct Thread {
  uint3 index{};
  Fiber* fiber = nullptr;  // Only while it waits, or is ready to go on.
  Site site;
  unsigned mask = 0;
  int source = 0;
  uint64_t value = 0;
  Exchanged received{};
};

template <class Visit>
void each_lane(unsigned mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

class Block {
 public:
  void resize(dim3 size) {
    blockDim = size;
    size_ = static_cast<int>(volume(size));
    for (int index = 0; index < size_; ++index) threads_[index].index = coordinates(index, size);
  }

  void run(const std::function<void()>& body) {
    body_ = &body;
    order_ = Shuffled(size_);
    unstarted_ = unfinished_ = size_;
    hand_over();
    if (unfinished_ > 0) report_deadlock();
  }

  int meet_all(bool vote, Site site) {
    threads_[current_].site = site;
    if (at_barrier_ == 0) barrier_ = site;
    if (site.line != barrier_.line) {
      fault("divergent barrier: threads of {} wait at both {}:{} and {}:{}", running_work(), barrier_.file,
            barrier_.line, site.file, site.line);
    }
    votes_ += vote ? 1 : 0;
    if (++at_barrier_ == size_) {
      at_barrier_ = 0;
      tally_ = std::exchange(votes_, 0);
      Shuffled order(size_);
      for (int left = size_; left > 0; --left) ready_.push_back(static_cast<int>(order.next()));
    }
    wait();
    return tally_;
  }

  Exchanged meet_lanes(unsigned mask, uint64_t value, int source, Site site) {
    Thread& self = threads_[current_];
    const int first = current_ - lane();
    if ((mask >> lane() & 1U) == 0)
      fault("{}: lane {} is missing from its own mask, at {}:{}", running_work(), lane(), site.file,
            site.line);
    if (size_ - first < warpSize) mask &= (1U << (size_ - first)) - 1;
    self.site = site;
    self.mask = mask;
    self.source = source;
    self.value = value;
    unsigned& arrived = arrived_[first / warpSize];
    arrived |= 1U << lane();
    if ((arrived & mask) == mask && exchange(first, mask)) arrived &= ~mask;
    wait();
    return self.received;
  }

  int lane() const { return current_ % warpSize; }

 private:
  /// Completes a meeting of lanes, unless some of them are still in a meeting with another mask.
  bool exchange(int first, unsigned mask) {
    Thread* warp = &threads_[first];
    unsigned ballot = 0;
    bool agreed = true;
    each_lane(mask, [&](int lane) {
      agreed &= warp[lane].mask == mask;
      ballot |= (warp[lane].value != 0 ? 1U : 0U) << lane;
    });
    if (!agreed) return false;
    const int rotation = static_cast<int>(machine().random() % warpSize);
    each_lane(std::rotr(mask, rotation), [&](int rotated) {
      const int lane = (rotated + rotation) % warpSize;
      const int source = warp[lane].source % warpSize;
      warp[lane].received = {(mask >> source & 1U) != 0 ? warp[source].value : ~uint64_t{0}, ballot};
      ready_.push_back(first + lane);
    });
    return true;
  }

  void enter(int thread) {
    current_ = thread;
    threadIdx = threads_[thread].index;
  }

  void wait() {
    threads_[current_].fiber = running_;
    hand_over();
  }

  /// Leaves the running fiber for a thread that can go on, or an idle fiber, or else the host.
  void hand_over() {
    Fiber* next = &host_;
    if (!ready_.empty()) {
      enter(ready_.back());
      ready_.pop_back();
      next = std::exchange(threads_[current_].fiber, nullptr);
    } else if (unstarted_ > 0) {
      if (idle_.empty()) add_fiber();
      next = idle_.back();
      idle_.pop_back();
    }
    if (next == running_) return;
    left_ = std::exchange(running_, next);
    Fiber left = std::move(*next).resume();
    *left_ = std::move(left);
  }

  void add_fiber() {
    const size_t offset = fibers_.size() * 9 % 64 * 64;
    idle_.push_back(
        &fibers_.emplace_back(std::allocator_arg, StaggeredStack{offset}, [this](Fiber&& left) -> Fiber {
          *left_ = std::move(left);
          while (true) {
            while (unstarted_ > 0 && ready_.empty()) {
              --unstarted_;
              enter(static_cast<int>(order_.next()));
              (*body_)();
              --unfinished_;
            }
            idle_.push_back(running_);
            hand_over();
          }
        }));
  }

  [[noreturn]] void report_deadlock() const {
    const Thread* stuck = threads_.data();
    while (stuck->fiber == nullptr) ++stuck;
    fault(
        "divergent barrier: thread {} of {} waits at {}:{} for threads that never come; {} of {} have "
        "returned",
        stuck - threads_.data(), running_work(), stuck->site.file, stuck->site.line, size_ - unfinished_,
        size_);
  }

  std::array<Thread, kMostThreads> threads_;
  const std::function<void()>* body_ = nullptr;
  Shuffled order_;
  int size_ = 0;
  int unstarted_ = 0;
  int unfinished_ = 0;
  int current_ = 0;
  std::vector<int> ready_;

  std::array<unsigned, kMostThreads / warpSize> arrived_{};
  Site barrier_;
  int at_barrier_ = 0;
  int votes_ = 0;
  int tally_ = 0;

  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
  Fiber host_;
  Fiber* running_ = &host_;
  Fiber* left_ = nullptr;  // Where the fiber that was just left is to be kept.
};

Block& block() { return immortal<Block>(); }

}  // namespace

void set_block_size(dim3 size) { block().resize(size); }

void run_block(const std::function<void()>& thread) { block().run(thread); }

int meet_block(bool vote, Site site) { return block().meet_all(vote, site); }

Exchanged meet_warp(unsigned mask, uint64_t value, int source, Site site) {
  return block().meet_lanes(mask, value, source, site);
}

int lane() { return block().lane(); }

}  // namespace cudasim

#include <algorithm>
#include <mutex>

#include <wick/core/engine/anomaly.h>
#include <wick/core/graph/fuser.h>
#include <wick/core/graph/modes.h>
#include <wick/core/graph/queue.h>
#include <wick/core/ops/functional.h>
#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/stream.h>

namespace wick {
namespace {

class Queue;

/// The queues of all threads. Its mutex is taken before that of a queue.
struct AllQueues {
  std::mutex mutex;
  std::vector<Queue*> queues;
};

AllQueues& all_queues() {
  static auto* const all = new AllQueues;  // Threads may outlive static objects.
  return *all;
}

/// Null until the thread defers an operation, and again once the thread is ending.
thread_local Queue* own_queue = nullptr;

class Queue {
 public:
  /// A full queue runs until it is half empty, so the fuser always sees well ahead.
  static constexpr size_t kMostRecords = 48;

  Queue() {
    context();  // It is made first, so that it still exists for the destructor.
    own_queue = this;
    set_deferred_work([] {
      if (!thread_modes.in_kernel && !own_queue->empty()) own_queue->finish();
    });
    const std::scoped_lock lock(all_queues().mutex);
    all_queues().queues.push_back(this);
  }

  ~Queue() {
    {
      const std::scoped_lock own(mutex_);
      drop_unwanted(true);
    }
    finish_deferred_work_quietly();
    const std::scoped_lock lock(all_queues().mutex);
    std::erase(all_queues().queues, this);
    while (!records_.empty())
      abandon_front(
          std::make_exception_ptr(OutOfMemory("memory ran out before this tensor's thread had computed it")));
    set_deferred_work(nullptr);
    own_queue = nullptr;
    thread_modes.defers = false;
  }

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  bool empty() const { return empty_; }

  void push(Record record) {
    const std::scoped_lock lock(mutex_);
    if (records_.size() >= kMostRecords) run_until(kMostRecords / 2);
    if (record.outputs[0].device() == Device::cuda) {
      stream_ = context().stream();
      gpu_ = context().gpu_index();
    }
    record.claims.reserve(record.inputs.size() + record.outputs.size());
    for (size_t i = 0; i < record.inputs.size(); ++i) {
      if (record.inputs[i].defined())
        record.claims.emplace_back(record.inputs[i], record.operation->changes(i));
    }
    for (const Tensor& output : record.outputs) record.claims.emplace_back(output, true);
    records_.push_back(std::move(record));
    empty_ = false;
  }

  void finish() {
    const std::scoped_lock lock(mutex_);
    run_until(0);
  }

  bool writes(const Storage& storage) {
    const std::scoped_lock lock(mutex_);
    return uses(storage, true);
  }

  /// From another thread: runs the queue there, if it uses a storage.
  void finish_for_other_thread(const Storage& storage, bool only_writes) {
    const std::scoped_lock lock(mutex_);
    if (!uses(storage, only_writes)) return;
    if (gpu_ < 0) return run_until(0);
    // The work moves to the calling thread's stream, so the host orders it with the owner's.
    context().use_gpu(gpu_);
    Stream::borrow(stream_).synchronize();
    run_until(0);
    context().stream().synchronize();
  }

 private:
  bool uses(const Storage& storage, bool only_writes) const {
    return std::any_of(records_.rbegin(), records_.rend(), [&](const Record& record) {
      return std::ranges::any_of(record.claims,
                                 [&](const Claim& own) { return own.is_on(storage, only_writes); });
    });
  }

  void run_until(size_t left) {
    const KernelScope scope;
    if (std::exchange(lacked_memory_, false)) drop_unwanted(false);
    try {
      for (; records_.size() > left; records_.pop_front()) {
        fuse_front(records_);
        execute(records_.front());
      }
    } catch (const OutOfMemory&) {
      lacked_memory_ = true;  // The records stay, since the program may free tensors and go on.
      throw;
    } catch (...) {
      abandon_front(std::current_exception());
      throw;
    }
    empty_ = records_.empty();
    if (empty_) gpu_ = -1;
  }

  /// Forgets the records whose results nobody can read any more.
  void drop_unwanted(bool keeps_changes) {
    const auto is_unwanted = [](const Tensor& output) { return TensorImpl::shared(output).use_count() == 1; };
    for (size_t i = records_.size(); i-- > 0;) {
      bool is_needed = false;
      for (size_t input = 0; input < records_[i].inputs.size(); ++input)
        is_needed = is_needed || (keeps_changes && records_[i].operation->changes(input));
      if (!is_needed && std::ranges::all_of(records_[i].outputs, is_unwanted))
        records_.erase(records_.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  /// Drops the first record and all that depend on it. Their results throw the failure when they are used.
  void abandon_front(const std::exception_ptr& failure) {
    const auto has_failed = [](const Tensor& input) { return input.defined() && storage_of(input).failure; };
    Records kept;
    for (Record& record : records_) {
      if (&record != &records_.front() && std::ranges::none_of(record.inputs, has_failed)) {
        kept.push_back(std::move(record));
        continue;
      }
      for (const Tensor& output : record.outputs) {
        storage_of(output).failure = failure;
        ++storage_of(output).queued_writes;
      }
    }
    records_ = std::move(kept);
    empty_ = records_.empty();
  }

  std::mutex mutex_;
  Records records_;
  std::atomic<bool> empty_ = true;
  bool lacked_memory_ = false;
  int gpu_ = -1;  ///< The GPU and the stream of the records, if any is on one.
  CUstream_st* stream_ = nullptr;
};

void finish_on_other_threads(const Storage& storage, bool only_writes) {
  const std::scoped_lock lock(all_queues().mutex);
  for (Queue* queue : all_queues().queues) {
    if (queue != own_queue) queue->finish_for_other_thread(storage, only_writes);
  }
  if (storage.failure) std::rethrow_exception(storage.failure);
}

/// Whether a result would fit now. If not, its operation runs at once, so the error comes at the call.
bool has_room_for(const Tensor& result) {
  if (result.device() == Device::cpu && result.nbytes() < (size_t{16} << 20) &&
      !context().allocator(Device::cpu)->has_limit())
    return true;
  try {
    const Buffer trial(result.nbytes(), result.device());
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

}  // namespace

Claim::Claim(const Tensor& tensor, bool writes)
    : storage_(TensorImpl::shared(tensor)->storage), address_(&storage_of(tensor)), writes_(writes) {
  ++(writes ? storage_of(tensor).queued_writes : storage_of(tensor).queued_reads);
}

Claim::~Claim() {
  if (const auto storage = storage_.lock()) --(writes_ ? storage->queued_writes : storage->queued_reads);
}

bool has_deferred_work() { return own_queue != nullptr && !own_queue->empty(); }

bool can_defer(const Record& record) {
  const auto is_exposed = [](const Tensor& input) { return input.defined() && storage_of(input).exposed; };
  return thread_modes.defers && thread_modes.fuses && record.operation->may_wait(record) &&
         (thread_modes.runs_graph || std::ranges::none_of(record.inputs, is_exposed)) &&
         !autograd::detecting_anomalies() && has_room_for(record.outputs[0]);
}

Tensors defer(Record record) {
  thread_local Queue queue;
  Tensors outputs = record.outputs;
  const bool is_differentiable = record.is_differentiable();
  for (const Tensor& output : outputs) TensorImpl::shared(output)->requires_grad = is_differentiable;
  queue.push(std::move(record));
  return outputs;
}

void finish_other_threads_work(const Record& record) {
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    if (!record.inputs[i].defined()) continue;
    const Storage& storage = storage_of(record.inputs[i]);
    if (storage.queued_reads != 0 && record.operation->changes(i)) {
      finish_on_other_threads(storage, false);
    } else if (storage.queued_writes != 0 && (own_queue == nullptr || !own_queue->writes(storage))) {
      finish_on_other_threads(storage, true);
    }
  }
}

void finish_work_on(const Storage& storage, bool only_writes) {
  const auto is_busy = [&] {
    return storage.queued_writes != 0 || (!only_writes && storage.queued_reads != 0);
  };
  if (thread_modes.in_kernel || !is_busy()) return;
  finish_deferred_work();
  if (is_busy()) finish_on_other_threads(storage, only_writes);
}

void nn::set_fusion(bool enabled) {
  finish_deferred_work();
  thread_modes.fuses = enabled;
}

bool nn::fusion_enabled() { return thread_modes.fuses; }

}  // namespace wick

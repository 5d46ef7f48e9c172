#include <algorithm>
#include <utility>

#include <wick/data/workers.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

constexpr int kMaxWorkers = 1024;

}  // namespace

Workers::Workers(int threads) {
  check(threads >= 0 && threads <= kMaxWorkers, "there can be 0 to {} workers, not {}", kMaxWorkers, threads);
  while (std::ssize(threads_) < threads)
    threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
}

Workers::~Workers() { cancel(); }

void Workers::start(int64_t count, std::function<void(int64_t)> work) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back({.work = std::move(work), .end = count});
  queued_.notify_all();
}

void Workers::finish() {
  std::unique_lock lock(mutex_);
  Job& job = jobs_.front();
  while (job.open()) make_call(job, lock);
  lock.unlock();
  wait();
}

void Workers::wait() {
  std::unique_lock lock(mutex_);
  const Job& job = jobs_.front();
  idle_.wait(lock, [&] { return !job.open() && job.running == 0; });
  const std::exception_ptr error = job.error;
  jobs_.pop_front();
  if (error) std::rethrow_exception(error);
}

void Workers::cancel() {
  std::unique_lock lock(mutex_);
  for (Job& job : jobs_) job.end = 0;
  for (const Job& job : jobs_) idle_.wait(lock, [&] { return job.running == 0; });
  jobs_.clear();
}

void Workers::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto oldest_open = [&] { return std::ranges::find_if(jobs_, &Job::open); };
  while (queued_.wait(lock, stop, [&] { return oldest_open() != jobs_.end(); }))
    make_call(*oldest_open(), lock);
}

void Workers::make_call(Job& job, std::unique_lock<std::mutex>& lock) {
  const int64_t index = job.next++;
  job.running += 1;
  lock.unlock();
  std::exception_ptr error;
  try {
    job.work(index);
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  if (error && index < job.end) {
    job.end = index;
    job.error = std::move(error);
  }
  if (--job.running == 0) idle_.notify_one();
}

void for_each_index(int64_t count, int threads, std::function<void(int64_t)> work) {
  Workers workers(threads);
  workers.start(count, std::move(work));
  workers.finish();
}

}  // namespace wick::data

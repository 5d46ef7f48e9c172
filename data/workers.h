#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace wick::data {

/// Threads that work through a queue of jobs, all on the oldest one first. One thread owns the queue.
class Workers {
 public:
  /// With no threads, finish() does all the work.
  explicit Workers(int threads);
  /// Waits only for the calls that are running.
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Queues the calls `work(0)` to `work(count - 1)`.
  void start(int64_t count, std::function<void(int64_t)> work);

  /// Helps with the oldest job until it is done. Of the calls that failed, throws the error of the lowest,
  /// so that it doesn't depend on timing.
  void finish();
  /// The same without helping, so there must be threads.
  void wait();

  /// Drops all jobs, and waits for the calls that are running.
  void cancel();

 private:
  struct Job {
    std::function<void(int64_t)> work;
    int64_t end;  ///< The count, or the lowest call that failed.
    int64_t next = 0, running = 0;
    std::exception_ptr error;

    bool open() const { return next < end; }
  };

  void serve(const std::stop_token& stop);
  void make_call(Job& job, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable idle_;
  std::deque<Job> jobs_;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

/// One job, from start to finish.
void for_each_index(int64_t count, int threads, std::function<void(int64_t)> work);

}  // namespace wick::data

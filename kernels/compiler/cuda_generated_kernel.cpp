#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include <wick/kernels/compiler/disk_cache.h>
#include <wick/kernels/compiler/generated_kernel.h>
#include <wick/kernels/compiler/nvrtc.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/modules.h>

namespace wick {
namespace {

/// What the process's threads share. It is never destroyed, since static objects may launch kernels.
struct Compiler {
  bool is_busy() const {
    return job.valid() && job.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }
  /// Also joins the job's thread.
  void finish_job() {
    if (job.valid()) job.get();
  }

  std::mutex table_mutex;
  std::map<std::pair<int, std::string>, std::unique_ptr<GeneratedKernel>> table;

  std::mutex mutex;  ///< Guards what follows, and is held while a kernel is loaded or is waited for.
  std::future<void> job;
  bool is_exiting = false;
};

Compiler& compiler() {
  static auto* const instance = new Compiler;
  return *instance;
}

// A forked child has only the thread that forked, so no other may be inside NVRTC or hold one of our locks.
void stop_compiler_for_fork() {
  finish_deferred_work_quietly();  // It may launch kernels, which takes these locks.
  compiler().mutex.lock();
  compiler().table_mutex.lock();
  compiler().finish_job();
}

void resume_compiler_after_fork() {
  compiler().table_mutex.unlock();
  compiler().mutex.unlock();
}

// NVRTC registers its static objects' destructors while it compiles, so they would run ahead of any handler
// that we had given atexit(). But exit() first destroys the calling thread's thread-local objects.
void wait_for_compiler_at_exit() {
  struct Waiter {
    ~Waiter() {
      const std::lock_guard lock(compiler().mutex);
      compiler().is_exiting |= gettid() == getpid();
      compiler().finish_job();
    }
  };
  thread_local const Waiter waiter;
}

// The main thread waits too, though another may have started the job.
[[maybe_unused]] const int kCompilerHandlers = [] {
  wait_for_compiler_at_exit();
  return pthread_atfork(stop_compiler_for_fork, resume_compiler_after_fork, resume_compiler_after_fork);
}();

std::set<GeneratedKernel*>& wanted_kernels() { return context().state<std::set<GeneratedKernel*>>(); }

}  // namespace

GeneratedKernel& GeneratedKernel::of(std::string source, int capability) {
  const std::lock_guard lock(compiler().table_mutex);
  auto& [key, kernel] = *compiler().table.try_emplace({capability, std::move(source)}).first;
  if (!kernel) kernel.reset(new GeneratedKernel(key.second, capability));
  return *kernel;
}

const void* GeneratedKernel::if_ready() {
  if (is_settled_) return handle_;
  if (!was_asked_for_.exchange(true)) return nullptr;
  wanted_kernels().insert(this);
  Compiler& shared = compiler();
  const std::unique_lock lock(shared.mutex, std::try_to_lock);
  if (!lock || shared.is_exiting) return nullptr;
  // In this order, a job that has just ended can't be started again.
  const bool is_busy = shared.is_busy();
  if (is_built_) return load();
  if (is_busy) return nullptr;
  shared.finish_job();
  wait_for_compiler_at_exit();
  try {
    shared.job = std::async(std::launch::async, [this, cache = CubinCache()] { build(cache); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): a later call may get a thread.
  }
  return nullptr;
}

const void* GeneratedKernel::wait() {
  if (is_settled_) return handle_;
  const std::lock_guard lock(compiler().mutex);
  if (compiler().is_exiting && !is_built_) return nullptr;
  if (!is_built_) compiler().finish_job();
  if (!is_built_) build(CubinCache());
  return load();
}

void GeneratedKernel::wait_for_wanted() {
  for (GeneratedKernel* kernel : std::exchange(wanted_kernels(), {})) kernel->wait();
}

void GeneratedKernel::build(const CubinCache& cache) noexcept {
  try {
    const std::string key = compilation_key(source_, capability_);
    cubin_ = cache.find(key).value_or("");
    if (cubin_.empty()) cache.store(key, cubin_ = compile_to_cubin(source_, capability_));
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
  is_built_ = true;
}

const void* GeneratedKernel::load() {
  try {
    if (!is_settled_ && failure_.empty()) handle_ = load_kernel(cubin_.data(), kName);
  } catch (const Error& error) {
    failure_ = error.what();
  }
  is_settled_ = true;
  return handle_;
}

}  // namespace wick

#pragma once

// The simulated host's settings and its one lock, and the two ways in which the simulator says no.

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <atomic>
#include <mutex>
#include <string>

#include <wick/tests/cudasim/cudasim.h>

namespace cudasim {

/// SplitMix64's finalizer.
constexpr uint64_t scramble(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31);
}

struct Architecture {
  int capability;
  int multiprocessors;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int shared_bytes_by_opt_in;
  int l2_bytes;
};

constexpr size_t kDeviceBytes = size_t{16} << 30;
constexpr size_t kDefaultSharedBytes = size_t{48} << 10;

struct Machine {
  std::mutex mutex;  ///< Guards all of the simulator's state, and is held while work runs.
  uint64_t seed;
  int devices;
  int first_device;  ///< The host's own number for the GPU that this process calls 0.
  Architecture architecture;
  bool plan_only;
  bool zero_products;  ///< Convolutions and matrix products store zeros, and compute nothing.
  int batch_scale;     ///< See scaled_grids.cpp.
  Counters counters;
  std::atomic<bool> has_other_nvrtc = false;

  uint64_t random() { return scramble(seed += 0x9e3779b97f4a7c15U); }
};

Machine& machine();

/// The calling thread's device.
int& current_device();

/// One T that is never destroyed, since programs release GPU resources in their static destructors.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

/// Appends to the file that an environment variable names, if it is set.
void append_to_log(const char* variable, const std::string& line);

/// Ends the process, for a mistake that a GPU would answer with a wrong result, a hang or a dead context.
[[noreturn]] void die(const std::string& message);

template <class... Values>
[[noreturn]] void fault(fmt::format_string<Values...> format, Values&&... values) {
  die(fmt::format(format, std::forward<Values>(values)...));
}

/// A call that fails with a status, as the vendor's does.
struct Refusal {
  int status;
  std::string reason;
};

inline void require(bool condition, int status, const char* reason) {
  if (!condition) throw Refusal{status, reason};
}

/// Gives the runtime's refusals a library's status.
template <class Body>
void refused_as(int status, Body&& body) {
  try {
    body();
  } catch (const Refusal& refusal) {
    throw Refusal{status, refusal.reason};
  }
}

/// The calling thread's latest refusal by one library, which is told by its status type.
template <class Status>
Refusal& last_refusal() {
  // Leaked, since other thread-local objects call CUDA in their destructors.
  thread_local auto* const last = new Refusal{};
  return *last;
}

/// Runs the body of a stand-in under the lock. A refusal becomes the result.
template <class Status, class Body>
Status answer(Body&& body) {
  const std::lock_guard lock(machine().mutex);
  try {
    body();
    return Status{};
  } catch (const Refusal& refusal) {
    last_refusal<Status>() = refusal;
    return static_cast<Status>(refusal.status);
  }
}

/// The text for a status: the latest refusal's reason if that had this status, or else its number.
template <class Status>
const char* explain(Status status) {
  if (status == Status{}) return "no error";
  Refusal& last = last_refusal<Status>();
  if (last.status != static_cast<int>(status))
    last = {status, fmt::format("error {}", static_cast<int>(status))};
  return last.reason.c_str();
}

}  // namespace cudasim

// What decides how the calling thread's operations are treated.
#pragma once

#include <wick/kernels/runtime/dtype.h>

namespace wick {

struct Record;

/// Hears of each operation that a thread's code calls, in order.
class RecordListener {
 public:
  virtual ~RecordListener() = default;
  virtual void add(const Record& record) = 0;
  /// Hears of work that no record stands for, such as "runs a hook".
  virtual void add_host_work(const char* what) = 0;
  /// Hears of a call of autograd::record().
  virtual void add_own_function() {}
};

struct ThreadModes {
  bool records_gradients = true;
  DType autocast = DType::float32;
  bool fuses = true;   ///< The user's choice.
  bool defers = true;  ///< False where the order of work matters, as in backward.
  /// Whether the running code is an operation's own, and so keeps no pointers and has its operands ready.
  bool in_kernel = false;
  /// Whether no user's code will run before the next flush, so that nothing can write through a pointer.
  bool runs_graph = false;
  bool traces = false;  ///< Operations are only described to the listener, and their results have no values.
  RecordListener* listener = nullptr;
};

inline constinit thread_local ThreadModes thread_modes;

/// Restores the thread's modes at the end of a scope.
class ModeScope {
 public:
  ModeScope() = default;
  ~ModeScope() { thread_modes = before_; }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

 private:
  ThreadModes before_ = thread_modes;
};

/// The modes of an operation's own code. The operations that it calls in turn run at once, and unseen.
class KernelScope : ModeScope {
 public:
  explicit KernelScope(bool records_gradients = false) {
    thread_modes = {.records_gradients = records_gradients, .defers = false, .in_kernel = true};
  }
};

/// Tells the listener, if there is one, that the running code does something which a graph can't repeat.
inline void note_host_work(const char* what) {
  if (thread_modes.listener != nullptr) thread_modes.listener->add_host_work(what);
}

/// Counts the changes to what a step does that don't show in its records, such as a new hook on a parameter.
inline constinit thread_local uint64_t unrecorded_changes = 0;

}  // namespace wick

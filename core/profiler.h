#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <wick/kernels/runtime/range.h>

namespace wick {

/// The ranges that a thread ran during some steps: every kernel, and each Range of the program's own.
struct Profile {
  /// Times are in seconds, counted from the first active step's start.
  struct Span {
    std::string name;
    int parent = -1;  ///< The index of the span around this one.
    double start = 0, duration = 0;
    bool on_gpu = false;  ///< Whether its work ran there, and so was also timed by events.
    double gpu_start = 0, gpu_duration = 0;
  };

  /// The names that took longest, by self time: on the GPU if it was used, or else on the host.
  std::string table(int rows = 10) const;

  /// Chrome's trace format, which Perfetto opens: a track for the host, and one for the GPU.
  std::string chrome_trace(int rank = 0) const;

  std::vector<Span> spans;  ///< In order of their start.
  int64_t last_step = 0;    ///< The steps that had ended when it was made.
};

/// As torch.profiler.schedule: after `skip_first` steps come cycles of waiting, warm-up and active steps.
struct ProfileSchedule {
  int skip_first = 0;
  int wait = 0;
  int warmup = 0;
  int active = 1;
  int repeat = 0;  ///< The number of cycles; 0 for no limit.
};

/// Profiles the calling thread's steps by a schedule, and hands each cycle's active ones to `on_ready`.
class Profiler {
 public:
  Profiler(const ProfileSchedule& schedule, std::function<void(const Profile&)> on_ready);
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Whether the current step is a warm-up or an active one. Run those eagerly: a replayed graph has no
  /// ranges.
  bool recording() const;

  /// Ends a step, outside any Range. After a cycle's last, it waits for the GPU and calls `on_ready`.
  void step();

  /// Hands over the ended steps of a cycle that was cut short, and records no more.
  void stop();

 private:
  class Recorder;
  enum class Phase : uint8_t { waiting, warming_up, active };
  Phase phase() const;
  void hand_over();
  void begin_step();

  ProfileSchedule schedule_;
  std::function<void(const Profile&)> on_ready_;
  int64_t step_ = 0;
  bool stopped_ = false;
  std::unique_ptr<Recorder> recorder_;
};

}  // namespace wick

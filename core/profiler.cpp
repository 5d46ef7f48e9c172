#include <chrono>
#include <deque>

#include <wick/core/profiler.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/range_listener.h>
#include <wick/kernels/runtime/stream.h>

namespace wick {

/// Turns ranges into spans. It keeps its events from cycle to cycle, so warm-up steps pay for making them.
class Profiler::Recorder final : public RangeListener {
 public:
  void begin(const char* name, Device device) override {
    const bool on_gpu = device == Device::cuda && !context().capturing();
    if (on_gpu) {
      while (events_.size() <= spans_.size()) events_.emplace_back();
      events_[spans_.size()].start.record(context().stream());
    }
    spans_.push_back({.name = name, .parent = open_, .start = now(), .on_gpu = on_gpu});
    open_ = static_cast<int>(spans_.size()) - 1;
  }

  void end() noexcept override {
    Profile::Span& span = spans_[open_];
    span.duration = now() - span.start;
    try {
      if (span.on_gpu) events_[open_].end.record(context().stream());
    } catch (const Error&) {
      span.on_gpu = false;  // The GPU has failed, which its next use will report.
    }
    open_ = span.parent;
  }

  bool inside_range() const { return open_ >= 0; }
  void end_step() { ended_ = spans_.size(); }

  void clear() {
    spans_.clear();
    ended_ = 0;
    origin_ = std::chrono::steady_clock::now();
  }

  /// The spans of ended steps. The GPU's clock is set by the first of its spans.
  std::vector<Profile::Span> take() {
    spans_.resize(ended_);
    size_t first = spans_.size();
    for (size_t i = 0; i < spans_.size(); ++i) {
      if (!spans_[i].on_gpu) continue;
      first = std::min(first, i);
      spans_[i].gpu_duration = events_[i].end.seconds_since(events_[i].start);
      spans_[i].gpu_start = spans_[first].start + events_[i].start.seconds_since(events_[first].start);
    }
    std::vector<Profile::Span> spans = std::move(spans_);
    clear();
    return spans;
  }

 private:
  struct Events {
    Event start{true}, end{true};
  };

  double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin_).count();
  }

  std::chrono::steady_clock::time_point origin_;
  std::vector<Profile::Span> spans_;
  std::deque<Events> events_;  ///< By span.
  int open_ = -1;
  size_t ended_ = 0;
};

Profiler::Profiler(const ProfileSchedule& schedule, std::function<void(const Profile&)> on_ready)
    : schedule_(schedule), on_ready_(std::move(on_ready)), recorder_(std::make_unique<Recorder>()) {
  check(schedule.skip_first >= 0 && schedule.wait >= 0 && schedule.warmup >= 0 && schedule.repeat >= 0 &&
            schedule.active > 0,
        "Profiler: the schedule needs at least one active step, and no negative number");
  recorder_->clear();
  begin_step();
}

Profiler::~Profiler() { set_range_listener(nullptr); }

Profiler::Phase Profiler::phase() const {
  const int64_t step = step_ - schedule_.skip_first;
  const int64_t cycle = int64_t{schedule_.wait} + schedule_.warmup + schedule_.active;
  if (stopped_ || step < 0 || (schedule_.repeat > 0 && step / cycle >= schedule_.repeat))
    return Phase::waiting;
  if (step % cycle < schedule_.wait) return Phase::waiting;
  return step % cycle < cycle - schedule_.active ? Phase::warming_up : Phase::active;
}

bool Profiler::recording() const { return phase() != Phase::waiting; }

void Profiler::step() {
  check(!recorder_->inside_range(), "Profiler: a step can't end inside a Range");
  const bool was_active = phase() == Phase::active;
  const int64_t cycle = int64_t{schedule_.wait} + schedule_.warmup + schedule_.active;
  ++step_;
  was_active ? recorder_->end_step() : recorder_->clear();
  if (was_active && (step_ - schedule_.skip_first) % cycle == 0) hand_over();
  begin_step();
}

void Profiler::stop() {
  check(!recorder_->inside_range(), "Profiler: it can't stop inside a Range");
  stopped_ = true;
  hand_over();
}

void Profiler::hand_over() {
  set_range_listener(nullptr);
  const Profile profile{recorder_->take(), step_};
  if (!profile.spans.empty()) on_ready_(profile);
  recorder_->clear();
}

void Profiler::begin_step() { set_range_listener(recording() ? recorder_.get() : nullptr); }

}  // namespace wick

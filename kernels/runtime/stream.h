#pragma once

#include <memory>

#include <wick/kernels/runtime/driver.h>

namespace wick {

class Event;

/// An ordered queue of work on the current GPU. It never waits for the legacy default stream.
class Stream {
 public:
  /// An urgent stream's kernels are scheduled ahead of the others'.
  explicit Stream(bool urgent = false) : handle_(driver().create_stream(urgent)) {}

  CUstream_st* handle() const { return handle_.get(); }

  /// Blocks the host until the queue is empty.
  void synchronize() const { driver().synchronize(handle()); }

  /// Holds this stream's later work back until the event has happened. The host doesn't wait.
  void wait(const Event& event) const;

 private:
  std::unique_ptr<CUstream_st, DriverDeleter> handle_;
};

/// A point in a stream's queue.
class Event {
 public:
  explicit Event(bool timed = false) : handle_(driver().create_event(timed)) {}

  CUevent_st* handle() const { return handle_.get(); }

  void record(const Stream& stream) const { driver().record(handle(), stream.handle()); }

  /// Whether the stream has passed the point last recorded. Never blocks.
  bool done() const { return driver().done(handle()); }

  /// Waits for this event, and returns the device's time since another. Both must be timed.
  double seconds_since(const Event& start) const {
    return driver().seconds_between(start.handle(), handle());
  }

 private:
  std::unique_ptr<CUevent_st, DriverDeleter> handle_;
};

inline void Stream::wait(const Event& event) const { driver().wait(handle(), event.handle()); }

}  // namespace wick

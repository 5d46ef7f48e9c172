#pragma once

#include <csignal>
#include <utility>
#include <vector>

namespace wick::trainer {

/// While one lives, SIGUSR1 only asks for a stop, and a file that grows past its limit gives an error instead
/// of a signal. SIGTERM and SIGINT end the process at first, since a rank that waits for the others to start
/// has nothing to save.
class StopSignals {
 public:
  StopSignals();
  /// Puts the earlier handlers back, and forgets any request.
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

 private:
  std::vector<std::pair<int, struct sigaction>> earlier_;
};

/// Has SIGTERM and SIGINT ask for a stop too, under a StopSignals. A second SIGINT ends the process.
void let_signals_ask_for_stop();

/// For a process that is about to end: lets SIGTERM and SIGINT end it sooner.
void let_signals_end_process();

/// Whether this process has been asked to stop.
bool stop_requested();

}  // namespace wick::trainer

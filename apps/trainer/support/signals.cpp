#include <atomic>
#include <csignal>

#include <wick/apps/trainer/support/signals.h>

namespace wick::trainer {
namespace {

// A signal belongs to the process, not to a thread's context.
std::atomic<bool> requested = false;

void request_stop(int /*signal*/) { requested = true; }

/// Returns the signal with its earlier action.
std::pair<int, struct sigaction> handle(int signal, void (*handler)(int), unsigned flags = 0) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESTART | flags);
  struct sigaction earlier = {};
  sigaction(signal, &action, &earlier);
  return {signal, earlier};
}

}  // namespace

StopSignals::StopSignals()
    : earlier_{handle(SIGUSR1, request_stop), handle(SIGTERM, SIG_DFL), handle(SIGINT, SIG_DFL),
               handle(SIGXFSZ, SIG_IGN)} {}

StopSignals::~StopSignals() {
  for (const auto& [signal, action] : earlier_) sigaction(signal, &action, nullptr);
  requested = false;
}

void let_signals_ask_for_stop() {
  handle(SIGTERM, request_stop);
  handle(SIGINT, request_stop, SA_RESETHAND);
}

void let_signals_end_process() {
  handle(SIGTERM, SIG_DFL);
  handle(SIGINT, SIG_DFL);
}

bool stop_requested() { return requested; }

}  // namespace wick::trainer

#include <atomic>
#include <csignal>

#include <wick/apps/trainer/signals.h>

namespace wick::trainer {
namespace {

// A signal belongs to the process, not to a thread's context.
std::atomic<bool> requested = false;

void request_stop(int /*signal*/) { requested = true; }

void handle(int signal, void (*handler)(int), unsigned flags = 0) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESTART | flags);
  sigaction(signal, &action, nullptr);
}

}  // namespace

void catch_stop_signals() {
  handle(SIGUSR1, request_stop);
  handle(SIGTERM, request_stop);
  handle(SIGINT, request_stop, SA_RESETHAND);
  handle(SIGXFSZ, SIG_IGN);
}

void restore_signals() {
  handle(SIGTERM, SIG_DFL);
  handle(SIGINT, SIG_DFL);
}

bool stop_requested() { return requested; }

}  // namespace wick::trainer

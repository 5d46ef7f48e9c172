#include <algorithm>
#include <chrono>
#include <thread>

#include <wick/dist/patience.h>
#include <wick/kernels/runtime/check.h>

namespace wick::dist {

Patience::Patience(double timeout) : timeout_(timeout) {
  check(timeout > 0, "a communicator's timeout must be above 0 seconds, but is {}", timeout);
}

bool Patience::until(const std::function<bool()>& done) const {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  // Waking from a sleep takes longer than most waits between ranks that keep step, so those spin.
  const Seconds spin(spins_ ? 5e-3 : 20e-6);
  const Seconds longest_sleep(500e-6);

  const auto start = Clock::now();
  while (!done()) {
    const Seconds waited = Clock::now() - start;
    if (waited.count() > timeout_) return done();
    if (waited < spin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min(waited / 32, longest_sleep));
    }
  }
  return true;
}

void Patience::give_up(const std::string& what, const std::string& suspect) const {
  fail("no answer to {} within {:g} s; {} has stopped or is stuck", what, timeout_, suspect);
}

}  // namespace wick::dist

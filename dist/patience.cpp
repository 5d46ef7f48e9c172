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
  // A message's round trip is shorter than the shortest sleep, so a wait starts by spinning. It never yields:
  // that would hand any other busy process a whole time slice.
  const Seconds spin(spins_ ? 300e-6 : 10e-6);
  const Seconds longest_sleep(500e-6);

  const auto start = Clock::now();
  while (!done()) {
    const Seconds waited = Clock::now() - start;
    if (waited.count() > timeout_) return done();
    if (waited > spin) std::this_thread::sleep_for(std::min(waited / 32, longest_sleep));
  }
  return true;
}

void Patience::give_up(const std::string& what, const std::string& suspect) const {
  fail("no answer to {} within {:g} s; {} has stopped or is stuck", what, timeout_, suspect);
}

}  // namespace wick::dist

#include <exception>

#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace {

thread_local void (*deferred_work)() = nullptr;

}  // namespace

void set_deferred_work(void (*finish)()) { deferred_work = finish; }

void finish_deferred_work() {
  if (deferred_work != nullptr) deferred_work();
}

void finish_deferred_work_quietly() noexcept {
  try {
    finish_deferred_work();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the results keep the failure.
  }
}

}  // namespace wick

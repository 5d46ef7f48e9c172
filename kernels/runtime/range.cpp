#include <wick/config.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/range_listener.h>

// NVTX is a header, whose calls do nothing until a tool such as Nsight Systems attaches.
#if WICK_HAS_CUDA && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define WICK_NVTX(call) call
#else
#define WICK_NVTX(call)
#endif

namespace wick {

void set_range_listener(RangeListener* listener) {
  finish_deferred_work_quietly();
  context().state<RangeListener*>() = listener;
}

bool has_range_listener() { return context().state<RangeListener*>() != nullptr; }

Range::Range(const char* name, Device device) : listener_(context().state<RangeListener*>()) {
  finish_deferred_work();
  if (listener_ != nullptr) listener_->begin(name, device);
  WICK_NVTX(nvtxRangePushA(name));
}

Range::~Range() {
  finish_deferred_work_quietly();
  WICK_NVTX(nvtxRangePop());
  if (listener_ != nullptr) listener_->end();
}

}  // namespace wick

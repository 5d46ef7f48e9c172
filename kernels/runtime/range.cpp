#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/range.h>

namespace wick {

void set_range_listener(RangeListener* listener) { context().state<RangeListener*>() = listener; }

Range::Range(const char* name, Device device) : listener_(context().state<RangeListener*>()) {
  if (listener_ != nullptr) listener_->begin(name, device);
}

Range::~Range() {
  if (listener_ != nullptr) listener_->end();
}

}  // namespace wick

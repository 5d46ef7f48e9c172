#pragma once

#include <wick/kernels/runtime/lazy_library.h>

namespace wick {

/// With its TLS libraries it is larger than wick's own code, and only a download needs it.
extern const LazyLibrary kCurlLibrary;

}  // namespace wick

#pragma once

// The .cu files are compiled with -fsanitize=thread, which puts a call before each load and store. The
// simulator defines those functions in place of the sanitizer's library, and so learns what a kernel touches.

#include <cstdint>
#include <functional>

#include <wick/tests/cudasim/machine/footprint.h>

namespace cudasim {

/// Calls `kernel`, and adds the device and pinned memory that it read and wrote to `footprint`.
void record_accesses(const std::function<void()>& kernel, Footprint& footprint);

/// Within that call: the bytes of all loads from such memory since the last call of this, repeats included.
int64_t take_loaded_bytes();

}  // namespace cudasim

#pragma once

// Kernels whose code isn't a part of the program.

namespace wick {

/// Loads a kernel of a cubin, which must never be freed, and gives a handle that cudaLaunchKernel takes on
/// any GPU of that architecture. Allowed during a capture. Throws if the calling thread's GPU can't run it.
const void* load_kernel(const void* cubin, const char* name);

}  // namespace wick

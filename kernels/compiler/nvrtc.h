#pragma once

// CUDA source to machine code, at run time. None of this needs a GPU.

#include <string>

#include <wick/kernels/runtime/lazy_library.h>

namespace wick {

extern const LazyLibrary kNvrtcLibrary;

/// Why nothing can be compiled for a GPU of this capability, such as a missing NVRTC. Empty when it can.
std::string compiler_unavailable_reason(int capability);

/// Compiles a source to a cubin. The source may include the headers that cmake/EmbeddedHeaders.cmake lists.
/// No multiplication is fused with an addition. Throws with that reason, or with the compiler's log.
std::string compile_to_cubin(const std::string& source, int capability);

/// A text that differs whenever that cubin could.
std::string compilation_key(const std::string& source, int capability);

}  // namespace wick

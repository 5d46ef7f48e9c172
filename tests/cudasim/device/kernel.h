#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

namespace cudasim {

struct Launch {
  const void* kernel;
  const char* source;  ///< The .cu file that launched it.
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  std::function<void()> thread;  ///< Calls the kernel with its own copy of the arguments.
  std::vector<uintptr_t> words;  ///< All parts of the arguments that may be pointers.
};

cudaError_t launch_kernel(Launch launch, cudaStream_t stream);

/// Appends the words of an argument that may be pointers. Padding holds leftovers, and so is cleared.
template <class Argument>
void collect_words(Argument argument, std::vector<uintptr_t>& words) {
  static_assert(std::is_trivially_copyable_v<Argument>, "a kernel's arguments are copied byte by byte");
#if __has_builtin(__builtin_clear_padding)
  // Outside a union, g++ 12 clears the wrong bytes of members that follow a long array of structs.
  union {
    Argument value;
  } cleared{argument};
  __builtin_clear_padding(&cleared);
  std::memcpy(static_cast<void*>(&argument), &cleared, sizeof(Argument));
#else
  if constexpr (!std::has_unique_object_representations_v<Argument>) return;
#endif
  if constexpr (alignof(Argument) >= alignof(void*)) {
    const auto bytes = std::as_bytes(std::span(&argument, 1));
    const size_t first = words.size();
    words.resize(first + bytes.size() / sizeof(uintptr_t));
    std::memcpy(&words[first], bytes.data(), bytes.size());
  }
}

}  // namespace cudasim

#pragma once

// An operand whose floating dtype only the launch tells. Testing it once a pack costs a few instructions,
// where a template parameter would compile the whole kernel three times over.

#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {

/// N elements as they lie in memory. Those of 16 bits fill the first half of the words.
template <int N>
struct AnyFloats {
  __device__ static AnyFloats load(DType dtype, const void* tensor, int64_t index) {
    if (dtype == DType::float32) return {load_stored<N>(static_cast<const unsigned*>(tensor) + index).bits};
    const auto narrow = load_stored<N>(static_cast<const uint16_t*>(tensor) + index);
    AnyFloats held{};
    for (int i = 0; i < (N + 1) / 2; ++i) held.words[i] = narrow.bits[i];
    return held;
  }

  __device__ Pack<float, N> unpack(DType dtype) const {
    if (dtype == DType::float32) return std::bit_cast<Pack<float, N>>(words);
    return dtype == DType::float16 ? widened<Float16>() : widened<BFloat16>();
  }

  template <class T>
  __device__ Pack<float, N> widened() const {
    if constexpr (N == 1) {
      return {convert<float>(std::bit_cast<T>(static_cast<uint16_t>(words[0])))};
    } else {
      Stored<T, N> narrow;
      for (int i = 0; i < N / 2; ++i) narrow.bits[i] = words[i];
      return narrow.unpack();
    }
  }

  Pack<unsigned, N> words;
};

}  // namespace wick::kernels
